"""A Consortium's Fabric network: its keys, its orderers, and a peer with the chaincode for each organisation."""

from dataclasses import dataclass, replace

from fedchain.api.consortium import Consortium
from fedchain.api.resource import Resource
from fedchain.api.workload import StoringWorkload
from fedchain.controllers import children, names, pods
from fedchain.controllers.authority import sound_fingerprint
from fedchain.controllers.diagnosis import own_claim_cause, refusal, workload_cause
from fedchain.controllers.plan import Finding, pending, problem, worst
from fedchain.controllers.pods import Object
from fedchain.controllers.snapshot import Snapshot
from fedchain.ledger.fabric import nodes
from fedchain.ledger.fabric.channel import genesis_block
from fedchain.ledger.fabric.network import CHAINCODE, CHANNEL, ORDERER_MSP, Network, Organisation, Place
from fedchain.ledger.fabric.package import Package
from fedchain.ledger.fabric.settings import FabricSettings
from fedchain.metrics import METRICS_PORT

_ORDERER_PORTS, _PEER_PORTS = (7050, 7053), (7051, 7052)
_HOST = nodes.Host("0.0.0.0", names.CONFIG, names.STATE)
_GENESIS, _FOUNDER = "genesis.block", "founder"


@dataclass(frozen=True)
class _Site:
    """An organisation as the Consortium describes it."""

    msp: str
    keys: str
    """The Secret that holds them. It has no owner, because the channel's configuration pins these keys."""
    nodes: list[str]
    workload: StoringWorkload
    consortium: str

    def places(self, namespace: str) -> list[Place]:
        ports = _ORDERER_PORTS if self.msp == ORDERER_MSP else _PEER_PORTS
        return [Place(node, *ports, names.host("", namespace)) for node in self.nodes]

    def organisation(self, snapshot: Snapshot) -> Organisation | None:
        """None unless its Secret is whole."""
        files = snapshot.files(self.keys)
        if self.msp == ORDERER_MSP and not (files.get(_GENESIS) and files.get(_FOUNDER)):
            return None
        try:
            found = Organisation.from_files(
                self.msp, self.places(snapshot.namespace), files, snapshot.lifetime(self.consortium)
            )
        except KeyError:
            return None
        return found if sound_fingerprint(found.authority.root) else None

    def is_new(self, snapshot: Snapshot) -> bool:
        return not snapshot.get("Secret", self.keys) and not snapshot.get("PersistentVolumeClaim", self.nodes[0])


def _sites(consortium: Consortium) -> list[_Site]:
    """The orderers, then the members."""
    name, ledger = consortium.name, consortium.spec.ledger
    orderers = [names.child("orderer", name, str(number)) for number in range(ledger.orderers)]
    return [
        _Site(ORDERER_MSP, names.child("orderers", name), orderers, ledger, name),
        *(
            _Site(
                each.name,
                names.child("msp", name, each.name),
                [names.child("peer", name, each.name)],
                each,
                name,
            )
            for each in consortium.spec.organisations
        ),
    ]


def key_secrets(consortium: Consortium) -> list[str]:
    return [site.keys for site in _sites(consortium)] if consortium.spec.ledger.is_managed else []


def unusable_key_secrets(consortium: Consortium, snapshot: Snapshot) -> list[str]:
    sites = _sites(consortium) if consortium.spec.ledger.is_managed else []
    return [site.keys for site in sites if not site.organisation(snapshot)]


def claims(consortium: Consortium) -> dict[str, StoringWorkload]:
    sites = _sites(consortium) if consortium.spec.ledger.is_managed else []
    return {node: site.workload for site in sites for node in site.nodes}


def _keys_cause(consortium: Consortium, snapshot: Snapshot) -> Finding | None:
    sites = _sites(consortium)
    for site in sites:
        if site.is_new(snapshot):
            return refusal(snapshot, ("Secret", site.keys)) or pending(
                "Starting", f"the keys of {site.msp} are being made"
            )
        if not site.organisation(snapshot):
            return problem(
                "KeysLost",
                f"the Secret {site.keys} is missing or does not hold its keys: restore it, or the spec that it was for",
            )
    founder = snapshot.files(sites[0].keys)[_FOUNDER].decode()
    if founder != sites[1].msp:
        return problem(
            "OrganisationsDiffer", f"the network on these volumes was made with {founder} as its first organisation"
        )
    return None


def network_of(consortium: Consortium, snapshot: Snapshot) -> Network | None:
    if not consortium.spec.ledger.is_managed or _keys_cause(consortium, snapshot):
        return None
    sites = _sites(consortium)
    orderers, *members = filter(None, (site.organisation(snapshot) for site in sites))
    return Network(orderers, members, snapshot.files(sites[0].keys)[_GENESIS])


