"""The cluster commands talk to the cluster through kubectl, and so with exactly the user's own access."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from typing import IO, Any

import click

from fedchain.errors import FedChainError

CONSORTIUM = click.option("--consortium", help="Where the namespace has several, and no task tells which.")
IMAGE = click.option("--image", help="For the Pod that reaches the volume.  [default: the operator's]")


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

    def run(self, *arguments: str, feed: Callable[[IO[bytes]], object] | None = None) -> bytes:
        with tempfile.TemporaryFile() as output:
            self.run_into(output, *arguments, feed=feed)
            output.seek(0)
            return output.read()

    def run_into(self, output: IO[bytes], *arguments: str, feed: Callable[[IO[bytes]], object] | None = None) -> None:
        with tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(self._command(arguments), stdin=subprocess.PIPE, stdout=output, stderr=errors)
            assert process.stdin
            try:
                # If kubectl stops reading, its own message says why.
                with suppress(BrokenPipeError), process.stdin:
                    if feed:
                        feed(process.stdin)
            finally:
                status = process.wait()
            errors.seek(0)
            lines = errors.read().decode(errors="replace").strip().splitlines()
        if status:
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
