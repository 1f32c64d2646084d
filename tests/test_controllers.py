"""The controllers' pure decisions. What they do to a cluster is tested in e2e."""

import re
import shutil
import time
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from cryptography import x509
from hypothesis import given
from hypothesis import strategies as st

from fedchain.api.base import NAME_PATTERN
from fedchain.api.consortium import ConsortiumStatus
from fedchain.api.resources import Resources
from fedchain.api.source import Source
from fedchain.api.status import Condition
from fedchain.api.validation import validate
from fedchain.controllers import children, consortium, hospital, jobs, names, pods, task, zone
from fedchain.controllers.plan import Plan, good, problem
from fedchain.controllers.public_claims import PrivateClaims
from fedchain.controllers.settings import OperatorSettings
from fedchain.controllers.snapshot import Snapshot, key_of
from fedchain.federation.messages import Contact, TaskProgress
from fedchain.federation.settings import PublisherSettings
from fedchain.identity.authority import Authority, fingerprint
from fedchain.identity.channel import RELEASE
from fedchain.identity.credentials import Identity
from tests import samples
from tests.cluster.programs import run, search_path
from tests.policies import End, allows, end_of
from tests.test_watching import rendered

NOW = datetime(2027, 1, 1, tzinfo=UTC)
SETTINGS = OperatorSettings(operator_image="operator", trainer_image="trainer", image_pull_secrets=[{"name": "chart"}])


def settled(documents, settings=SETTINGS):
    """A snapshot that holds every child that the resources call for."""
    snapshot = Snapshot("ns", settings, NOW, Resources(), {})
    for document in documents:
        document["metadata"]["uid"] = f"uid-{document['metadata']['name']}"
        snapshot.resources.add(validate(document))
    for name in ("evaluation-cardio", *(f"data-{each}" for each in snapshot.resources.hospitalclients)):
        add_claim(snapshot, name, is_marked=name.startswith("evaluation"))
    return converged(snapshot)


