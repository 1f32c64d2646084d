"""Who is picked for a round, and who is left out for good. It knows only what closed rounds show."""

import math
import random
from collections import Counter, deque
from collections.abc import Collection, Mapping, Sequence

from fedchain.aggregation import screening
from fedchain.api.task import TaskSpec
from fedchain.federation.coordinator.search import Search
from fedchain_chaincode.records import Effect, Member, Outcome, Round, Submission

FOUND_BY_SEARCH = "the totals harm the model with it, and not without it"
_MOST_FAULTS_IN_A_ROW = 2
_MOST_REJECTIONS_OF_A_SUSPECT = 3
# Privacy noise does harm as often as good. In standard deviations of that coin.
_STEADY, _STEADY_TO_SUSPECT = 2.5, 2.2


class Referee:
    def __init__(self, spec: TaskSpec, quorum: int) -> None:
        self._spec, self._quorum = spec, quorum
        self._search = Search(quorum, checks=spec.fraction == 1)
        self.progress = screening.Progress()
        """Of the totals since a search last found a cause."""
        self._faults: Counter[str] = Counter()
        self._rejections: Counter[str] = Counter()
        self._last_reasons: dict[str, str] = {}
        self._conduct: Counter[str] = Counter()
        self._harms: Counter[str] = Counter()
        """How many more of its updates did harm than good."""
        self.barred: dict[str, str] = {}
        self.turns: Counter[str] = Counter()
        self.counted: dict[str, int] = {}
        """The round that each one's last counted update was made for."""
        self.heard: dict[str, int] = {}
        """The same, counted or not."""
        self._misses: Counter[str] = Counter()
        self._rests_until: Counter[str] = Counter()
        self.restarted = 0
        """The round after which training last began afresh."""
        self._lengths: screening.Lengths | None = None
        self._first_lengths: screening.Lengths | None = None
        self.starts: deque[tuple[int, str]] = deque(maxlen=spec.asynchronous.max_staleness if spec.asynchronous else 0)
        """The checkpoints from which a late update may still come."""

    def pick(self, present: Collection[str], number: int) -> list[str]:
        rested = {name for name in present if self._rests_until[name] < number}
        present = rested if len(rested) >= self._quorum else present
        candidates = sorted(set(present) - self._search.absent(present))
        random.Random(f"{self._spec.seed}/{number}").shuffle(candidates)
        return sorted(sorted(candidates, key=self.turns.__getitem__)[: self._spec.picks(len(present), self._quorum)])

    @property
    def needs_noise(self) -> bool:
        return self._search.needs_noise

    def lengths(self, schedule: float) -> screening.Lengths | None:
        """Of a usual update, in a round at this share of the first learning rate."""
        return self._lengths and self._first_lengths and self._lengths.at_least(self._first_lengths, schedule)

    def _is_steady(self, hospital: str, deviations: float) -> bool:
        """A sign test of its updates' conduct."""
        return self._harms[hospital] >= deviations * math.sqrt(self.turns[hospital])

    def is_suspect(self, hospital: str) -> bool:
        return screening.is_suspect(self._conduct[hospital]) and self._is_steady(hospital, _STEADY_TO_SUSPECT)

    def judge(
        self, current: Round, outcome: Outcome, submissions: Sequence[Submission], members: Mapping[str, Member]
    ) -> dict[str, str]:
        """Take in a round as it closes. Returns those who are now to be left out, and why."""
        self.turns.update(current.hospitals.keys())
        self.starts.append((current.number, current.checkpoint))
        receipts = {each.receipt.hospital: each.receipt.round for one in submissions for each in one.receipts}
        self.heard |= receipts
        if not self._spec.asynchronous:
            self._note_misses(current, receipts.keys())
        weights = {name: current.weight_of(members[name]) for name in current.hospitals}
        whole = sum(weights.values())
        barred: dict[str, str] = {}
        for submission in submissions:
            for name, fall in submission.conduct.items():
                self._conduct[name] += fall * whole // weights[name]
                self._harms[name] += (fall < 0) - (fall > 0)
            barred |= self._offenders(submission)
        lengths = [(length, weights[name] / whole) for each in submissions for name, length in each.lengths.items()]
        self._lengths = screening.Lengths.of(lengths) or self._lengths
        self._first_lengths = self._first_lengths or self._lengths
        if not current.total:
            return barred
        if outcome.verdict == "Committed":
            self.counted |= {name: receipts[name] for name in current.total.members}
        is_searching, effect = self._spec.encryption.is_on and self._spec.screening.enabled, outcome.effect or Effect()
        # Where effects are not measured, no search could find the cause of a low score.
        validation = outcome.validation if outcome.effect else None
        self.progress = self.progress.after(effect)
        if is_searching and (
            cause := self._search.observe(current.total.members, effect, validation, self.progress.noise)
        ):
            barred[cause], self.progress = FOUND_BY_SEARCH, screening.Progress()
        return barred

    def _note_misses(self, current: Round, senders: Collection[str]) -> None:
        """One that is there but never sends would cost every round a whole deadline, so it rests ever longer."""
        for name in current.hospitals:
            self._misses[name] = 0 if name in senders else self._misses[name] + 1
            if self._misses[name] > 1:
                self._rests_until[name] = current.number + 2 ** self._misses[name]

    def enforce(self, closed: Round, outcome: Outcome) -> None:
        """Once the outcome is on the ledger."""
        self.barred |= outcome.barred
        if outcome.verdict == "Discarded" and outcome.checkpoint != closed.checkpoint:
            self.restarted = closed.number

    def _offenders(self, submission: Submission) -> dict[str, str]:
        """A fault of form is certain. Harm is a judgement, so it bars only one whose updates steadily do harm."""
        for name in submission.accepted():
            del self._faults[name]
        for name in submission.rejected:
            self._rejections[name] += 1
            self._faults[name] += name not in submission.doubted
        self._last_reasons |= submission.rejected
        found = {}
        # Its harm may prove steady only once the model has learnt, and its updates are too small to be rejected.
        for name in sorted({*submission.rejected, *submission.conduct}):
            is_harmful = self._rejections[name] >= _MOST_REJECTIONS_OF_A_SUSPECT and self.is_suspect(name)
            if (is_harmful and self._is_steady(name, _STEADY)) or self._faults[name] >= _MOST_FAULTS_IN_A_ROW:
                reason = self._last_reasons[name]
                found[name] = f"{self._rejections[name]} of its updates were rejected, the last as {reason}"[:4000]
        return found
