"""Throw-away Kubernetes for tests.

`python -m tests.cluster -- COMMAND...` runs a command beside a whole one-node cluster (as root), and
`control_plane()` gives a test an API server alone (as anyone).
"""

from tests.cluster.api_server import control_plane
from tests.cluster.programs import ClusterError, MissingPrograms, search_path

__all__ = ["ClusterError", "MissingPrograms", "control_plane", "search_path"]
