"""A record's rhythm and usual beat as context: what it tells, and where privacy allows it."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedchain.aggregation.checkpoint import Card, Checkpoint
from fedchain.api.hospital import Dataset
from fedchain.api.source import Source
from fedchain.api.task import TaskSpec
from fedchain.audit import bundle
from fedchain.data import beat_context, beats, formats
from fedchain.data.signals import Trace
from fedchain.errors import FedChainError
from fedchain.federation.hospital.acceptance import accept, read_for
from fedchain.federation.hospital.holdout import HoldOut
from fedchain.federation.hospital.participant import Participant
from fedchain.federation.hospital.reconciling import open_checked
from fedchain.federation.hospital.state import TaskState
from fedchain.federation.hospital.volume import signing_key
from fedchain.federation.messages import Offer
from fedchain.learning import exporting
from fedchain.learning.models import initial_checkpoint
from fedchain.learning.network import Network
from tests import samples
from tests.federation import PLAIN, ZONES, in_a_loop, running

OFF, PER_BEAT, PER_PATIENT = {"enabled": False}, {"unit": "Example"}, {"unit": "Patient"}
RECORDS = {"format": "WFDB", "path": "records", "label": None}
EARLY, IRREGULARITY, COMPLEX_CHANGE = (beats.CONTEXT.start + each for each in (0, 4, 5))


def rows_of(signal, times):
    trace = Trace(signal, 250)
    centres = trace.centred(np.rint(times * 250).astype(int))
    return beats.described(trace.windows(centres), centres / 250)[0]


def in_context(gaps, is_inverted=False):
    times, is_inverted = np.cumsum(gaps), np.broadcast_to(is_inverted, len(gaps))
    usual, inverted = (samples.ecg(times[each], 250, times[-1] + 1) for each in (~is_inverted, is_inverted))
    return beat_context.added(rows_of(usual - inverted, times))


def offer_for(privacy, model="ecg"):
    spec = samples.task(model={"name": model}, privacy=privacy, evaluation=None)["spec"]
    return Offer.of("uid", "study", TaskSpec(**spec), 3, None)


@pytest.mark.parametrize("sinus", [0.7, 1.2])
def test_a_beat_is_early_and_unusual_for_its_own_patient_even_where_most_beats_are(sinus):
    is_ectopic = np.arange(21) % 3 != 1
    rows = in_context(np.where(is_ectopic, 0.7 * sinus, sinus), is_ectopic)[1:]
    np.testing.assert_allclose(rows[:, EARLY], np.log(0.7) * is_ectopic[1:], atol=0.02)
    assert (rows[:, COMPLEX_CHANGE] > 0.5).tolist() == is_ectopic[1:].tolist()


def test_bigeminy_is_not_irregular_and_fibrillation_is():
    steady, bigeminy, fibrillation = (
        np.median(in_context(gaps)[:, IRREGULARITY])
        for gaps in ([0.8] * 20, [0.55, 1.0] * 10, np.random.default_rng(0).uniform(0.5, 1.1, 20))
    )
    assert bigeminy == pytest.approx(steady, abs=0.2)
    assert fibrillation > steady + 1


@given(st.integers(0, 30), st.integers(0, 1000))
@settings(max_examples=25)
def test_any_record_has_a_finite_context(count, seed):
    random = np.random.default_rng(seed)
    windows = random.normal(size=(count, len(beats.SECONDS))) * random.choice([0, 1, 50], (count, 1))
    rows = beat_context.added(beats.described(windows, np.cumsum(random.choice([0, 0.8, 60], count)))[0])
    assert rows.shape == (count, beats.CONTEXT.stop)
    assert np.isfinite(rows).all()


def test_context_uses_no_label(tmp_path):
    samples.write_record(tmp_path / "one", "r", "NNVNNVNN")
    samples.write_record(tmp_path / "other", "r", "AFV?QVJ/")
    one, other = (
        formats.read(tmp_path / each, Source(format="WFDB", path="x"), formats.Needs(beat_form="InContext")).inputs
        for each in ("one", "other")
    )
    np.testing.assert_array_equal(np.delete(one, 3, 0), other)


@given(st.integers(0, 1000))
@settings(max_examples=10)
def test_without_context_one_beat_s_signal_reaches_only_its_own_example_and_its_neighbours(seed):
    random = np.random.default_rng(seed)
    times = np.cumsum(random.uniform(0.7, 1.0, 9))
    signal, place = samples.ecg(times, 250, 10), round(times[4] * 250)
    usual = rows_of(signal, times - 0.04)
    signal[place - 25 : place + 25] = random.normal(0, 5, 50)
    assert np.flatnonzero(np.abs(rows_of(signal, times - 0.04) - usual).max(1) > 1e-4).tolist() == [3, 4, 5]


@pytest.mark.parametrize(
    ("privacy", "model", "form"),
    [
        (OFF | PER_BEAT, "ecg", "InContext"),
        (PER_PATIENT, "ecg", "InContext"),
        (PER_BEAT, "ecg", "Centred"),
        (OFF, "cnn", "Centred"),
    ],
)
def test_a_task_has_context_only_per_patient_or_without_privacy(privacy, model, form):
    assert offer_for(privacy, model).beat_form == form


def test_under_privacy_per_beat_no_offer_and_no_card_brings_context_in(tmp_path):
    records, offer = samples.write_records(tmp_path / "records", 4, 10), offer_for(PER_BEAT)
    dataset = Dataset(**samples.hospital("a", **RECORDS)["spec"]["datasets"][0])
    with pytest.raises(FedChainError, match="privacy per example does not cover"):
        read_for(offer.model_copy(update={"beat_form": "InContext"}), dataset, records, discreet=True)

    examples, offer = read_for(offer, dataset, records, discreet=True), offer.model_copy(update={"turns": 1})
    assert examples.inputs.shape == (40, beats.WIDTH)
    signing_key(tmp_path / "state")
    with closing(open_checked(tmp_path / "state", [])) as book:
        state, hold_out = TaskState(book, "uid"), HoldOut.of(offer.spec, dataset, examples, tmp_path / "state")
        account = accept(offer, dataset, [], examples, hold_out.split, 0, state)
        card = Card(model=offer.spec.model, data=examples.schema.with_beat_form("InContext"))
        with pytest.raises(FedChainError, match="not WFDB of beats in their records' context"):
            Participant("a", offer, examples, hold_out, account, state).score(initial_checkpoint(card, 0), {})


@in_a_loop
async def test_a_model_with_context_trains_predicts_and_is_inherited_only_where_context_is_allowed(folder, command):
    samples.write_records(folder / "records", 2, 30)
    marks = samples.write_record(folder / "new", "r", symbols := "NNVNNNVNNNNV")
    evaluation = {"validation": {"format": "WFDB", "path": "new"}}
    common = {"encryption": PLAIN, "rounds": 1, "evaluation": evaluation}
    async with running(folder, dataset=RECORDS, model={"name": "ecg"}, privacy=OFF, **common) as federation:
        result, model = await federation.finished()
        bundle.save(folder / "out", await federation.files())
        inherited = {"name": "ecg", "startFrom": federation.uid}
        await federation.follow_with(ZONES, start=False, model=inherited, privacy=PER_BEAT, **common)
        assert "privacy.unit must be Patient" in (await federation.until(lambda progress: progress.stuck)).message
    assert Checkpoint.from_export(model, "").card.data.beat_form == "InContext"
    assert result.rounds[0].validation.accuracy == 1
    expected = [[str(sample), symbol] for sample, symbol in zip(marks, symbols, strict=True)]
    for _ in ("marked", "unmarked"):
        lines = command("predict", folder / "out", folder / "new")[1].splitlines()[1:]
        assert [line.split(",")[1:3] for line in lines] == expected
        (folder / "new/r.atr").unlink(missing_ok=True)


@pytest.mark.slow
def test_a_model_with_context_is_exported(tmp_path):
    needs = formats.Needs(beat_form="InContext")
    examples = formats.read(samples.write_records(tmp_path, 1, 20), Source(format="WFDB", path="x"), needs)
    network = Network(card := initial_checkpoint(Card(model={"name": "ecg"}, data=examples.schema), 0).card)
    network.load(np.random.default_rng(0).normal(0, 0.2, card.size).astype(np.float32))
    assert exporting.exported(network, card, np.r_[examples.inputs, exporting.made_up(card)])[1] < 1e-4
