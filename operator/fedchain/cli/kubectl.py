"""The cluster commands talk to the cluster through kubectl, and so with exactly the user's own access."""

import json
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import wraps
from typing import IO, Any

import click

from fedchain.errors import FedChainError

CONSORTIUM = click.option("--consortium", help="Where the namespace has several, and no task tells which.")
IMAGE = click.option("--image", help="For the Pod that reaches the volume.  [default: the operator's]")
_EXIT_SECONDS = 1

Feed = Callable[[IO[bytes]], object]


def _send(feed: Feed | None, stream: IO[bytes]) -> None:
    # If kubectl stops reading, its own message says why.
    with suppress(BrokenPipeError), stream:
        if feed:
            feed(stream)


@dataclass(frozen=True)
class Kubectl:
    namespace: str | None = None
    context: str | None = None
    kubeconfig: str | None = None

    def _command(self, arguments: tuple[str, ...]) -> list[str]:
        return ["kubectl", *(f"--{name}={value}" for name, value in vars(self).items() if value), *arguments]

    def lines(self, *arguments: str) -> Iterator[bytes]:
        """As they come. kubectl prints its own errors."""
        with subprocess.Popen(self._command(arguments), stdout=subprocess.PIPE) as process:
            try:
                yield from process.stdout or ()
                if process.wait():
                    raise FedChainError("kubectl has stopped")
            finally:
                process.kill()

    def run(self, *arguments: str, feed: Feed | None = None) -> bytes:
        with self.reading(*arguments, feed=feed) as output:
            return output.read()

    @contextmanager
    def reading(self, *arguments: str, feed: Feed | None = None) -> Iterator[IO[bytes]]:
        """Yields kubectl's output, to be read to its end. It can hold keys, so it passes through pipes and no file."""
        pipe = subprocess.PIPE
        with (
            subprocess.Popen(self._command(arguments), stdin=pipe, stdout=pipe, stderr=pipe) as process,
            ThreadPoolExecutor(2) as pool,
        ):
            assert process.stdin and process.stdout and process.stderr
            fed, errors = pool.submit(_send, feed, process.stdin), pool.submit(process.stderr.read)
            try:
                yield process.stdout
            except BaseException as error:
                # Output that ends too soon is only a symptom, if kubectl itself says that it has failed.
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_EXIT_SECONDS)
                has_failed = bool(process.returncode)
                process.kill()
                if not (has_failed and isinstance(error, FedChainError)):
                    raise
        fed.result()
        if process.returncode:
            lines = errors.result().decode(errors="replace").strip().splitlines()
            raise FedChainError(
                "\n".join(line.removeprefix("Error: ") for line in lines if not line.startswith("command terminated"))
            )

    def get(self, *arguments: str) -> Any:
        """An object or a list of them, or None if there is no such object."""
        return json.loads(self.run("get", *arguments, "--ignore-not-found", "--output=json") or "null")

    def items(self, *arguments: str) -> list[Any]:
        return list((self.get(*arguments) or {}).get("items", ()))

    def create(self, wanted: dict[str, Any]) -> Any:
        return json.loads(
            self.run(
                "create", "--filename=-", "--output=json", feed=lambda stream: stream.write(json.dumps(wanted).encode())
            )
        )


def with_kubectl(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("--namespace", "-n", help="As in kubectl.")
    @click.option("--context", help="As in kubectl.")
    @click.option("--kubeconfig", help="As in kubectl.")
    @wraps(command)
    def connected(namespace: str | None, context: str | None, kubeconfig: str | None, **rest: Any) -> None:
        command(Kubectl(namespace, context, kubeconfig), **rest)

    return connected
