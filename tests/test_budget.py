"""A hospital's lifetime budget, whatever the hub asks and whatever happens to its state."""

import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
import time
from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedchain.api.privacy import Limit
from fedchain.audit.spending import Recorded
from fedchain.errors import FedChainError, Withdrawal
from fedchain.federation.hospital import reconciling
from fedchain.federation.hospital.book import Book
from fedchain.federation.hospital.budget import Spending, pools
from fedchain.federation.hospital.volume import FILE
from fedchain.learning.accounting import Mechanism, calibrate
from fedchain.learning.meter import Meter
from tests.accountant import independent_epsilon
from tests.visit import Visit, budget, dataset, first_round, whole_task

PER_EXAMPLE = {"oneRecordPerPatient": False, "patient": "pulse"}


def balances(folder, *datasets):
    with closing(Book(folder / "state")) as book:
        return book.balances([dataset(each) for each in datasets])


def balance(folder, terms=None):
    found = balances(folder, terms or budget())[0]
    return found.spent, found.reserved, found.left


@pytest.mark.parametrize(
    ("terms", "privacy", "words"),
    [
        (budget(), {"enabled": False}, "privacy turned off"),
        (budget(oneRecordPerPatient=False), {}, "names no patients"),
        (budget(oneRecordPerPatient=False), {"unit": "Example"}, "weaker"),
        (budget(epsilon=0.9), {}, "has ε = 0.9 left of 0.9: a task of up to ε = 0.9 would fit"),
        (budget(1.5, "Example", **PER_EXAMPLE), {}, r"up to ε = 0\.69\d would fit"),
        (budget(), {"epsilon": 0.03}, "200 patients are too few to learn anything at ε = 0.03: raise privacy.epsilon"),
    ],
)
def test_a_task_that_the_budget_does_not_allow_is_declined_unspent(tmp_path, terms, privacy, words):
    with pytest.raises(FedChainError, match=words):
        Visit(tmp_path, terms=terms, privacy=privacy)
    assert balance(tmp_path, terms)[:2] == (0, 0)


def test_few_patients_can_be_insisted_on(tmp_path):
    assert first_round(tmp_path, terms=budget(), privacy={"epsilon": 0.03, "evenWithFewPatients": True})


@pytest.mark.parametrize("evaluation", [{}, {"evaluation": None}], ids=["evaluation", "held out"])
@pytest.mark.parametrize(
    "terms", [budget(1), budget(3), budget(3, "Example", **PER_EXAMPLE)], ids=["1", "3", "per example"]
)
def test_what_is_said_to_fit_does_and_nothing_more(tmp_path, terms, evaluation):
    whole_task(tmp_path, "one", terms, privacy={"epsilon": 0.4}, **evaluation)
    with pytest.raises(FedChainError, match="would fit") as refusal:
        Visit(tmp_path, "two", terms, privacy={"epsilon": 3})
    fitting = float(str(refusal.value).split()[-3])
    with pytest.raises(FedChainError, match="would fit"):
        Visit(tmp_path, "two", terms, privacy={"epsilon": fitting + 0.002})
    whole_task(tmp_path, "two", terms, privacy={"epsilon": fitting}, **evaluation)
    spent, _, left = balance(tmp_path, terms)
    assert 0.99 * terms["budget"]["epsilon"] < spent <= terms["budget"]["epsilon"]
    assert left < 0.15


def test_only_the_steps_taken_are_charged_and_the_rest_is_released(tmp_path):
    with closing(Visit(tmp_path, terms=budget(), rounds=16)) as visit:
        assert balance(tmp_path) == (0, pytest.approx(1.08, abs=0.02), pytest.approx(2.72, abs=0.02))
        for number in range(1, 5):
            visit.train(number)
    # A Pod that restarts must not lose its room to another task.
    spent, reserved, _ = balance(tmp_path)
    assert (spent, spent + reserved) == (pytest.approx(0.51, abs=0.02), pytest.approx(1.08, abs=0.02))
    reconciling.open_checked(tmp_path / "state", [Recorded(uid="one", name="study", ended=True)]).close()
    assert balance(tmp_path) == (spent, 0, pytest.approx(2.93, abs=0.02))


