"""Encryption of backups with age (https://age-encryption.org), whose own program opens them too."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyrage

from fedchain.durable import kept_secret
from fedchain.errors import FedChainError

IDENTITY_FILE = "backup.key"

Read = Callable[[int], bytes]
Write = Callable[[bytes], object]


class _Streams:
    """Both ends of a transfer. pyrage rewords their errors, and ignores one from its last write."""

    def __init__(self, read: Read, write: Write) -> None:
        self._read, self._write = read, write
        self._errors: list[BaseException] = []

    def _remembering(self, call: Callable[[Any], Any], argument: object) -> Any:
        try:
            return call(argument)
        except BaseException as error:
            self._errors.append(error)
            raise

    @property
    def has_failed(self) -> bool:
        return bool(self._errors)

    def read(self, size: int) -> bytes:
        return bytes(self._remembering(self._read, size))

    def write(self, chunk: bytes) -> int:
        self._remembering(self._write, chunk)
        return len(chunk)

    def flush(self) -> None:
        pass

    def transfer(self, cipher: Callable[..., None], keys: Sequence[object]) -> None:
        try:
            cipher(self, self, list(keys))
        finally:
            if self._errors:
                raise self._errors[0]


@dataclass(frozen=True)
class Recipients:
    keys: Sequence[object]

    @classmethod
    def parse(cls, texts: Iterable[str]) -> Recipients:
        try:
            return cls(
                [(pyrage.ssh if each.startswith("ssh-") else pyrage.x25519).Recipient.from_str(each) for each in texts]
            )
        except pyrage.RecipientError:
            # The text is not repeated, as it may be a private key.
            raise FedChainError("a recipient must be an age public key (age1...), or an SSH one (ssh-...)") from None

    def encrypt(self, read: Read, write: Write) -> None:
        _Streams(read, write).transfer(pyrage.encrypt_io, self.keys)


@dataclass(frozen=True)
class Identities:
    keys: Sequence[Any]

    @classmethod
    def read(cls, files: Iterable[Path]) -> Identities:
        return cls([key for file in files for key in _identities_in(file)])

    def decrypt(self, file: Path, write: Write) -> None:
        """Only authenticated pieces are written, but a file that is cut short fails only at its end."""
        with file.open("rb") as stream:
            streams = _Streams(stream.read, write)
            try:
                streams.transfer(pyrage.decrypt_io, self.keys)
            except (pyrage.DecryptError, OSError) as error:
                if streams.has_failed:
                    raise
                if "No matching keys" in str(error):
                    raise FedChainError(f"{file} is encrypted for another key: give its file as --identity") from None
                raise FedChainError(f"{file} is damaged or cut short") from None


def _identities_in(file: Path) -> list[Any]:
    content = file.read_bytes()
    try:
        if content.startswith(b"-----BEGIN"):
            return [pyrage.ssh.Identity.from_buffer(content)]
        lines = filter(None, map(str.strip, content.decode().splitlines()))
        if found := [pyrage.x25519.Identity.from_str(each) for each in lines if not each.startswith("#")]:
            return found
    except pyrage.IdentityError, UnicodeDecodeError:
        pass
    raise FedChainError(f"{file} is neither an age identity nor an SSH private key with no passphrase")


def own_recipients(file: Path) -> Recipients:
    """The public half of the identity in `file`, which is made on first use and never replaced."""
    kept_secret(file, lambda: f"{pyrage.x25519.Identity.generate()}\n".encode())
    identities = _identities_in(file)
    if not isinstance(identities[0], pyrage.x25519.Identity):
        raise FedChainError(f"{file} is not an age identity: give an SSH key's public half as --recipient")
    return Recipients([each.to_public() for each in identities])
