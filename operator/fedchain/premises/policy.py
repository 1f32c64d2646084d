"""Read a hospital's policy file."""

import os
from pathlib import Path

from fedchain.api.manifests import read_yaml
from fedchain.api.policy import Policy
from fedchain.api.validation import checked
from fedchain.errors import FedChainError


def read_policy(file: Path) -> Policy:
    """With every dataset's path made absolute."""
    try:
        # Taking the default for a list whose lines are all commented out would allow everything.
        match read_yaml(file, allows_null=False):
            case [dict(fields)]:
                policy = checked(Policy, fields)
            case _:
                raise FedChainError("a policy is one YAML mapping, with datasets in it")
    except FedChainError as error:
        raise FedChainError(f"{file}: {error}") from None
    # Path's own raises for a name such as ~export.csv.
    datasets = [
        each.model_copy(update={"path": str(file.absolute().parent / os.path.expanduser(each.path))})  # noqa: PTH111
        for each in policy.datasets
    ]
    return policy.model_copy(update={"datasets": datasets})