@pytest.mark.parametrize("claim", ["ended", "mislaid"])
def test_the_hub_cannot_free_the_room_of_a_task_that_can_still_train(tmp_path, claim):
    with closing(Visit(tmp_path, "one", budget(1))) as visit, pytest.raises(FedChainError, match="reserved by"):
        visit.train(1)
        Visit(tmp_path, "two", budget(1), recorded=[Recorded(uid="one", name="study", **{claim: True})])


@pytest.mark.parametrize("field", ["clipNorm", "clipRoom", "batchSize", "localSteps"])
def test_a_recipe_that_would_void_the_guarantee_is_no_offer(tmp_path, field):
    with closing(Visit(tmp_path)) as visit:
        offer = visit.offer.plain()
    offer["recipe"][field] = 1e-25 if field.startswith("clip") else 0
    with pytest.raises(ValueError, match=field):
        type(visit.offer).model_validate(offer)


def test_the_steps_of_training_that_diverges_are_charged(tmp_path):
    with closing(Visit(tmp_path, terms=budget(), training={"learningRate": 1000, "clipNorm": 100})) as visit:
        with pytest.raises(FedChainError, match="diverged"):
            visit.train(1)
        assert balance(tmp_path)[0] > 0.3


def test_the_final_score_is_charged_even_if_the_task_hardly_trained(tmp_path):
    with closing(Visit(tmp_path, terms=budget(), rounds=100, evaluation=None)) as visit:
        visit.train(1)
        assert balance(tmp_path)[0] < 0.2
        visit.participant.score(visit.checkpoint, {})
        assert balance(tmp_path)[0] > 1


def test_the_costlier_of_steps_and_score_is_found_for_the_adjacency_that_is_charged():
    (pool,) = pools([dataset(budget(3, "Example", **PER_EXAMPLE))])
    random, orders = np.random.default_rng(0), set()
    for _ in range(60):
        steps = Mechanism(random.uniform(2, 6), random.uniform(0.02, 0.3))
        # A score that costs about what the steps do when a patient is added, so that the two adjacencies can disagree.
        score = (pool.meter.cost(Mechanism(1, 1), 1, False) / pool.meter.cost(steps, 50, False)) ** 0.5
        score = Mechanism(score * random.uniform(0.97, 1.01), 1)
        plan = {"sample_rate": steps.sample_rate, "planned_steps": 50, "score_noise": score.noise_multiplier}
        spending = Spending(name="one", unit="Patient", noise=steps.noise_multiplier, **plan)
        added, replaced = ([pool.meter.cost(steps, 50, each), pool.meter.cost(score, 1, each)] for each in (0, 1))
        orders.add(np.argmax(added) == np.argmax(replaced))
        assert pool.used([spending], True) == pytest.approx(max(replaced))
    assert False in orders


def test_spend_adds_up_whatever_the_dataset_is_called_or_holds(tmp_path):
    whole_task(tmp_path, "one", budget(1.2))
    (tmp_path / "a.csv").unlink()
    with pytest.raises(FedChainError, match="left"):
        Visit(tmp_path, "two", budget(1.2, name="renamed"), rows=900)


def test_the_strictest_of_a_hospitals_budgets_binds(tmp_path):
    with pytest.raises(FedChainError, match=r"the budget of other has ε = 0\.5 "):
        Visit(tmp_path, terms=budget(10), others=[budget(0.5, name="other")])


def test_cohorts_spend_apart_and_renaming_one_resets_nothing(tmp_path):
    adults, children = budget(1.2, cohort="adults"), budget(1.2, name="other", cohort="children")
    whole_task(tmp_path, "one", adults, others=[children])
    whole_task(tmp_path, "two", children, others=[adults])
    everyone = budget(1.7, name="everyone")
    assert [round(each.spent, 1) for each in balances(tmp_path, adults, children, everyone)] == [1.1] * 3
    for terms in (adults | {"cohort": "grown-ups"}, everyone):
        with pytest.raises(FedChainError, match="left"):
            Visit(tmp_path, "three", terms, others=[children])


def test_weaker_tasks_draw_on_allowances_of_their_own(tmp_path):
    terms = budget(1, allowances={"perExample": {"epsilon": 1.2, "delta": 1e-5}, "withoutPrivacy": True}, **PER_EXAMPLE)
    whole_task(tmp_path, "one", terms, privacy={"unit": "Example"})
    whole_task(tmp_path, "two", terms, privacy={"enabled": False})
    assert [round(each.spent, 1) for each in balances(tmp_path, terms)] == [0, 1.1]
    with pytest.raises(FedChainError, match="the allowance per example"):
        Visit(tmp_path, "three", terms, privacy={"unit": "Example"})
    with pytest.raises(FedChainError, match="the dataset other, which may hold the same patients"):
        Visit(tmp_path, "three", terms, others=[budget(name="other")], privacy={"enabled": False})
    assert first_round(tmp_path, "three", terms)


