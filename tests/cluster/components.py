"""The cluster's long-running processes and their logs."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from tests.cluster.programs import REPOSITORY, ClusterError, search_path


class Components:
    """Starts processes whose settings, data and logs all go in one folder."""

    def __init__(self, folder: Path):
        self.folder = folder
        self._processes: dict[str, subprocess.Popen] = {}
        (folder / "logs").mkdir(exist_ok=True)

    def write(self, name: str, content: str | dict) -> Path:
        """Writes a settings file. A dict becomes JSON, which is YAML too."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return path

    def start(self, name: str, *command: object) -> None:
        with self._log(name).open("wb") as log:
            self._processes[name] = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=REPOSITORY,
                env=os.environ | {"PATH": search_path()},
                start_new_session=True,  # Ctrl-C is for the command under test, which may still need the cluster.
            )
        self.write(f"{name}.pid", str(self._processes[name].pid))

    def wait_until(self, what: str, ready: Callable[[], object], timeout: float = 120) -> None:
        """Polls `ready`, for which an error means "not yet". Gives up at once if a component has died."""
        deadline, last_error = time.monotonic() + timeout, ""
        while time.monotonic() < deadline:
            if dead := self._dead():
                raise ClusterError(f"{', '.join(dead)} exited while waiting for {what}")
            try:
                if ready():
                    return
            except (OSError, ClusterError) as error:
                last_error = f": {error}"
            time.sleep(0.2)
        raise ClusterError(f"waited {timeout:.0f} s for {what}{last_error}")

    def log_tails(self, lines: int = 10) -> str:
        dead, report = self._dead(), []
        for name in self._processes:
            report.append(f"--- {name}{' (exited)' if name in dead else ''} ---")
            report += [line[:400] for line in self._log(name).read_text(errors="replace").splitlines()[-lines:]]
        return "\n".join(report)

    def stop(self) -> None:
        # Their data is about to be deleted, so a graceful stop would only be slower.
        for process in reversed(self._processes.values()):
            process.kill()
            process.wait()

    def _dead(self) -> list[str]:
        return [name for name, process in self._processes.items() if process.poll() is not None]

    def _log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"
