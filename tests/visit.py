"""A hospital without a network."""

from contextlib import ExitStack, closing

from fedchain.aggregation.checkpoint import Card
from fedchain.api.hospital import Dataset
from fedchain.api.task import TaskSpec
from fedchain.blob import Blob
from fedchain.data import formats
from fedchain.federation.hospital.acceptance import accept
from fedchain.federation.hospital.book import lock_of
from fedchain.federation.hospital.holdout import HoldOut
from fedchain.federation.hospital.participant import Participant
from fedchain.federation.hospital.reconciling import open_checked
from fedchain.federation.hospital.state import TaskState
from fedchain.federation.hospital.volume import signing_key
from fedchain.federation.messages import Assignment, Offer
from fedchain.learning.models import initial_checkpoint
from fedchain.store.cid import cid_of
from tests import samples
from tests.rounds import encoding


def budget(epsilon=3, unit="Patient", **rest):
    return {"budget": {"epsilon": epsilon, "delta": 1e-5, "unit": unit}, "oneRecordPerPatient": True} | rest


def dataset(terms):
    return Dataset(**samples.hospital("a", **terms)["spec"]["datasets"][0])


class Visit:
    """One process's life: it accepts a task and can train."""

    def __init__(self, folder, uid="one", terms=None, recorded_steps=0, others=(), recorded=(), rows=200, **spec):
        own = dataset(terms or {})
        if not (folder / "a.csv").exists():
            samples.write_table(folder / "a.csv", rows)
        self.examples = formats.read(folder / "a.csv", own)
        self.spec = spec = TaskSpec(**samples.task(**spec)["spec"])
        offer = self.offer = Offer.of(uid, "study", spec, 3, self.examples.schema)
        signing_key(folder / "state")
        with ExitStack() as stack:
            stack.enter_context(lock_of(folder / "state", uid))
            self.state = TaskState(stack.enter_context(closing(open_checked(folder / "state", recorded))), uid)
            private = [each for each in (own, *map(dataset, others)) if each.budget]
            self.hold_out = HoldOut.of(spec, own, self.examples, folder / "state")
            self.account = accept(offer, own, private, self.examples, self.hold_out.split, recorded_steps, self.state)
            self.close = stack.pop_all().close
        self.participant = Participant("a", offer, self.examples, self.hold_out, self.account, self.state)
        self.checkpoint = initial_checkpoint(Card(model=spec.model, data=self.examples.schema), 0)

    def train(self, number):
        terms = encoding("None", self.checkpoint.card.size, round=number, largest=len(self.examples))
        pace = self.offer.recipe.pace(number, self.spec.rounds, 1000)
        codes = self.participant.train(
            Assignment(checkpoint=cid_of(Blob(b"")), encoding=terms, examples=1000, pace=pace), self.checkpoint, 0
        )
        return self.participant.receipt("0" * 64), codes.tobytes()


def first_round(folder, *arguments, **options):
    with closing(Visit(folder, *arguments, **options)) as visit:
        return visit.train(1)


def whole_task(folder, *arguments, **options):
    with closing(Visit(folder, *arguments, **options)) as visit:
        for number in range(1, visit.spec.rounds + 1):
            visit.train(number)