def test_spend_per_example_leaves_nothing_per_patient(tmp_path):
    first_round(tmp_path, "one", budget(unit="Example", oneRecordPerPatient=False), privacy={"unit": "Example"})
    with pytest.raises(FedChainError, match="no budget per patient"):
        Visit(tmp_path, "two", budget(**PER_EXAMPLE))


def test_a_reservation_lasts_as_long_as_its_process_unless_it_trains(tmp_path):
    with closing(Visit(tmp_path, "one", budget(1.2))), pytest.raises(FedChainError, match="reserved by study"):
        Visit(tmp_path, "two", budget(1.2))
    first_round(tmp_path, "two", budget(1.2))
    with pytest.raises(FedChainError, match="left"):
        Visit(tmp_path, "one", budget(1.2))


def test_a_budget_that_is_lowered_stops_a_task_that_has_begun(tmp_path):
    first_round(tmp_path, terms=budget())
    with pytest.raises(FedChainError, match="left"):
        Visit(tmp_path, terms=budget(0.5))


@settings(max_examples=8)
@given(
    st.sampled_from([0.5, 3]),
    st.lists(st.tuples(st.floats(0.1, 1), st.sampled_from([0.01, 0.1, 1]), st.floats(0.1, 1)), min_size=8, max_size=8),
)
@pytest.mark.slow
def test_whatever_the_meter_admits_is_within_the_budget_by_another_accountant(epsilon, tasks):
    meter, runs = Meter(Limit(epsilon=epsilon, delta=1e-5)), []
    left = meter.room
    for share, rate, done in tasks:
        if (price := meter.price(share * epsilon, 1e-5, False)) <= left:
            mechanism = meter.within(calibrate(share * epsilon, 1e-5, rate, 50), 50, False, min(left, 1.25 * price))
            runs.append((mechanism.noise_multiplier, rate, int(50 * done)))
            left -= meter.cost(mechanism, int(50 * done), False)
    assert left >= 0
    assert independent_epsilon(runs, 1e-5) <= epsilon


def test_a_task_per_patient_costs_four_times_the_room_of_a_budget_per_example():
    meter, mechanism = Meter(Limit(epsilon=3, delta=1e-5)), Mechanism(10, 1.0)
    assert (
        meter.cost(Mechanism(5, 1.0), 1, False)
        <= meter.cost(mechanism, 1, True)
        < 4.2 * meter.cost(mechanism, 1, False)
    )


def _train_until_killed(folder, uid, pipe):
    with suppress(FedChainError):
        visit = Visit(folder, uid, budget(1.6), rounds=2000)
        for number in range((visit.account.newest.number if visit.account.newest else 0) + 1, 2001):
            pipe.send(visit.train(number)[0].steps)
    pipe.send(0)


@pytest.mark.slow
def test_spend_survives_kill_9_and_tasks_at_once(tmp_path):
    Visit(tmp_path, "first", budget()).close()
    context, chance, released = multiprocessing.get_context("forkserver"), random.Random(0), dict.fromkeys("abc", 0)
    context.set_forkserver_preload([__name__])
    for _ in range(6):
        pipes = {uid: context.Pipe(duplex=False) for uid in released}
        children = [context.Process(target=_train_until_killed, args=(tmp_path, uid, pipes[uid][1])) for uid in pipes]
        for child in children:
            child.start()
        assert all(ours.poll(120) for ours, _ in pipes.values())
        for child in children:
            time.sleep(chance.uniform(0, 0.02))
            with suppress(ProcessLookupError):
                os.kill(child.pid, signal.SIGKILL)
            child.join()
        for uid, (ours, _) in pipes.items():
            while ours.poll():
                released[uid] = max(released[uid], ours.recv())
        with closing(Book(tmp_path / "state")) as book:
            assert all(book.spendings()[uid].steps >= steps for uid, steps in released.items() if steps)
    # There is room for two of the three.
    assert sum(map(bool, released.values())) == 2


