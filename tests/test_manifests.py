import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedchain.api import kubectl_yaml
from fedchain.api.generate import generated_files
from fedchain.api.manifests import MAX_BYTES, load
from fedchain.api.selector import Selector
from fedchain.errors import FedChainError
from tests import samples
from tests.manifest_cases import REFUSED, TAKEN


def load_text(folder, text):
    (folder / "m.yaml").write_text(text)
    return load([folder / "m.yaml"])


@pytest.mark.parametrize("text", TAKEN)
def test_a_good_manifest_loads(tmp_path, text):
    assert len(load_text(tmp_path, text).files) == 1


@pytest.mark.parametrize(("text", "words"), REFUSED)
def test_a_bad_manifest_is_refused_with_its_cause(tmp_path, text, words):
    with pytest.raises(FedChainError) as refusal:
        load_text(tmp_path, text)
    assert words in str(refusal.value)
    assert "m.yaml" in str(refusal.value)


def test_generated_files_match_the_models():
    for path, content in generated_files().items():
        assert (samples.ROOT / path).read_text(encoding="utf-8") == content, f"run make generate: {path} has drifted"


def test_privacy_is_on_by_default(tmp_path):
    spec = load([samples.write_manifest(tmp_path, [samples.task()])]).trainingtasks["study"].spec
    assert spec.privacy.plain() == {
        "enabled": True,
        "epsilon": 1,
        "delta": 1e-5,
        "unit": "Patient",
        "evenWithFewPatients": False,
    }


def test_paths_are_relative_to_their_own_manifest(tmp_path):
    (tmp_path / "sub").mkdir()
    manifests = load([samples.write_manifest(tmp_path / "sub", [samples.hospital("a")]).parent])
    hospital = manifests.hospitalclients["a"]
    assert manifests.locate(hospital, hospital.spec.datasets[0]) == tmp_path.resolve() / "sub/a.csv"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TAKEN[0] + "---\n" + TAKEN[0], "given twice"),
        ("a: 1\na: 2", "a is given twice"),
        ("a: [", "not valid YAML"),
        ("- 1", "not a Kubernetes resource"),
        ("apiVersion: v1\nkind: Pod", "apiVersion must be"),
        ("[" * 5000, "nested too deeply"),
        ("a: &a [*a]", "more than"),
        ("#" * (MAX_BYTES + 1), "at most 8 MiB"),
    ],
    ids=range(8),
)
def test_a_file_that_is_no_manifest(tmp_path, text, words):
    with pytest.raises(FedChainError, match=words):
        load_text(tmp_path, text)


@given(st.sampled_from(["N", "y", "No", "1e-5", "1", "null", "2020-01-01", "a: b", "${x}", "#"]) | st.text(min_size=1))
def test_text_written_to_a_manifest_stays_text(text):
    assert kubectl_yaml.load_all(kubectl_yaml.dump_all([{"value": text}]).encode()) == [{"value": text}]


@pytest.mark.parametrize(
    ("operator", "values", "expected"),
    [
        ("In", ["a"], [True, False, False]),
        ("NotIn", ["a"], [False, True, True]),
        ("Exists", None, [True, True, False]),
        ("DoesNotExist", None, [False, False, True]),
    ],
)
def test_selector_operators(operator, values, expected):
    selector = Selector(matchExpressions=[{"key": "tier", "operator": operator, "values": values}])
    assert [selector.matches(labels) for labels in ({"tier": "a"}, {"tier": "b"}, {})] == expected