def add_claim(snapshot, name, is_marked=True, volume=None, **spec):
    metadata = {"name": name, "labels": {names.PUBLIC: "true"} if is_marked else {}}
    if volume:
        spec["volumeName"] = f"pv-{name}"
        snapshot.objects["PersistentVolume", f"pv-{name}"] = {"metadata": {"name": f"pv-{name}"}, "spec": volume}
    claim = {"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec, "status": {"phase": "Bound"}}
    snapshot.objects[key_of(claim)] = claim


def next_pass(snapshot):
    return Snapshot("ns", snapshot.settings, NOW, snapshot.resources, snapshot.objects)


def converged(snapshot):
    for _ in range(5):
        snapshot = next_pass(snapshot)
        for child in all_children(snapshot):
            child["metadata"]["creationTimestamp"] = NOW.isoformat()
            snapshot.objects[key_of(child)] = child
    return next_pass(snapshot)


def all_children(snapshot):
    resources = snapshot.resources
    for module, group in (
        (consortium, resources.consortia),
        (zone, resources.meczones),
        (hospital, resources.hospitalclients),
        (task, resources.trainingtasks),
    ):
        for each in group.values():
            yield from module.plan(each, snapshot).children


def job_of(snapshot, name):
    return snapshot.get("Job", names.child("train", "study", name, salt="uid-study"))["spec"]["template"]["spec"]


def test_what_holds_data_has_no_owner_and_all_else_has_one():
    unowned = {
        name
        for (_, name), each in settled(samples.consortium()).objects.items()
        if "ownerReferences" not in each["metadata"] and name.startswith("fedchain-")
    }
    assert unowned == {
        "fedchain-authority-cardio",
        "fedchain-records-cardio",
        *(f"fedchain-state-{name}" for name in "abc"),
    }


@pytest.mark.parametrize("records", [samples.EMBEDDED, {}], ids=["embedded", "default"])
def test_a_second_pass_wants_the_same_children(records):
    snapshot = settled(samples.consortium(records=records))
    for child in all_children(snapshot):
        child["metadata"]["creationTimestamp"] = NOW.isoformat()
        assert child == snapshot.objects[key_of(child)]


def test_a_hospitals_pod_settings_reach_its_job_alone():
    placement = {
        "nodeSelector": {"site": "a"},
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "runtimeClassName": "nvidia",
        "priorityClassName": "low",
    }
    resources = {"limits": {"nvidia.com/gpu": 1}}
    documents = samples.consortium()
    documents[3]["spec"] |= placement | {
        "resources": resources,
        "imagePullSecrets": [{"name": "own"}],
        "storage": {"storageClassName": "fast"},
    }
    snapshot = settled(documents)
    pod = job_of(snapshot, "a")
    assert pod.items() >= placement.items()
    assert (pod["containers"][0]["resources"], pod["imagePullSecrets"]) == (
        resources,
        [{"name": "chart"}, {"name": "own"}],
    )
    assert snapshot.get("PersistentVolumeClaim", "fedchain-state-a")["spec"]["storageClassName"] == "fast"
    assert "nodeSelector" not in job_of(snapshot, "b")
    assert [each["secret"]["secretName"] for each in pod["volumes"] if "secret" in each] == ["fedchain-ticket-a"]


def test_a_part_that_misses_its_stop_signal_is_soon_killed_but_fabric_and_ipfs_get_time_to_close():
    workloads = settled(samples.consortium(records={})).objects.values()
    templates = [each["spec"]["template"] for each in workloads if "template" in each.get("spec", {})]
    grace = {
        each["metadata"]["labels"][names.COMPONENT]: each["spec"]["terminationGracePeriodSeconds"] for each in templates
    }
    assert grace == {"coordinator": 3, "edge": 3, "hospital": 3, "publisher": 3, "orderer": 30, "peer": 30, "ipfs": 30}


def test_no_pod_reads_a_claim_before_its_first_upload_ends():
    snapshot = settled(samples.consortium())
    del snapshot.objects["PersistentVolumeClaim", "evaluation-cardio"]
    snapshot.get("PersistentVolumeClaim", "data-a")["metadata"]["annotations"] = {names.FILLING: ""}
    plan = task.plan(snapshot.resources.trainingtasks["study"], snapshot)
    assert [each["metadata"]["labels"][names.HOSPITAL] for each in plan.children] == ["b", "c"]


def test_a_users_text_is_not_expanded_by_the_kubelet():
    variables = job_of(settled(samples.consortium({"label": "$(HOME) $$"})), "a")["containers"][0]["env"]
    # The kubelet reads $$ as $, and expands nothing that follows it.
    assert '"label":"$$(HOME) $$$$"' in variables[-1]["value"]


def reading_from(claim, use="test"):
    """A task that takes one of its publications from the claim."""
    if use == "weights":
        return {"model": {"name": "resnet18", "weights": {"path": "a.csv", "claimName": claim}}, "evaluation": None}
    return {"evaluation": {use: samples.table("a.csv") | {"claimName": claim}}}


def study_plan(snapshot):
    for (kind, _), each in snapshot.objects.items():
        each |= {"status": {"phase": "Bound"}} if kind == "PersistentVolumeClaim" else {}
    return task.plan(snapshot.resources.trainingtasks["study"], next_pass(snapshot))


def publisher_of(snapshot):
    """The Progressing condition, the publisher's Jobs that are wanted, and the Jobs that are to go."""
    plan = study_plan(snapshot)
    made = [each for each in plan.children if each["metadata"]["labels"][names.COMPONENT] == "publisher"]
    return plan.findings.get("Progressing"), made, plan.unwanted


@pytest.mark.parametrize("use", ["validation", "test", "weights"])
def test_a_task_reads_a_claim_only_while_it_is_marked_public(use):
    snapshot = settled(samples.consortium(**reading_from("shared", use)))
    add_claim(snapshot, "shared", is_marked=False)
    finding, made, _ = publisher_of(snapshot)
    assert (finding.reason, made) == ("ClaimNotPublic", [])
    assert finding.message.endswith("kubectl label pvc shared fedchain.io/public=true --overwrite -n ns")

    add_claim(snapshot, "shared")
    _, (job,), unwanted = publisher_of(snapshot := converged(snapshot))
    assert (pods.claims_in(job["spec"]["template"]), unwanted) == (["shared"], [])
    told = PublisherSettings.model_validate_json(job["spec"]["template"]["spec"]["containers"][0]["env"][-1]["value"])
    assert told.roots == {use: names.data_mount("shared")}

    snapshot.get("PersistentVolumeClaim", "shared")["metadata"]["labels"][names.PUBLIC] = "false"
    assert publisher_of(snapshot)[1:] == ([], [snapshot.objects[key_of(job)]])


@pytest.mark.parametrize(
    ("claim", "words"),
    [
        ("data-a", "hospital a"),
        ("archive", "hospital elsewhere"),
        ("data-elsewhere", "hospital elsewhere"),
        ("fedchain-state-a", "own keys"),
        ("fedchain-state-deleted", "own keys"),
        *((each, "own keys") for each in consortium.claims(validate(samples.resource("Consortium", "other")))),
        ("fedchain-records-cardio", "own keys"),
    ],
)
def test_no_mark_makes_a_claim_of_a_hospital_or_of_fedchain_public(claim, words):
    stranger = samples.hospital("elsewhere", "another-consortiums", name="other", claimName="archive")
    snapshot = settled([*samples.consortium(**reading_from(claim)), stranger])
    add_claim(snapshot, claim)
    finding, made, _ = publisher_of(snapshot)
    assert (finding.reason, made) == ("ClaimPrivate", [])
    assert words in finding.message


def test_the_state_claim_of_the_hospitals_chart_is_private():
    values = ["--set=image.registry=registry.example", "--set=policy.datasets[0].name=vitals"]
    command = ["helm", "template", "ward", samples.ROOT / "charts/fedchain-hospital", *values]
    if not shutil.which("helm", path=search_path()):
        pytest.skip("needs helm")
    (claim,) = (each for each in yaml.safe_load_all(run(*command)) if each["kind"] == "PersistentVolumeClaim")
    assert "own keys" in PrivateClaims([], {key_of(claim): claim}).objection("ward-state")


def on_node(name, path):
    rule = {"key": names.NODE, "operator": "In", "values": [name]}
    return {
        "local": {"path": path},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}},
    }


