"""A round's public terms. They follow from the ledger alone, so a new coordinator states the same."""

import math

from fedchain.aggregation import screening
from fedchain.aggregation.encoding import Encoding, Group
from fedchain.aggregation.screening import NoiseLimit
from fedchain.aggregation.strategies import strategy_for
from fedchain.aggregation.strategies.base import Pace
from fedchain.api.task import Training
from fedchain.federation.coordinator.board import Board, Started
from fedchain.federation.messages import Assignment, Screen
from fedchain.learning.catalogue import family_of
from fedchain.learning.update_noise import Spread, UpdateNoise, approximate_multiplier, units_of
from fedchain_chaincode.records import Effect, Member, Round


def _steps(started: Started, current: Round, member: Member) -> int:
    """As far as its stated size is believed."""
    units = units_of(member, started.offer.spec.privacy)
    return started.offer.recipe.steps_for(min(units, current.weight_of(member)))


def _noise_limit(started: Started, schedule: float) -> NoiseLimit | None:
    """Only where the recipe fixes how much noise an honest update can have."""
    spec, recipe = started.offer.spec, started.offer.recipe
    if (
        not recipe.max_noise
        # The last layer of these may be any.
        or family_of(spec.model) in ("own", "backbone")
        or recipe.local_epochs
        or spec.compression.is_on
        or not strategy_for(spec.strategy).keeps_noise
    ):
        return None
    classes, inputs = started.card.shapes[-2][1]
    return NoiseLimit(
        spread=recipe.max_noise * schedule * math.sqrt(recipe.local_steps), classes=classes, inputs=inputs
    )


def _pace(board: Board, number: int, population: int) -> Pace:
    assert board.started
    lost = board.started.referee.restarted
    return board.started.offer.recipe.pace(number - lost, board.spec.rounds - lost, population)


def _update_noise(board: Board, current: Round, population: int) -> UpdateNoise:
    started, spec = board.started, board.spec
    assert started
    first = 1 + max(started.referee.restarted, current.number - math.ceil(1 / spec.compression.keep))
    schedules = [_pace(board, each, population).schedule for each in range(first, current.number + 1)]
    return UpdateNoise(
        privacy=spec.privacy,
        recipe=started.offer.recipe,
        strategy=spec.strategy,
        turns=started.offer.turns,
        schedule=math.hypot(*schedules) / math.sqrt(len(schedules)),
        may_overshoot=spec.training != Training(),
    )


def _spreads(board: Board, current: Round, encoding: Encoding, pace: Pace) -> dict[str, Spread]:
    """Each member's part in the total's."""
    assert current.total
    noise = _update_noise(board, current, pace.population)
    weights = {name: current.weight_of(board.members[name]) for name in current.total.members}
    whole = sum(weights.values())
    return {name: noise.spread(board.members[name], encoding, pace).times(weights[name] / whole) for name in weights}


def _should_learn(board: Board, current: Round, encoding: Encoding, pace: Pace) -> bool:
    """Whether the terms leave an honest total far more signal than privacy noise."""
    assert board.started
    spec, offer = board.spec, board.started.offer
    # An honest step can overshoot at the task's own learning rate, and fall far short of its own clip norm.
    if not spec.privacy.enabled or spec.training.learning_rate or spec.training.clip_norm:
        return False
    # These may start trained, with nothing left to gain.
    if spec.model.start_from or family_of(spec.model) == "own":
        return False
    signal, spreads = 0.0, _spreads(board, current, encoding, pace)
    for name, spread in spreads.items():
        units = encoding.weight(units_of(board.members[name], spec.privacy))
        rate, steps = offer.recipe.sample_rate(units), offer.recipe.steps_for(units)
        multiplier = approximate_multiplier(spec.privacy, rate, offer.turns * steps)
        signal += spread.privacy * math.sqrt(steps * spec.compression.keep) * rate * units / multiplier
    return signal > screening.STRONG_SIGNAL * Spread.of_sum([*spreads.values()]).privacy


def _screen(board: Board, current: Round, encoding: Encoding, pace: Pace) -> Screen:
    started = board.started
    assert started
    screen = Screen(noise=_noise_limit(started, pace.schedule), lengths=started.referee.lengths(pace.schedule))
    if not started.task.validation_set:
        return screen
    if not board.spec.encryption.is_on:
        return screen.model_copy(update={"update_noise": _update_noise(board, current, pace.population)})
    # With no spread the jurors measure no noise, so none is excused.
    if not current.total or (started.referee.progress.is_stalled and _should_learn(board, current, encoding, pace)):
        return screen
    spread = Spread.of_sum([*_spreads(board, current, encoding, pace).values()])
    return screen.model_copy(update={"total_spread": spread, "needs_noise": started.referee.needs_noise})


def is_total_harmful(board: Board, current: Round, effect: Effect) -> bool:
    """Whether to discard an encrypted total: for harm beyond chance, or as the one that shows a stall."""
    assert board.started
    progress = board.started.referee.progress
    if not progress.is_stalled and progress.after(effect).is_stalled:
        assignment = assignment_of(board, current)
        if _should_learn(board, current, assignment.encoding, assignment.pace):
            return True
    return screening.is_harmful(effect)


def assignment_of(board: Board, current: Round) -> Assignment:
    started, spec = board.started, board.spec
    assert started
    members, recipe, task = [board.members[name] for name in current.hospitals], started.offer.recipe, started.task
    weights = list(map(current.weight_of, members))
    pace = _pace(board, current.number, sum(map(current.weight_of, board.members.values())))
    steps = max(recipe.local_steps, *(_steps(started, current, each) for each in members))
    encoding = Encoding(
        task=board.uid,
        round=current.number,
        scheme=spec.encryption.scheme,
        key=board.handovers[0].key if board.handovers else None,
        size=started.card.size,
        hospitals=len(members),
        largest=max(weights),
        reach=recipe.reach(pace.schedule, spec.privacy.enabled, started.card.size, steps),
        compression=spec.compression,
    )
    measures = not spec.encryption.is_on and (spec.screening.enabled or (task.pool and task.weights.improvement))
    return Assignment(
        checkpoint=current.checkpoint,
        encoding=encoding,
        examples=sum(weights),
        pace=pace,
        keeps_each=strategy_for(spec.strategy).needs_single_updates,
        earlier=dict(started.referee.starts),
        screen=_screen(board, current, encoding, pace) if spec.screening.enabled else None,
        measure_on=task.validation_set if measures else None,
    )


def group_of(board: Board, current: Round) -> Group:
    assert board.started and current.total
    members = [board.members[name] for name in current.total.members]
    weights = list(map(current.weight_of, members))
    steps = sum(weight * _steps(board.started, current, each) for weight, each in zip(weights, members, strict=True))
    return Group(
        members=len(members),
        examples=sum(weights),
        steps=steps / sum(weights),
        noise=math.hypot(*weights) / sum(weights),
    )
