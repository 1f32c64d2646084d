"""The consortium's parts as processes, all forked from one that has done the slow imports."""

import asyncio
import atexit
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from importlib import import_module
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Literal, Self

from fedchain.errors import FedChainError
from fedchain.federation.parts import ENTRY_POINTS, Part, tune_process


class Stopped(FedChainError):
    pass


def warm_up() -> None:
    """Begin the imports now, while the manifests and the evaluation data are read."""
    multiprocessing.set_forkserver_preload(["fedchain.local.preload"])
    # Ctrl-C reaches the whole process group; only the first process should act on it.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        forkserver.ensure_running()
    finally:
        signal.signal(signal.SIGINT, handler)
    atexit.register(_stop_forkserver)


def _stop_forkserver() -> None:
    """It would finish its imports and then unload them, and whoever reads our output would wait for that."""
    if pid := forkserver._forkserver._forkserver_pid:  # type: ignore[attr-defined]
        os.kill(pid, signal.SIGKILL)


def _main(part: Part, arguments: tuple[Any, ...], pipe: Connection) -> None:
    def leave_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    tune_process()
    # The first process reports whatever the user needs to know, once.
    logging.disable(logging.WARNING)
    module, function = ENTRY_POINTS[part]
    run: Callable[..., Coroutine[Any, Any, None]] = getattr(import_module(module), function)
    try:
        asyncio.run(run(*arguments, lambda said: pipe.send_bytes(str(said).encode()[:4000])))
    except (FedChainError, OSError) as error:
        pipe.send_bytes(str(error).encode()[:4000])
        os._exit(1)
    # Unloading torch takes longer than a round.
    os._exit(0)


@dataclass
class Child:
    title: str
    process: BaseProcess
    pipe: Connection

    async def port(self) -> int:
        await _readable(self.pipe.fileno())
        said = self.said()
        if not said.isdigit():
            raise FedChainError(f"{self.title} could not start: {said}")
        return int(said)

    def said(self) -> str:
        """The last thing that it has told this process alone."""
        said = b""
        try:
            while self.pipe.poll():
                said = self.pipe.recv_bytes()
        except EOFError:
            pass
        return said.decode(errors="replace")

    async def watch(self) -> None:
        await _readable(self.process.sentinel)
        self.process.join()
        if self.process.exitcode:
            cause = self.said() or f"exit status {self.process.exitcode}"
            raise Stopped(f"{self.title} stopped: {cause}")


async def _readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


class Processes:
    def __init__(self, start_method: Literal["forkserver", "spawn"] = "forkserver") -> None:
        self.children: list[Child] = []
        self._context: Any = multiprocessing.get_context(start_method)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Every part is safe to kill at any moment.
        for child in self.children:
            child.process.kill()
        for child in self.children:
            child.process.join()

    async def start(self, part: Part, title: str, *arguments: Any) -> Child:
        ours, theirs = self._context.Pipe(duplex=False)
        process = self._context.Process(target=_main, args=(part, arguments, theirs), name=title, daemon=True)
        starting = asyncio.create_task(asyncio.to_thread(process.start))
        try:
            await asyncio.shield(starting)
        finally:
            # Even if the caller has given up, the process starts, and must be among those to kill.
            await starting
            theirs.close()
            self.children.append(child := Child(title, process, ours))
        return child