NFS = {"nfs": {"server": "files", "path": "/ward/a"}}
NFS_DRIVER = {"driver": "nfs", "volumeHandle": "any", "volumeAttributes": {"server": "files", "share": "/ward"}}
DISK = {"driver": "disk", "volumeHandle": "1"}


@pytest.mark.parametrize(
    ("private", "marked", "is_read"),
    [
        (NFS, {"volumeName": "pv-data-a"}, False),
        (NFS, {"dataSource": {"kind": "PersistentVolumeClaim", "name": "data-a"}}, False),
        (NFS, {"volume": {"nfs": {"server": "files", "path": "/ward/"}}}, False),
        (NFS, {"volume": {"nfs": {"server": "files", "path": "/ward/a/2026"}}}, False),
        (NFS, {"volume": {"csi": NFS_DRIVER}}, False),
        (NFS, {"volume": {"nfs": {"server": "files", "path": "/ward/all"}}}, True),
        ({"csi": DISK}, {"volume": {"csi": DISK | {"readOnly": True}}}, False),
        ({"csi": DISK}, {"volume": {"csi": DISK | {"volumeHandle": "2"}}}, True),
        (on_node("one", "/mnt/a"), {"volume": {"hostPath": {"path": "/mnt"}}}, False),
        (on_node("one", "/mnt/a"), {"volume": on_node("two", "/mnt/a")}, True),
    ],
)
def test_another_claim_to_a_hospitals_files_is_as_private(private, marked, is_read):
    snapshot = settled(samples.consortium(**reading_from("alias")))
    add_claim(snapshot, "data-a", is_marked=False, volume=private)
    add_claim(snapshot, "alias", **marked)
    finding, made, _ = publisher_of(snapshot)
    assert (bool(made), finding.reason != "ClaimPrivate") == (is_read, is_read)


