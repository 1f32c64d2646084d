"""`fedchain privacy`, as a user calls it."""

import json
import shutil

import pytest

from tests import samples
from tests.samples import fedchain
from tests.visit import budget


def listed(folder, *arguments):
    return json.loads(fedchain("privacy", *arguments, "-o", "json", cwd=folder).stdout)


def run(folder, out):
    return fedchain("run", "fedchain.yaml", "--out", out, "--state", "state", cwd=folder)


@pytest.mark.slow
def test_plan_run_budget_and_a_lost_volume(folder):
    samples.write_manifest(folder, samples.consortium(budget(1.3)))
    planned = listed(folder, "plan", "fedchain.yaml", "--state", "state")
    assert not (folder / "state").exists()
    assert run(folder, "one").returncode == 0
    hospitals = json.loads((folder / "one/result.json").read_text())["hospitals"]
    shown = listed(folder, "budget", "--state", "state")
    for plan, balance in zip(planned, shown, strict=True):
        assert all(
            plan[field] == hospitals[plan["hospital"]][field] for field in ("noiseMultiplier", "steps", "epsilon")
        )
        assert (plan["leftBefore"], plan["leftAfter"], balance["reserved"]) == (1.3, balance["left"], 0)
        assert 1 < balance["spent"] < 1.15
    assert f"a task of up to ε = {shown[0]['left']} would fit" in run(folder, "two").stderr

    # Not even with the first run's ledger gone too.
    for name in ("state/hospitals/a", "one"):
        shutil.rmtree(folder / name)
    samples.write_manifest(folder, samples.consortium(budget(1.3), privacy={"epsilon": 0.3}))
    assert "a declined: the hospital's record of privacy spend is behind" in run(folder, "two").stderr
    assert (
        "Charged in full: study" in fedchain("privacy", "reconcile", "--hospital=a", "--state=state", cwd=folder).stdout
    )
    assert listed(folder, "budget", "fedchain.yaml", "--state", "state") == shown


@pytest.mark.slow
def test_too_few_patients_are_named_before_the_first_step(folder):
    samples.write_table(folder / "a.csv", rows=5)
    samples.write_manifest(folder, samples.consortium())
    said = run(folder, "one").stderr
    assert said.index("a: 5 patients are too few to learn anything at ε = 1: raise") < said.index("round ")


@pytest.mark.parametrize("command", ["sweep", "leakage"])
def test_experiments_never_touch_private_data(folder, command):
    samples.write_manifest(folder, samples.consortium(budget()))
    assert "only trial data" in fedchain("privacy", command, "fedchain.yaml", cwd=folder).stderr


@pytest.mark.slow
def test_a_sweep_shows_what_privacy_costs(folder):
    samples.write_manifest(folder, samples.consortium())
    rows = listed(folder, "sweep", "fedchain.yaml", "--epsilon=0.01", "--runs=8")
    accuracy = {(row["epsilon"], row["training"].split()[0]): row["accuracy"] for row in rows}
    assert len(accuracy) == 6
    assert accuracy[0.01, "federated"] < 0.85 < accuracy["none", "federated"]
    assert (folder / "sweep.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_an_example_is_rebuilt_without_privacy_and_not_with_it(folder):
    columns = [f"${number}_$" for number in range(12)]
    for seed, name in enumerate(["a", "b", "c", "validation", "test"]):
        samples.write_table(folder / f"{name}.csv", seed=seed, columns=columns)
    samples.write_manifest(folder, samples.consortium())
    lines = fedchain("privacy", "leakage", "fedchain.yaml", "--plot=rebuilt.svg", cwd=folder).stdout.splitlines()
    without, with_privacy = (int(line.split()[-1].rstrip("%")) for line in lines[1:3])
    assert without < 5 < 40 < with_privacy
    assert "$0_$" in (folder / "rebuilt.svg").read_text()
