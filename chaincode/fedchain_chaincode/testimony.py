"""The hub cannot see an encrypted task's model, so what the ledger says of it rests on hospitals' signatures."""

from collections.abc import Sequence

from fedchain_chaincode.records import Member, Outcome, Record, Round, Standing, median_score
from fedchain_chaincode.signatures import is_signed_by
from fedchain_chaincode.world import Refused, World, require


def require_signed(world: World, task: str, statements: Sequence[tuple[str, Record, str]]) -> None:
    """Each is a hospital, what it states, and its signature."""
    names = [name for name, _, _ in statements]
    require(len(set(names)) == len(names), "a hospital signs twice")
    members = world.find_all(Member, [(task, name) for name in names])
    for member, (name, record, signature) in zip(members, statements, strict=True):
        require(
            member and is_signed_by(member.public_key, record, signature),
            f"the {type(record).__name__.lower()} of {name} does not carry a member's signature",
        )


def require_majority(world: World, current: Round, outcome: Outcome) -> None:
    if not current.total:
        raise Refused(f"round {current.number} has no total")
    closings, members = [each.closing for each in outcome.closings], set(current.total.members)
    for each in closings:
        require(
            (each.task, each.round, each.total) == (current.task, current.number, current.total.cid)
            and each.hospital in members
            and each.conclusion() == outcome.conclusion(),
            f"{each.hospital} did not close this round with this outcome",
        )
    require(2 * len(closings) > len(members), f"a majority of the round's {len(members)} members must close it")
    require_signed(
        world, current.task, [(each.closing.hospital, each.closing, each.signature) for each in outcome.closings]
    )
    require(outcome.validation == median_score(each.validation for each in closings), "the score is not the median")


def require_tested(world: World, ended: Standing) -> None:
    testings = [each.testing for each in ended.testings]
    require(
        all((each.task, each.checkpoint) == (ended.task, ended.checkpoint) for each in testings),
        "a hospital tested another model",
    )
    require_signed(
        world, ended.task, [(each.testing.hospital, each.testing, each.signature) for each in ended.testings]
    )
    require(ended.test == median_score(each.score for each in testings), "the test score is not the median")


def require_released(world: World, ended: Standing) -> None:
    signed = ended.releases or []
    require(
        all((each.release.task, each.release.checkpoint) == (ended.task, ended.checkpoint) for each in signed),
        "a hospital released another model",
    )
    require_signed(world, ended.task, [(each.release.hospital, each.release, each.signature) for each in signed])