def nodes_cause(consortium: Consortium, snapshot: Snapshot) -> Finding | None:
    causes = (
        cause
        for node in claims(consortium)
        for cause in (own_claim_cause(snapshot, node), workload_cause(snapshot, "Deployment", node))
    )
    return _keys_cause(consortium, snapshot) or worst(*causes)


def network_children(consortium: Consortium, snapshot: Snapshot) -> list[Object]:
    ordering, *sites = _sites(consortium)
    if network := network_of(consortium, snapshot):
        pairs = zip([ordering, *sites], [network.orderers, *network.members], strict=True)
        return [
            child for site, organisation in pairs for child in _node_children(consortium, site, organisation, snapshot)
        ]
    if fresh := [site for site in sites if site.is_new(snapshot)]:
        return [
            children.secret(site.keys, None, Organisation.create(site.msp, site.places(snapshot.namespace)).files())
            for site in fresh
        ]
    members = list(filter(None, (site.organisation(snapshot) for site in sites)))
    if len(members) < len(sites) or not ordering.is_new(snapshot):
        return []
    orderers = Organisation.create(ORDERER_MSP, ordering.places(snapshot.namespace))
    founding = {_GENESIS: genesis_block(orderers, members), _FOUNDER: sites[0].msp.encode()}
    return [children.secret(ordering.keys, None, orderers.files() | founding)]


def _node_children(consortium: Consortium, site: _Site, organisation: Organisation, snapshot: Snapshot) -> list[Object]:
    made, settings, is_orderer = [], snapshot.settings, site.msp == ORDERER_MSP
    watched = {"metrics": METRICS_PORT} if settings.fabric_metrics else {}
    host = replace(_HOST, metrics_port=watched.get("metrics"))
    everyone = list(claims(consortium))
    for name, pinned in zip(site.nodes, organisation.nodes, strict=True):
        running = snapshot.files(name).get(pods.secret_key(nodes.CERTIFICATE))
        node = organisation.renewed(pinned, running, everyone.index(name) / len(everyone))
        files = (nodes.orderer_files if is_orderer else nodes.peer_files)(organisation, node, host)
        package = Package.on_loopback(node.place.second_port)
        pod = pods.Pod(
            name,
            "orderer" if is_orderer else "peer",
            settings.orderer_image if is_orderer else settings.peer_image,
            nodes.ORDERER_COMMAND if is_orderer else nodes.PEER_COMMAND,
            [
                pods.folder_mount(name, files, _HOST.config, nodes.EXECUTABLE),
                pods.claim_mount(name, _HOST.data, read_only=False),
            ],
            site.workload,
            settings,
            reads=list(files.values()),
            labels={names.CONSORTIUM: consortium.name},
            environment=nodes.ENVIRONMENT | {"FABRIC_CFG_PATH": str(_HOST.config)},
            ports={"grpc": node.place.port} | ({"admin": node.place.second_port} if is_orderer else {}) | watched,
            # Beside its peer, the chaincode listens on loopback alone.
            sidecar=None if is_orderer else ("chaincode", ["fedchain", "chaincode", "serve", package.address]),
        )
        made += [
            children.claim(name, site.workload.storage),
            children.secret(name, consortium, files),
            *children.server(pod, consortium),
        ]
    return made


@dataclass(frozen=True)
class Access:
    """What the coordinator or an edge needs to reach Fabric."""

    settings: FabricSettings
    mount: pods.Mount
    children: list[Object]
    reads: list[bytes]


def access(
    consortium: Consortium, owner: Resource, role: str, own_secret: str | None, snapshot: Snapshot
) -> Access | None:
    """Nothing until there is an identity to use. On an external network that is the user's `own_secret`."""
    if (external := consortium.spec.ledger.external) and own_secret:
        where = {
            "peers": external.peers,
            "channel": external.channel,
            "chaincode": external.chaincode,
            "msp": external.msp_id,
        }
        secret, made, reads = own_secret, [], []
    elif network := network_of(consortium, snapshot):
        where = {"peers": network.peers, "channel": CHANNEL, "chaincode": CHAINCODE, "msp": network.host.msp}
        secret = names.child(f"ledger-{role}", owner.name)
        kept = snapshot.credentials(secret)
        identity = (
            network.trusting_peers(kept)
            if kept and network.host.authority.stands_behind(kept)
            else network.client(role, owner.name)
        )
        made, reads = [children.secret(secret, owner, identity.files())], [identity.authority]
    else:
        return None
    settings = FabricSettings.model_validate(where | {"consortium": consortium.name, "identity": names.LEDGER_IDENTITY})
    return Access(settings, pods.secret_mount(secret, names.LEDGER_IDENTITY), made, reads)
