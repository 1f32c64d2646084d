"""The CRDs, against the same cases as `fedchain run`, and the operator and the plugin, on a real API server."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import kubernetes
import pytest

from fedchain.api import kubectl_yaml
from fedchain.api.manifests import load
from fedchain.api.resources import Resources
from fedchain.api.validation import validate
from fedchain.api.workload import Storage
from fedchain.cli.kubectl import Kubectl
from fedchain.cli.volumes import fill_claims
from fedchain.controllers import children, names
from fedchain.controllers.cache import Cache
from fedchain.controllers.cluster import Cluster
from fedchain.controllers.plan import Plan
from fedchain.controllers.snapshot import Snapshot
from fedchain.controllers.writer import Writer
from fedchain.errors import FedChainError
from tests import samples
from tests.chaos.link import Link
from tests.cluster import MissingPrograms, control_plane, search_path
from tests.cluster.api_server import expire_watches
from tests.cluster.ports import free_ports
from tests.e2e.shell import eventually
from tests.federation import in_a_loop
from tests.manifest_cases import REFUSED, TAKEN
from tests.test_controllers import NOW, SETTINGS

pytestmark = pytest.mark.xdist_group("api-server")


@pytest.fixture(scope="module")
def kubeconfig():
    try:
        with control_plane() as path:
            yield path
    except MissingPrograms as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def kubectl(kubeconfig):
    def run(*arguments, text=None):
        command = [
            shutil.which("kubectl", path=search_path()),
            f"--kubeconfig={kubeconfig}",
            f"--cache-dir={kubeconfig.parent}/cache",
            *arguments,
        ]
        return subprocess.run(command, input=text, capture_output=True, text=True)

    applied = run("apply", "--server-side", "-f", samples.ROOT / "crds")
    assert applied.returncode == 0, applied.stderr
    assert run("wait", "crds", "--all", "--for=condition=Established").returncode == 0
    return run


@pytest.fixture
def namespace(kubectl, kubeconfig, monkeypatch):
    """The plugin's own client, in a new namespace."""
    monkeypatch.setenv("PATH", search_path())
    monkeypatch.setenv("KUBECACHEDIR", f"{kubeconfig.parent}/cache")
    name = f"test-{os.urandom(4).hex()}"
    assert kubectl("create", "namespace", name).returncode == 0
    return Kubectl(name, kubeconfig=str(kubeconfig))


def create_all(namespace, documents):
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": documents}).encode()
    namespace.run("create", "--filename=-", feed=lambda stream: stream.write(text))


@pytest.mark.parametrize("text", TAKEN)
def test_the_server_takes_it_with_the_same_defaults(kubectl, text):
    stored = kubectl("apply", "--dry-run=server", "-o", "json", "-f", "-", text=text)
    assert stored.returncode == 0, stored.stderr
    (document,) = kubectl_yaml.load_all(text.encode())
    assert json.loads(stored.stdout)["spec"] == validate(document).spec.plain()
    assert validate(json.loads(stored.stdout)).spec == validate(document).spec


@pytest.mark.parametrize(("text", "words"), REFUSED)
def test_the_server_refuses_it_too(kubectl, text, words):
    applied = kubectl("apply", "--dry-run=server", "-f", "-", text=text)
    assert applied.returncode == 1
    assert words.lower() in applied.stderr.lower()


def test_a_started_task_can_only_be_suspended(kubectl):
    def patch(body, *flags):
        return kubectl("patch", "trainingtask", "study", "--type=merge", "-p", json.dumps(body), *flags).stderr

    assert kubectl("apply", "-f", "-", text=json.dumps(samples.task())).returncode == 0
    assert patch({"spec": {"rounds": 9}}) == ""
    assert patch({"status": {"startedAt": "2027-01-01T00:00:00Z"}}, "--subresource=status") == ""
    assert patch({"spec": {"suspend": True}}) == ""
    for field, value in {"rounds": 10, "privacy": {"epsilon": 9}, "evaluation": None, "minHospitals": 2}.items():
        assert f"spec.{field} cannot change" in patch({"spec": {field: value}})


def test_a_consortium_can_only_gain_organisations(kubectl):
    def apply(*names, **spec):
        document = samples.resource("Consortium", "cardio", organisations=[{"name": name} for name in names], **spec)
        return kubectl("apply", "-f", "-", text=json.dumps(document)).stderr

    assert apply("a", "b") == apply("a", "c", "b") == ""
    assert "can only be added" in apply("a", "b")
    assert "can only be added" in apply("b", "a", "c")
    assert "type cannot change" in apply("a", "b", "c", store={"type": "Folder"})


