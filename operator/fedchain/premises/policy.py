"""Read a hospital's policy file."""

from pathlib import Path

from fedchain.api.manifests import read_yaml
from fedchain.api.policy import Policy
from fedchain.api.validation import checked
from fedchain.errors import FedChainError


def read_policy(file: Path) -> Policy:
    """With every dataset's path made absolute."""
    try:
        match read_yaml(file):
            case [dict(fields)]:
                policy = checked(Policy, fields)
            case _:
                raise FedChainError("a policy is one YAML mapping, with datasets in it")
    except FedChainError as error:
        raise FedChainError(f"{file}: {error}") from None
    datasets = [
        each.model_copy(update={"path": str(file.absolute().parent / Path(each.path).expanduser())})
        for each in policy.datasets
    ]
    return policy.model_copy(update={"datasets": datasets})