def test_a_job_goes_when_a_hospital_takes_its_claim_even_if_the_task_now_names_another():
    snapshot = settled(samples.consortium())
    _, (job,), _ = publisher_of(snapshot)
    edited = samples.task(**reading_from("absent"))
    edited["metadata"]["uid"] = "uid-study"
    snapshot.resources.add(validate(edited))
    assert publisher_of(snapshot)[1:] == ([], [])
    leaving = samples.hospital("leaving", claimName="evaluation-cardio")
    leaving["metadata"]["deletionTimestamp"] = NOW.isoformat()
    snapshot.objects[key_of(leaving)] = leaving
    assert publisher_of(snapshot)[1:] == ([], [snapshot.objects[key_of(job)]])


def test_a_task_that_has_started_goes_on_without_a_mark():
    documents = samples.consortium()
    documents[-1]["status"] = {"phase": "Running", "startedAt": "then"}
    snapshot = settled(documents)
    add_claim(snapshot, "evaluation-cardio", is_marked=False)
    plan = study_plan(snapshot)
    assert (plan.fields["phase"], len(plan.children), plan.unwanted) == ("Running", 3, [])
    assert not any(each.warning for each in plan.findings.values())


def test_no_choice_of_name_gives_a_task_the_job_of_another():
    def job_name(name):
        document = samples.task(name)
        document["metadata"]["uid"] = f"uid-{name}"
        return jobs.evaluation_name(validate(document))

    taken = job_name("x" * 60)
    assert job_name(taken.removeprefix("fedchain-evaluation-")) != taken


AUTHORITY = ("Secret", "fedchain-authority-cardio")
FOREIGN = Authority.create("cardio").root


def consortium_plan(snapshot, status=None, annotations=None):
    resource = snapshot.resources.consortia["cardio"]
    metadata = resource.metadata.model_copy(update={"annotations": annotations or {}})
    snapshot.resources.add(resource.model_copy(update={"metadata": metadata, "status": status}))
    plan = consortium.plan(snapshot.resources.consortia["cardio"], next_pass(snapshot))
    return plan, AUTHORITY in map(key_of, plan.children)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (None, "is missing"),
        ({"tls.key": b""}, "is damaged"),
        ({"tls.key": FOREIGN.key}, "is damaged"),
        ({"tls.crt": b"-----BEGIN CERT"}, "is damaged"),
        ({"ca.crt": FOREIGN.certificate}, "is damaged"),
        (FOREIGN.files(), "holds another authority"),
    ],
)
@pytest.mark.parametrize("evidence", ["status", "claims"])
def test_an_authority_that_is_lost_is_reported_and_nothing_is_issued(change, words, evidence):
    snapshot = settled(samples.consortium())
    recorded = fingerprint(snapshot.authority("cardio").root.certificate)
    damaged = children.secret(AUTHORITY[1], None, snapshot.files(AUTHORITY[1]) | (change or {}))
    del snapshot.objects[AUTHORITY]
    snapshot.objects |= {AUTHORITY: damaged} if change else {}
    if evidence == "status":
        del snapshot.objects["PersistentVolumeClaim", "fedchain-records-cardio"]
    plan, _ = consortium_plan(snapshot, ConsortiumStatus(authority=recorded) if evidence == "status" else None)
    assert (plan.findings["Ready"].reason, plan.fields["authority"]) == ("KeysLost", recorded)
    assert words in plan.findings["Ready"].message
    assert not [each for each in all_children(next_pass(snapshot)) if each["kind"] == "Secret"]
    assert publisher_of(snapshot)[0].reason == "KeysLost"


