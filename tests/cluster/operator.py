"""The operator as a process beside a `control_plane()`: python -m tests.cluster.operator KUBECONFIG [NAMESPACE...]"""

import asyncio
import os
import sys
from unittest.mock import patch


def operate(kubeconfig: os.PathLike | str, *namespaces: str) -> None:
    """As in its Pod, but for where it finds the API server and where it listens."""
    os.environ["KUBECONFIG"] = str(kubeconfig)
    import kopf
    import kubernetes

    from fedchain.controllers import operator
    from fedchain.controllers.settings import OperatorSettings
    from fedchain.federation.parts import tune_process

    tune_process()
    with (
        patch.object(kubernetes.config, "load_incluster_config", lambda: kubernetes.config.load_config()),
        patch.object(kopf, "login_with_service_account", kopf.login_with_kubeconfig),
        patch.object(operator, "_HEALTH", None),
        patch.object(operator, "_METRICS", "127.0.0.1:0"),
    ):
        images = dict.fromkeys((name for name in OperatorSettings.model_fields if name.endswith("_image")), "unused")
        asyncio.run(operator.run_operator(OperatorSettings(**images, watch_namespaces=list(namespaces))))


if __name__ == "__main__":
    operate(*sys.argv[1:])