def on_the_ledger(receipt, uid="one"):
    return [Recorded(uid=uid, name="study", steps=receipt.steps, spend=receipt.spend)]


def edit_a_digit(state):
    with closing(sqlite3.connect(state / FILE)) as database, database:
        database.execute(
            """UPDATE spendings SET spending = replace(spending, '"noise":', '"noise":9') WHERE uid = 'one'"""
        )


DAMAGE = {
    "volume": (shutil.rmtree, "behind its receipts"),
    "file": (lambda state: (state / FILE).unlink(), "missing"),
    "emptied": (lambda state: (state / FILE).write_bytes(b""), "missing"),
    "junk": (lambda state: (state / FILE).write_bytes(b"junk" * 9999), "damaged"),
    "cut": (lambda state: os.truncate(state / FILE, 20_000), "damaged"),
    "a digit": (edit_a_digit, "damaged"),
    "backup": (lambda state: shutil.copy(state.parent / "backup", state / FILE), "behind its receipts"),
}


@pytest.mark.parametrize(("damage", "words"), DAMAGE.values(), ids=DAMAGE)
def test_lost_state_stops_every_task_until_it_is_reconciled(tmp_path, damage, words):
    first_round(tmp_path, terms=budget())
    shutil.copy(tmp_path / "state" / FILE, tmp_path / "backup")
    with closing(Visit(tmp_path, terms=budget())) as visit:
        recorded = on_the_ledger(visit.train(2)[0])
    damage(tmp_path / "state")
    # The second time it is another ledger, which knows nothing.
    for known in (recorded, []):
        with pytest.raises(FedChainError, match=f"{words}.*reconcile"):
            Visit(tmp_path, "two", budget(), recorded=known)
    assert [each.uid for each in reconciling.reconcile(tmp_path / "state")[0]] == ["one"]
    assert balance(tmp_path)[:2] == (pytest.approx(1.08, abs=0.02), 0)
    assert first_round(tmp_path, "two", budget(), recorded=recorded)
    with pytest.raises(Withdrawal):
        Visit(tmp_path, "one", budget(), recorded=recorded)


def test_a_missing_record_is_never_taken_for_a_first_enrolment(tmp_path):
    first_round(tmp_path, terms=budget())
    (tmp_path / "state" / FILE).unlink()
    with pytest.raises(FedChainError, match="not been compared with a ledger"):
        reconciling.reconcile(tmp_path / "state")
    with pytest.raises(FedChainError, match="missing"):
        Visit(tmp_path, "two", budget())


def test_a_task_that_runs_while_the_record_is_reconciled_stops_and_keeps_its_spend(tmp_path):
    first_round(tmp_path, "one", budget())
    with closing(Visit(tmp_path, "running", budget())) as running:
        steps = running.train(1)[0].steps
        edit_a_digit(tmp_path / "state")
        with pytest.raises(FedChainError, match="damaged"):
            Visit(tmp_path, "two", budget())
        assert reconciling.reconcile(tmp_path / "state") == ([], ["one"])
        with pytest.raises(FedChainError, match="replaced while the task ran"):
            running.train(2)
    with closing(Book(tmp_path / "state")) as book:
        assert book.spendings()["running"].steps == steps


def test_spent_is_never_shown_below_the_true_epsilon(tmp_path):
    with closing(Visit(tmp_path, terms=budget(10), rows=30_000, rounds=20)) as visit:
        *_, (receipt, _) = (visit.train(number) for number in range(1, 21))
    run = float(receipt.spend.noise_multiplier), float(receipt.spend.sample_rate), receipt.steps
    assert 0.95 < independent_epsilon([run], 1e-5) <= balance(tmp_path, budget(10))[0] < 1.1


def test_a_released_task_can_go_on_with_its_open_round(tmp_path):
    _, codes = first_round(tmp_path, terms=budget())
    with closing(Book(tmp_path / "state")) as book:
        book.release(["one"])
    with closing(Visit(tmp_path, terms=budget())) as resumed:
        assert resumed.participant.saved_codes().tobytes() == codes
    assert balance(tmp_path)[1] > 0


def test_what_would_fit_is_by_the_strictest_budget(tmp_path):
    with pytest.raises(FedChainError, match=r"up to ε = 0\.5 would fit"):
        Visit(tmp_path, terms=budget(2), others=[budget(0.5, name="other")], privacy={"epsilon": 3})
