"""A Consortium's private IPFS swarm."""

from fedchain.api.consortium import Consortium
from fedchain.controllers import children, names, pods
from fedchain.controllers.diagnosis import own_claim_cause, workload_cause
from fedchain.controllers.plan import Finding, worst
from fedchain.controllers.pods import Object
from fedchain.controllers.snapshot import Snapshot
from fedchain.store import swarm
from fedchain.store.settings import IpfsSettings

_PORTS = {"api": 5001, "swarm": 4001}
_SEED, _TOKEN = "seed", "token"


def _name(consortium: Consortium) -> str:
    return names.child("ipfs", consortium.name)


def _pods(consortium: Consortium) -> list[str]:
    store = consortium.spec.store
    return [f"{_name(consortium)}-{number}" for number in range(store.replicas if store.is_managed else 0)]


def _replicas(consortium: Consortium, snapshot: Snapshot) -> list[swarm.Replica]:
    service = names.host(_name(consortium), snapshot.namespace)
    return [swarm.Replica(f"{pod}.{service}", _PORTS["swarm"], _PORTS["api"]) for pod in _pods(consortium)]


def claims(consortium: Consortium) -> list[str]:
    return [f"{children.OWN_VOLUME}-{pod}" for pod in _pods(consortium)]


def swarm_cause(consortium: Consortium, snapshot: Snapshot) -> Finding | None:
    causes = (own_claim_cause(snapshot, claim) for claim in claims(consortium))
    return worst(*causes, workload_cause(snapshot, "StatefulSet", _name(consortium)))


def swarm_children(consortium: Consortium, snapshot: Snapshot) -> list[Object]:
    name, store = _name(consortium), consortium.spec.store
    # No stored content depends on these keys, so a deleted Secret is simply made anew.
    seed = snapshot.files(name).get(_SEED) or swarm.new_secret()
    files = swarm.files(seed, _replicas(consortium, snapshot), "0.0.0.0")
    pod = pods.Pod(
        name,
        "ipfs",
        snapshot.settings.ipfs_image,
        ["sh", "-c", swarm.START, str(names.CONFIG)],
        [pods.secret_mount(name, names.CONFIG)],
        store,
        snapshot.settings,
        reads=list(files.values()),
        labels={names.CONSORTIUM: consortium.name},
        environment=swarm.ENVIRONMENT | {"IPFS_PATH": str(names.STATE / "ipfs")},
        ports=_PORTS,
    )
    return [
        *(children.claim(claim, store.storage) for claim in claims(consortium)),
        children.secret(name, consortium, files | {_SEED: seed}),
        *children.replicated(pod, consortium, store.replicas, store.storage),
    ]


def access(consortium: Consortium, snapshot: Snapshot) -> tuple[IpfsSettings, list[pods.Mount], bytes] | None:
    """What the coordinator needs to reach IPFS, and the token if we know it. Nothing until the token is made."""
    if external := consortium.spec.store.external:
        urls, secret, token = external.urls, external.token_secret, b""
    else:
        urls, secret = [each.url for each in _replicas(consortium, snapshot)], _name(consortium)
        if not (token := snapshot.files(secret).get(_TOKEN, b"")):
            return None
    if not secret:
        return IpfsSettings(urls=urls), [], token
    mount = pods.folder_mount(secret, [_TOKEN], names.STORE_TOKEN)
    return IpfsSettings(urls=urls, token=names.STORE_TOKEN / _TOKEN), [mount], token
