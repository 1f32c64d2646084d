"""`FOLDER simulator|processes HOSPITALS`: the folder's job or, if it holds `idle.json`, rounds with no training."""

import json
import os
import resource
import socket
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any

import flwr
import numpy as np

_PORT = 8080
_ADDRESS = f"127.0.0.1:{_PORT}"


class _Idle:
    def __init__(self, folder: Path) -> None:
        self.folder, terms = folder, json.loads((folder / "idle.json").read_text())
        self.rounds, self.hospitals, self._size = terms["rounds"], terms["hospitals"], terms["size"]

    def first_weights(self) -> list[np.ndarray]:
        return [np.random.default_rng(0).random(self._size, np.float32)]

    def train(self, number: int, weights: list[np.ndarray], place: int) -> tuple[list[np.ndarray], int]:
        return weights, 20

    def judge(self, weights: list[np.ndarray], is_last: bool) -> None:
        note = {"at": time.time(), "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10}
        with (self.folder / "rounds.jsonl").open("a") as log:
            print(json.dumps(note), file=log)


@cache
def _job(folder: Path) -> Any:
    if (folder / "idle.json").exists():
        return _Idle(folder)
    from benchmarks.peers.work import Job

    return Job(folder)


class Hospital(flwr.client.NumPyClient):
    def __init__(self, folder: Path, number: int) -> None:
        self._job, self._number = _job(folder), number

    def fit(self, parameters: Any, config: Any) -> Any:
        return *self._job.train(self._number, parameters, config["place"]), {}


def _server(job: Any) -> dict[str, Any]:
    strategy = flwr.server.strategy.FedAvg(
        fraction_evaluate=0,
        min_fit_clients=job.hospitals,
        min_available_clients=job.hospitals,
        accept_failures=False,
        initial_parameters=flwr.common.ndarrays_to_parameters(job.first_weights()),
        on_fit_config_fn=lambda number: {"place": number - 1},
        evaluate_fn=lambda number, weights, _: job.judge(weights, number == job.rounds) if number else None,
    )
    return {"strategy": strategy, "config": flwr.server.ServerConfig(num_rounds=job.rounds)}


def main(folder: Path, way: str, hospitals: int) -> None:
    if way == "simulator":
        os.environ["KEEP_FEATURES"] = "1"
        flwr.simulation.run_simulation(
            flwr.server.ServerApp(server_fn=lambda _: flwr.server.ServerAppComponents(**_server(_job(folder)))),
            flwr.client.ClientApp(lambda context: Hospital(folder, context.node_config["partition-id"]).to_client()),
            hospitals,
            backend_config={"client_resources": {"num_cpus": 1, "num_gpus": 0}},
        )
    elif way == "processes":
        # `start_server` is deprecated, but a SuperNode polls every 3 s and starts a process for each message.
        started = [subprocess.Popen([sys.executable, __file__, folder, "hospital", str(n)]) for n in range(hospitals)]
        flwr.server.start_server(server_address=_ADDRESS, **_server(_job(folder)))
        for each in started:
            each.wait()
    else:
        client = Hospital(folder, hospitals).to_client()
        # Its own retries would wait for seconds.
        while socket.socket().connect_ex(("127.0.0.1", _PORT)):
            time.sleep(0.05)
        flwr.client.start_client(server_address=_ADDRESS, client=client, insecure=True)


if __name__ == "__main__":
    # By name, so that the simulator's workers share this module's cache between calls.
    from benchmarks.peers import with_flower

    with_flower.main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