@pytest.mark.parametrize("is_stamped", [True, False], ids=["claims of 0.2", "claims of 0.1"])
@pytest.mark.parametrize("records", [samples.EMBEDDED, {}], ids=["embedded", "default"])
def test_the_annotation_in_the_message_allows_one_new_authority(records, is_stamped):
    snapshot = settled(samples.consortium(records=records))
    lost = snapshot.objects.pop(AUTHORITY)
    for each in () if is_stamped else snapshot.objects.values():
        each["metadata"].get("annotations", {}).pop(names.AUTHORITY, None)
    plan, is_made = consortium_plan(snapshot)
    assert not is_made
    asked = dict(re.findall(r"annotate consortium cardio (\S+)=(\S+)", plan.findings["Ready"].message))
    assert consortium_plan(snapshot, annotations=asked)[1]

    snapshot = converged(snapshot)
    assert snapshot.objects[AUTHORITY]["data"] != lost["data"]
    assert snapshot.credentials("fedchain-ticket-a").authority == snapshot.authority("cardio").root.certificate
    del snapshot.objects[AUTHORITY]
    plan, is_made = consortium_plan(snapshot, annotations=asked)
    assert (plan.findings["Ready"].reason, is_made) == ("KeysLost", False)


@pytest.mark.parametrize("file", ["founder", "genesis.block", "authority.tls.key"])
def test_damaged_keys_of_fabric_are_reported(file):
    snapshot = settled(samples.consortium(records={}))
    snapshot.get("Secret", "fedchain-orderers-cardio")["data"][file] = ""
    assert consortium_plan(snapshot)[0].findings["Ready"].reason == "KeysLost"


def test_fabrics_keys_are_never_made_anew_for_volumes_that_exist():
    snapshot = settled(samples.consortium(records={"organisations": [{"name": "one"}, {"name": "two"}]}))
    keys = names.child("msp", "cardio", "two")
    assert "ownerReferences" not in snapshot.objects.pop(("Secret", keys))["metadata"]
    plan = consortium.plan(snapshot.resources.consortia["cardio"], snapshot)
    assert plan.findings["Ready"].reason == "KeysLost"
    assert keys not in [child["metadata"]["name"] for child in plan.children]


@given(
    st.lists(
        st.lists(st.from_regex(r"[ab]([ab-]{0,61}[ab])?", fullmatch=True), min_size=2, max_size=2).map(tuple),
        min_size=2,
        max_size=2,
        unique=True,
    )
)
def test_child_names_are_valid_and_distinct(pairs):
    made = [names.child("train", *pair) for pair in (*pairs, ("c-d", "e"), ("c", "d-e"))]
    assert len(set(made)) == 4
    assert all(len(name) <= 63 and re.match(NAME_PATTERN, name) for name in made)


@pytest.mark.parametrize("path", ["a/b", "/a/b", "../../a/b", "//a/./b/"])
def test_a_path_stays_inside_its_claim(path):
    assert names.data_path("claim", Source(format="WFDB", path=path)) == names.data_mount("claim") / "a/b"


def test_a_condition_changes_its_time_and_makes_an_event_only_on_news():
    resource = validate(samples.resource("Consortium", "cardio"))

    def conditions(finding, earlier, minutes):
        return [
            Condition(**each)
            for each in Plan({"Ready": finding}).status(resource, earlier, NOW + timedelta(minutes=minutes))[
                "conditions"
            ]
        ]

    first = conditions(problem("A", "a"), [], 0)
    assert conditions(problem("B", "b"), first, 1)[0].last_transition_time == "2027-01-01T00:00:00Z"
    assert conditions(good("C", "c"), first, 2)[0].last_transition_time == "2027-01-01T00:02:00Z"
    assert Plan({"Ready": problem("A", "a")}).news(first) == []
    assert Plan({"Ready": problem("B", "b"), "Other": problem("B", "b")}).news(first) == [problem("B", "b")]


