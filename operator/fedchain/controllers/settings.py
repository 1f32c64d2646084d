"""The operator's own settings, which the chart writes."""

from typing import Any, Literal

from pydantic import Field

from fedchain.api.base import Model
from fedchain.api.workload import SecretReference


class Isolation(Model):
    """Who is let in besides a consortium's own parts, each as a NetworkPolicy's `from`."""

    operator: list[dict[str, Any]]
    watchers: list[dict[str, Any]]
    auditors: list[dict[str, Any]]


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
    isolation: Isolation | None = None
    watch_namespaces: list[str] = Field(default_factory=list)
    """Empty means all."""
