"""`FOLDER simulator|encrypted HOSPITALS`: the folder's job. FLARE's simulator cannot encrypt."""

import os
import sys
from pathlib import Path

import torch

from benchmarks.peers.work import Job

# In place of its 2 s and 0.5 s. Its half-second wait for a script's result has no setting.
_POLL_SECONDS = 0.05


class Model(torch.nn.Sequential):
    def __init__(self, folder: str) -> None:
        super().__init__()
        self.folder = folder
        self.weights = torch.nn.ParameterList(map(torch.from_numpy, Job(Path(folder)).first_weights()))


def _hospital(job: Job) -> None:
    """The hub cannot score an encrypted model, so the first hospital scores each one that it is sent."""
    import nvflare.client as flare

    flare.init()
    number = int(flare.get_site_name().rpartition("-")[2]) - 1
    while flare.is_running():
        given = flare.receive()
        weights = [given.params[name].float().numpy() for name in sorted(given.params)]
        if number == 0 and given.current_round:
            job.judge(weights, given.current_round == job.rounds - 1)
        trained, examples = job.train(number, weights, given.current_round)
        params = dict(zip(sorted(given.params), map(torch.from_numpy, trained), strict=True))
        flare.send(flare.FLModel(params=params, meta={"NUM_STEPS_CURRENT_ROUND": examples}))


def _launch(folder: Path, is_encrypted: bool, hospitals: int) -> None:
    from nvflare.app_opt.pt.recipes.fedavg import FedAvgRecipe
    from nvflare.app_opt.pt.recipes.fedavg_he import FedAvgRecipeWithHE
    from nvflare.recipe import PocEnv, SimEnv

    from benchmarks.peers import with_flare

    recipe = (FedAvgRecipeWithHE if is_encrypted else FedAvgRecipe)(
        model=with_flare.Model(str(folder)),
        min_clients=hospitals,
        num_rounds=Job(folder).rounds,
        train_script=__file__,
        train_args=f"{folder} hospital 0",
        server_memory_gc_rounds=0,
    )
    recipe.add_server_config({"server": {"task_request_interval": _POLL_SECONDS}})
    recipe.add_client_config({"default_task_fetch_interval": _POLL_SECONDS})
    # The recipes do not pass this setting of their controllers on.
    for workflow in recipe._job._deploy_map["server"].app_config.workflows:
        workflow.controller._task_check_period = _POLL_SECONDS
    os.environ["NVFLARE_POC_WORKSPACE"] = workspace = str(folder / "workspace")
    where = (
        PocEnv(num_clients=hospitals, use_he=True)
        if is_encrypted
        else SimEnv(num_clients=hospitals, workspace_root=workspace)
    )
    recipe.execute(where).get_result()


if __name__ == "__main__":
    if sys.argv[2] == "hospital":
        _hospital(Job(Path(sys.argv[1])))
    else:
        _launch(Path(sys.argv[1]), sys.argv[2] == "encrypted", int(sys.argv[3]))