def test_a_started_task_keeps_its_figures_when_the_coordinator_is_silent_or_has_lost_it():
    documents = samples.consortium()
    status = documents[-1]["status"] = {"phase": "Running", "round": 3, "epsilon": 0.4, "startedAt": "then"}
    status["openableBy"] = "only the member hospitals, as the task has no encryption.publisherKey"
    snapshot = settled(documents)
    study = snapshot.resources.trainingtasks["study"]
    assert task.plan(study, snapshot).fields == status
    snapshot.progress["uid-study"] = TaskProgress(
        phase="Running", reason="Training", message="", spec=study.spec.digest(), started_at="later"
    )
    assert task.plan(study, snapshot).fields == status


def test_a_task_s_status_does_not_grow_with_its_hospitals():
    def status(count):
        *hub, _, _, _, study = samples.consortium()
        snapshot = settled([*hub, *(samples.hospital(f"h{number:03}") for number in range(count)), study])
        resource = snapshot.resources.trainingtasks["study"]
        return str(task.plan(resource, snapshot).status(resource, [], NOW))

    assert "and 56 more" in status(60)
    assert len(status(60)) == len(status(20))


def with_remote(endpoint, **records):
    documents = samples.consortium(records=records)
    documents[2]["spec"]["endpoint"] = endpoint
    documents[5]["spec"] = {"zone": "south", "remote": {"datasets": ["vitals"]}}
    return documents


@pytest.mark.parametrize(
    ("endpoint", "observed", "address"),
    [
        ({}, {"status": {"loadBalancer": {"ingress": [{"ip": "2001:db8::1"}]}}}, "[2001:db8::1]:443"),
        (
            {"type": "NodePort", "hosts": ["192.0.2.1", "b.example"]},
            {"spec": {"ports": [{"nodePort": 30001}]}},
            "192.0.2.1:30001",
        ),
        ({"type": "Passthrough", "hosts": ["edge.example"], "port": 8443}, {}, "edge.example:8443"),
    ],
)
def test_an_endpoint_opens_one_port_and_its_names_are_in_the_certificate(endpoint, observed, address):
    snapshot = settled(with_remote(endpoint, **samples.EMBEDDED))
    service = snapshot.get("Service", "fedchain-endpoint-south")
    assert [each["targetPort"] for each in service["spec"]["ports"]] == ["grpc"]
    service |= observed
    plan = zone.plan(snapshot.resources.meczones["south"], snapshot)
    snapshot.objects |= {key_of(each): each for each in plan.children if each["kind"] == "Secret"}
    certificate = x509.load_pem_x509_certificate(snapshot.credentials("fedchain-edge-south").certificate)
    stated = {
        str(each.value) for each in certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    }
    assert plan.fields["endpoint"] == address
    assert stated >= {address.rsplit(":", 1)[0].strip("[]"), *endpoint.get("hosts", ())}
    closed = validate(samples.resource("MECZone", "south", consortium="cardio"))
    assert zone.plan(closed, snapshot).unwanted == [service]


@pytest.mark.parametrize(
    ("contact", "reason"),
    [
        (None, "NotJoined"),
        (Contact(), "Offline"),
        (Contact(release="9.9.0"), "VersionDiffers"),
        (Contact(release=RELEASE, certified_until=NOW.timestamp() - 5), "CertificateExpired"),
        (Contact(release=RELEASE, connected=True), "Ready"),
    ],
)
def test_a_remote_hospital_has_nothing_in_the_cluster_but_a_status(contact, reason):
    snapshot = settled(with_remote({}, **samples.EMBEDDED))
    snapshot.contacts["c"] = contact
    plan = hospital.plan(snapshot.resources.hospitalclients["c"], snapshot)
    assert (plan.findings["Ready"].reason, plan.children) == (reason, [])
    assert {each["metadata"]["labels"].get(names.HOSPITAL) for each in snapshot.jobs_by_task["study"]} == {
        "a",
        "b",
        None,
    }


