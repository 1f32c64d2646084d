"""Screening tells an honest update's randomness from harm."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.screening import MODES, Setting
from fedchain.aggregation import screening
from fedchain.aggregation.encoding import Encoding
from fedchain.api.task import TaskSpec
from fedchain.data.cache import Cache
from fedchain.data.examples import Examples
from fedchain.federation.coordinator.referee import Referee
from fedchain.federation.coordinator.search import Search
from fedchain.federation.hospital import closer
from fedchain.federation.messages import Screen
from fedchain.learning.beginning import begin
from fedchain.learning.network import Scorer
from fedchain.learning.null_effect import Baseline
from fedchain.learning.recipe import recipe_for
from fedchain.learning.update_noise import Spread, UpdateNoise
from fedchain_chaincode.records import Effect, Fall, Member, Outcome, Score, Submission
from tests import samples
from tests.federation import PLAIN


def run(setting, mode, seed=0, bad=None):
    return asyncio.run(setting.run(seed, mode, bad))


@pytest.mark.parametrize("mode", MODES)
def test_honest_hospitals_are_not_faulted_where_noise_outweighs_their_data(mode):
    found = run(Setting("cancer", 0.1, 4), mode)
    assert (found.rounds, found.discarded, found.rejected, found.left_out) == (40, 0, 0, {})
    assert found.searches <= 4


@pytest.mark.parametrize(
    ("step", "may_overshoot", "is_harmful"), [(-3, True, False), (-3, False, True), (3, True, True)]
)
def test_a_step_that_is_downhill_but_too_long_is_excused_under_training_of_one_s_own(step, may_overshoot, is_harmful):
    """The model leans on a column that tells nothing, and the step changes how much."""
    rows = np.random.default_rng(0).normal(size=(2000, 2))
    examples = Examples.of(rows, np.where(rows[:, 0] > 0, "ill", "well").tolist())
    card = begin(
        TaskSpec(**samples.task()["spec"]), examples.schema, {"validation": examples}, None, Cache()
    ).checkpoint.card
    weights, move = np.array([[2, 1, 0, 0, 0, 0], [0, step, 0, 0, 0, 0]], np.float32)
    baseline = Baseline(Scorer(card, examples), weights)
    spread = Spread(privacy=0, batches=0, clip_norm=None, is_sparse=False, may_overshoot=may_overshoot)
    assert screening.is_harmful(baseline.calibrated(baseline.effect(move), move, spread, 0)) == is_harmful


def test_harm_of_about_the_size_of_the_noise_is_found_over_several_rounds():
    found = run(Setting("made-up", 1, 5, 250, 2000, spec={"rounds": 30}), "unencrypted", bad={"h0": "flipped labels"})
    assert list(found.left_out) == ["h0"]


def test_harm_of_about_the_size_of_the_noise_does_not_spoil_an_encrypted_model():
    setting = Setting("made-up", 1, 5, 250, 2000, spec={"rounds": 30})
    runs = [run(setting, "encrypted", seed, {"h0": "flipped and scaled"}) for seed in range(5)]
    accuracies = [float(each.test.accuracy()) for each in runs]
    assert np.mean(accuracies) > 0.88
    assert min(accuracies) > 0.8
    assert {name for each in runs for name in each.left_out} <= {"h0"}


@pytest.mark.slow
def test_a_hospital_that_cancels_the_others_is_found_in_some_tasks_and_nobody_else_in_any():
    """It is found in about one task of five, which takes this many to show."""
    setting = Setting("made-up", 1, 5, 250, 2000, spec={"rounds": 30})
    runs = [run(setting, "encrypted", seed, {"h0": "flipped and scaled"}) for seed in range(20)]
    assert {name for each in runs for name in each.left_out} == {"h0"}


@pytest.mark.parametrize(
    ("gain", "standard_error", "is_stalled"), [(0, 300, True), (100_000, 300, False), (0, 1500, False)]
)
def test_harm_within_the_noise_is_a_stall_only_before_any_gain_and_far_from_the_optimum(
    gain, standard_error, is_stalled
):
    fall = Fall(mean=-5000, standard_error=standard_error, noise=3000)
    progress = screening.Progress().after(Effect(plain=Fall(mean=gain))).after(Effect(plain=fall, loss=fall))
    assert progress.is_stalled == is_stalled


@pytest.mark.parametrize(
    ("epsilon", "spec", "is_excused"),
    [
        (1, {}, False),
        (0.1, {}, True),
        (None, {}, True),
        (1, {"training": {"learningRate": 0.03}}, True),
        (1, {"training": {"clipNorm": 4}}, True),
        (1, {"model": {"name": "linear", "startFrom": "earlier"}}, True),
    ],
)
def test_a_stalled_task_is_excused_its_noise_unless_its_terms_say_that_it_should_learn(
    measured, monkeypatch, epsilon, spec, is_excused
):
    monkeypatch.setattr(screening.Progress, "after", lambda *_: screening.Progress(is_stalled=True))
    run(Setting("made-up", epsilon, 5, 250, 100, spec=spec | {"rounds": 2}), "encrypted")
    assert len(measured) == 1 + is_excused


@pytest.fixture
def measured(monkeypatch):
    """Has every move calibrated, and collects each with its spread."""
    moves = []
    monkeypatch.setattr(screening, "may_count_as_harm", lambda *_: True)
    monkeypatch.setattr(closer, "looks_harmful", lambda _: True)
    monkeypatch.setattr(Baseline, "calibrated", lambda *each: moves.append(each) or Effect())
    return moves


@pytest.mark.parametrize(
    ("mode", "spec"),
    [
        ("encrypted", {}),
        ("encrypted", {"training": {"learningRate": 0.001}}),
        ("unencrypted", {"compression": {"keep": 0.25}}),
        ("unencrypted", {"strategy": {"name": "SCAFFOLD"}}),
        ("unencrypted", {"strategy": {"name": "FedNova"}, "training": {"localEpochs": 2}}),
    ],
)
def test_the_terms_give_the_privacy_noise_that_updates_have(measured, mode, spec):
    run(Setting("cancer", 0.1, 3, model="mlp", spec=spec | {"rounds": 8}), mode)
    ratios = [move[move != 0].std() / spread.privacy for _, _, move, spread, _ in measured[len(measured) // 2 :]]
    assert 0.8 < np.mean(ratios) < 1.2


def test_the_draws_vary_as_much_as_batches_make_updates_vary(measured, monkeypatch):
    spec = {"rounds": 1, "training": {"batchSize": 8, "learningRate": 0.01}}
    run(Setting("made-up", None, 40, 200, 2000, spec=spec), "unencrypted")
    monkeypatch.undo()
    baseline, effect, move, spread, seed = measured[0]
    noise = baseline.calibrated(effect, move, spread, seed).loss.noise
    assert 0.6 < np.std([each[1].loss.mean for each in measured]) / noise < 1.5


@pytest.mark.parametrize("training", [{}, {"learningRate": 1}])
def test_no_stated_size_excuses_more_noise_than_the_terms_allow(training):
    spec = TaskSpec(**samples.task(training=training)["spec"])
    recipe = recipe_for(spec)
    reach = recipe.reach(1, True, 1000, recipe.local_steps)
    encoding = Encoding(task="t", round=1, scheme="None", key=None, size=1000, hospitals=3, largest=500, reach=reach)
    noise = UpdateNoise(
        privacy=spec.privacy, recipe=recipe, strategy=spec.strategy, turns=40, schedule=1, may_overshoot=False
    )
    spread = noise.spread(Member.model_construct(examples=500, patients=1), encoding, recipe.pace(1, 40, 1))
    most = recipe.max_noise * recipe.local_steps**0.5 if recipe.max_noise else reach.norm / 1000**0.5
    assert spread.privacy == pytest.approx(most)


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("lie", [{"noise": 10**9}, {"standard_error": 10**9}, {"mean": 0}])
def test_one_juror_of_three_cannot_excuse_a_total(place, lie):
    fall = Fall(mean=-90_000, standard_error=100, noise=1000)
    falls = [fall.model_copy(update=lie) if each == place else fall for each in range(3)]
    assert screening.is_harmful(screening.median_effect([Effect(plain=each, loss=each) for each in falls]))


def test_garbage_that_comes_and_goes_convicts_only_its_cause():
    names, found = list("abcde"), []
    for seed in range(100):
        search, random, cause = Search(3, checks=True), np.random.default_rng(seed), None
        for _ in range(40):
            members = sorted(set(names) - search.absent(names))
            is_garbage = "c" in members and random.random() < 0.5
            if cause := search.observe(members, screening.GARBAGE if is_garbage else Effect(plain=Fall(mean=9)), None):
                break
        found.append(cause)
    assert set(found) <= {"c", None}
    assert found.count("c") > 80


def test_one_total_of_garbage_does_not_hide_later_harm():
    search, names, found = Search(3, checks=True), list("abcde"), []
    search.observe(names, screening.GARBAGE, None)
    for _ in range(14):
        members = sorted(set(names) - search.absent(names))
        found.append(search.observe(members, Effect(plain=Fall(mean=-50_000 if "c" in members else 2000)), None))
    assert next(filter(None, found)) == "c"


def barred_in(effects):
    """The round in which a lone hospital whose updates have these effects is left out."""
    referee = Referee(TaskSpec(**samples.task(encryption=PLAIN)["spec"]), 1)
    current = SimpleNamespace(hospitals={"a": "north"}, number=1, checkpoint="", total=None, weight_of=len)
    for number, effect in enumerate(effects, 1):
        terms = effect, 1, referee.is_suspect("a")
        rejected = {"a": fault} if (fault := screening.effect_fault(*terms)) else {}
        conduct = {"a": screening.conduct_in(*terms)}
        submission = Submission.model_construct(receipts=[], conduct=conduct, rejected=rejected, doubted=[*rejected])
        if referee.judge(current, None, [submission], {"a": "a"}):
            return number
    return None


def noisy(mean, noise):
    fall = Fall(mean=round(mean), noise=noise)
    return Effect(plain=fall, calibrated=fall)


def test_updates_that_are_all_noise_bar_nobody():
    tasks = np.random.default_rng(0).normal(0, 50_000, (400, 12))
    assert not any(barred_in(noisy(each, 50_000) for each in falls) for falls in tasks)


def test_steady_harm_bars_a_hospital_whose_later_updates_are_too_small_to_reject():
    assert barred_in([noisy(-30_000, 1000)] * 3 + [noisy(-100, None)] * 9) == 7


def test_an_update_is_not_long_just_because_the_others_have_nothing_left_to_learn():
    referee, names = Referee(TaskSpec(**samples.task(encryption=PLAIN)["spec"]), 3), list("abc")
    current = SimpleNamespace(hospitals=dict.fromkeys(names), number=1, checkpoint="", total=None, weight_of=len)
    for length in (1000, 10):
        submission = Submission.model_construct(receipts=[], lengths=dict.fromkeys(names, length))
        referee.judge(current, None, [submission], {name: name for name in names})
    assert not referee.lengths(0.5).fault(1000, 1 / 3)
    assert referee.lengths(0.5).fault(3000, 1 / 3)


def test_nobody_sits_out_where_the_validation_set_is_too_small_to_judge():
    referee, names = Referee(TaskSpec(**samples.task()["spec"]), 3), list("abcdef")
    total, outcome = (
        SimpleNamespace(members=names),
        Outcome.model_construct(validation=Score(confusion=[[9]]), verdict=""),
    )
    for number in range(1, 10):
        assert referee.pick(names, number) == names
        current = SimpleNamespace(
            hospitals=dict.fromkeys(names), number=number, checkpoint="", total=total, weight_of=len
        )
        receipts = [SimpleNamespace(receipt=SimpleNamespace(hospital=name, round=number)) for name in names]
        referee.judge(
            current, outcome, [Submission.model_construct(receipts=receipts)], dict(zip(names, names, strict=True))
        )


def test_what_was_stored_without_noise_keeps_its_bytes():
    signed = b'{"mean":-5,"standardError":2}'
    assert Fall.model_validate_json(signed).canonical() == signed
    assert Screen.model_validate_json('{"noise":null,"lengths":null}').total_spread is None