@contextmanager
def operator_behind(link, kubeconfig, namespace, folder):
    settings = json.loads(kubeconfig.read_text())
    settings["clusters"][0]["cluster"]["server"] = f"https://{link.address}"
    (folder / "kubeconfig").write_text(json.dumps(settings))
    command = [sys.executable, "-m", "tests.cluster.operator", folder / "kubeconfig", namespace.namespace]
    with subprocess.Popen(command, cwd=samples.ROOT) as process:
        try:
            yield
        finally:
            process.kill()


@in_a_loop
async def test_what_is_deleted_while_the_operator_is_cut_off_is_gone_when_it_returns(namespace, kubeconfig, tmp_path):
    def uids(kind):
        return {each["metadata"]["name"]: each["metadata"]["uid"] for each in namespace.items(kind)}

    def expect(hospitals, replaced=()):
        """The Jobs follow the same list of members as the coordinator is given."""
        assert sorted(each["metadata"]["labels"][names.HOSPITAL] for each in namespace.items("jobs")) == hospitals
        deployments = uids("deployments")
        assert len(deployments) == 3
        assert not set(deployments.values()) & set(replaced)
        return deployments.values()

    def delete_unseen():
        # This API server has no garbage collector to delete the ticket. No Deployment is left to be listed.
        namespace.run("delete", "hospital/c", "secret/fedchain-ticket-c", "--wait=false")
        namespace.run("delete", "deployments", "--all", "--wait=false")
        namespace.run("label", "hospital/a", "later=change")
        expire_watches(kubeconfig)

    claims = [children.claim(f"data-{name}", Storage()) for name in "abc"]
    create_all(namespace, [*samples.consortium(evaluation=None), *claims])
    port = urlsplit(json.loads(kubeconfig.read_text())["clusters"][0]["cluster"]["server"]).port
    await (link := Link(*free_ports(1), port)).mend()
    with operator_behind(link, kubeconfig, namespace, tmp_path):
        before = await asyncio.to_thread(eventually, partial(expect, ["a", "b", "c"]), 60)
        link.cut()
        await asyncio.to_thread(delete_unseen)
        await link.mend()
        await asyncio.to_thread(eventually, partial(expect, ["a", "b"], before), 60)
        assert "fedchain-ticket-c" not in uids("secrets")
    link.cut()


@in_a_loop
async def test_no_ticket_is_made_for_a_hospital_that_only_the_cache_still_holds(namespace, kubeconfig, monkeypatch):
    monkeypatch.setattr(
        kubernetes.config, "load_incluster_config", partial(kubernetes.config.load_kube_config, str(kubeconfig))
    )
    stale = [validate(namespace.create(samples.hospital(name))) for name in ("kept", "deleted", "replaced")]
    namespace.run("delete", "hospital/deleted", "hospital/replaced")
    namespace.create(samples.hospital("replaced"))
    writer = Writer(Cluster(), Cache([]), namespace.namespace)
    for each in stale:
        snapshot = Snapshot(namespace.namespace, SETTINGS, NOW, Resources(), {})
        await writer.carry_out(Plan({}, [children.secret(each.name, each, {})]), snapshot)
    assert [each["metadata"]["name"] for each in namespace.items("secrets")] == ["kept"]


def test_evaluation_data_is_never_uploaded_to_a_claim_of_a_hospital_or_of_fedchain(namespace, tmp_path):
    samples.write_tables(tmp_path)
    namespace.create(samples.hospital("applied", claimName="archive"))
    for claim, words in {"archive": "hospital applied", "data-a": "hospital a", "fedchain-state-z": "own keys"}.items():
        task = samples.task(evaluation={"test": samples.table("test.csv") | {"claimName": claim}})
        manifests = load([samples.write_manifest(tmp_path, [samples.hospital("a"), task])])
        with pytest.raises(FedChainError, match=f"study: the claim {claim} .*{words}"):
            fill_claims(namespace, manifests, (), False, "unused")
    assert not namespace.items("persistentvolumeclaims,pods")


def test_the_file_that_an_invitation_goes_to_is_closed_before_anything_is_asked_for(namespace, tmp_path):
    (file := tmp_path / "invitation.sh").touch()
    file.chmod(0o666)
    plugin = Path(sys.executable).with_name("kubectl-fedchain")
    with file.open("w") as output:
        command = [plugin, "invite", "absent", "-n", namespace.namespace, "--kubeconfig", namespace.kubeconfig]
        said = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True).stderr
    assert "there is no HospitalClient absent" in said
    assert file.stat().st_mode & 0o777 == 0o600