def test_renewal_restarts_only_fabrics_nodes_and_those_one_at_a_time(monkeypatch):
    snapshot, began, restarts = settled(samples.consortium(records={})), time.time(), []
    first = snapshot.credentials("fedchain-ticket-a")
    for day in range(100, 260, 10):
        # Only the judging of certificates moves on: a new one is still dated today.
        monkeypatch.setattr("fedchain.identity.authority.time.time", lambda day=day: began + day * 86400)
        changed = [
            each for each in all_children(snapshot) if each.get("spec") != snapshot.objects[key_of(each)].get("spec")
        ]
        restarts.append({each["metadata"]["name"] for each in changed})
    assert sorted({len(each) for each in restarts}) == [0, 1, 2, 3, 4]
    assert all("orderer" in name or "peer" in name for name in restarts[-1])
    snapshot.objects |= {key_of(each): each for each in all_children(snapshot)}
    renewed = Identity.of(snapshot.credentials("fedchain-ticket-a").certificate)
    assert (renewed.serial != Identity.of(first.certificate).serial, renewed.membership) == (True, "uid-a")


def test_the_charts_network_policies_open_the_designs_arrows_and_no_other():
    objects = list(filter(None, yaml.safe_load_all(rendered("--namespace=hub", "--set=monitoring.fabric=true").stdout)))
    (operator,) = (each["spec"]["template"] for each in objects if each["kind"] == "Deployment")
    settings = OperatorSettings.model_validate_json(operator["spec"]["containers"][0]["args"][-1])
    made = settled(with_remote({}), settings).objects.values()
    policies = {
        home: [each for each in found if each["kind"] == "NetworkPolicy"]
        for home, found in (("hub", objects), ("ns", made))
    }
    pods = [each["spec"]["template"] for each in made if "template" in each.get("spec", ())]
    ends = {pod["metadata"]["labels"][names.COMPONENT]: end_of("ns", pod) for pod in reversed(pods)}
    ends |= {
        "open edge": end_of(
            "ns", next(each for each in pods if each["metadata"]["labels"][names.WORKLOAD].endswith("south"))
        ),
        "operator": end_of("hub", operator),
        "prometheus": End("watching", {"app.kubernetes.io/name": "prometheus"}, {}),
        "stranger": End("ns", {}, {"any": 80}),
        "foreign hospital": End("other", ends["hospital"].labels, {}),
        "internet": End(None, {}, {"any": 443}),
    }

    def reached(source):
        ports = ((name, title, port) for name, end in ends.items() for title, port in end.ports.items())
        return {f"{name} {title}" for name, title, port in ports if allows(policies, ends[source], ends[name], port)}

    anyone = {"open edge grpc", "stranger any", "internet any"}
    scraped = {f"{each} metrics" for each in ("edge", "open edge", "coordinator", "peer", "orderer", "operator")}
    assert {source: reached(source) for source in ends} == {
        "hospital": {"edge grpc", "open edge grpc"},
        "publisher": {"coordinator grpc"},
        **dict.fromkeys(["edge", "open edge"], frozenset({"coordinator grpc", "peer grpc"})),
        "coordinator": anyone | {"peer grpc", "ipfs api"},
        "peer": {"peer grpc", "orderer grpc"},
        "orderer": {"orderer grpc"},
        "ipfs": {"ipfs swarm"},
        "operator": anyone | {"coordinator grpc", "peer grpc", "orderer grpc", "orderer admin"},
        "prometheus": anyone | scraped | {"ipfs api"},
        **dict.fromkeys(["stranger", "foreign hospital", "internet"], anyone),
    }
