"""The operator's own settings, which the chart writes."""

from typing import Literal

from pydantic import Field

from fedchain.api.base import Model
from fedchain.api.workload import SecretReference


class OperatorSettings(Model):
    operator_image: str
    """Has no torch."""
    trainer_image: str
    peer_image: str = ""
    orderer_image: str = ""
    ipfs_image: str = ""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    image_pull_secrets: list[SecretReference] = Field(default_factory=list)
    fabric_metrics: bool = False
    watch_namespaces: list[str] = Field(default_factory=list)
    """Empty means all."""
