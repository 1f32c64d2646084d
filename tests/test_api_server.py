"""The CRDs on a real API server, against the same cases as `fedchain run`."""

import json
import shutil
import subprocess

import pytest

from fedchain.api import kubectl_yaml
from fedchain.api.validation import validate
from tests import samples
from tests.cluster import MissingPrograms, control_plane, search_path
from tests.manifest_cases import REFUSED, TAKEN

pytestmark = pytest.mark.xdist_group("api-server")


@pytest.fixture(scope="module")
def kubectl():
    def run(*arguments, text=None):
        command = [
            shutil.which("kubectl", path=search_path()),
            f"--kubeconfig={kubeconfig}",
            f"--cache-dir={kubeconfig.parent}/cache",
            *arguments,
        ]
        return subprocess.run(command, input=text, capture_output=True, text=True)

    try:
        with control_plane() as kubeconfig:
            applied = run("apply", "--server-side", "-f", samples.ROOT / "crds")
            assert applied.returncode == 0, applied.stderr
            assert run("wait", "crds", "--all", "--for=condition=Established").returncode == 0
            yield run
    except MissingPrograms as error:
        pytest.skip(str(error))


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
