"""A round's public terms. They follow from the ledger alone, so a new coordinator states the same."""

import math

from fedchain.aggregation.encoding import Encoding, Group
from fedchain.aggregation.screening import NoiseLimit
from fedchain.aggregation.strategies import strategy_for
from fedchain.aggregation.strategies.base import Pace
from fedchain.api.task import Training
from fedchain.federation.coordinator.board import Board, Started
from fedchain.federation.messages import Assignment, Screen
from fedchain.learning.catalogue import family_of
from fedchain.learning.update_noise import Spread, UpdateNoise, units_of
from fedchain_chaincode.records import Member, Round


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


def _screen(board: Board, current: Round, encoding: Encoding, pace: Pace) -> Screen:
    started, spec = board.started, board.spec
    assert started
    screen = Screen(noise=_noise_limit(started, pace.schedule), lengths=started.referee.lengths(pace.schedule))
    if not started.task.validation_set:
        return screen
    first = 1 + max(started.referee.restarted, current.number - math.ceil(1 / spec.compression.keep))
    schedules = [_pace(board, each, pace.population).schedule for each in range(first, current.number + 1)]
    noise = UpdateNoise(
        privacy=spec.privacy,
        recipe=started.offer.recipe,
        strategy=spec.strategy,
        turns=started.offer.turns,
        schedule=math.hypot(*schedules) / math.sqrt(len(schedules)),
        may_overshoot=spec.training != Training(),
    )
    if not spec.encryption.is_on:
        return screen.model_copy(update={"update_noise": noise})
    if not current.total:
        return screen
    members = [board.members[name] for name in current.total.members]
    whole = sum(map(current.weight_of, members))
    spread = Spread.of_sum(
        [noise.spread(each, encoding, pace).times(current.weight_of(each) / whole) for each in members]
    )
    return screen.model_copy(update={"total_spread": spread, "needs_noise": started.referee.needs_noise})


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
