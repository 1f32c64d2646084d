"""Named processes that can be killed and started again."""

import os
import shutil
import subprocess

from tests.cluster import MissingPrograms, search_path


def require(programs, source):
    if missing := [name for name in programs if not shutil.which(name, path=search_path())]:
        raise MissingPrograms(f"NOT TESTED: {' and '.join(missing)} not on PATH; get them from {source}")


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o700)


class Processes:
    def __init__(self, folder):
        self.folder, self.running, self._recipes = folder, {}, {}
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.running):
            self.kill(name)

    def add(self, name, command, environment=None):
        self._recipes[name] = command, os.environ | {"PATH": search_path()} | (environment or {})
        self.start(name)

    def start(self, name):
        command, environment = self._recipes[name]
        with (self.folder / f"{name}.log").open("ab") as log:
            self.running[name] = subprocess.Popen(
                command, env=environment, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def kill(self, name):
        process = self.running.pop(name)
        process.kill()
        process.wait()

    def logs(self):
        tails = (f"--- {name}\n{(self.folder / f'{name}.log').read_text()[-1500:]}" for name in self._recipes)
        return "\n".join(tails)
