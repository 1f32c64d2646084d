"""A hospital's work on a task that it has accepted. Everything that depends on records is released from here."""

import hmac
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.quantising import Quantiser
from fedchain.aggregation.strategies import strategy_for
from fedchain.blob import Blob
from fedchain.data.examples import Examples
from fedchain.data.rows import selected
from fedchain.errors import FedChainError, Withdrawal
from fedchain.federation.hospital.holdout import DEFAULT_SHARE, HoldOut
from fedchain.federation.hospital.state import Account, TaskState
from fedchain.federation.messages import Assignment, Offer
from fedchain.learning.frozen import NOTHING
from fedchain.learning.noise import noised_confusion
from fedchain.learning.trainer import Prepared, Sampling, Trainer, groups_of
from fedchain.randomness import KEY_BITS, secret_generator
from fedchain.tensors import Array
from fedchain_chaincode.records import Receipt, SignedRelease, Spend
from fedchain_chaincode.world import require


class Released(Withdrawal):
    def __init__(self, release: SignedRelease) -> None:
        super().__init__("the task has ended here, with the release of its model to the publisher")
        self.release = release


class Participant:
    def __init__(
        self, name: str, offer: Offer, examples: Examples, hold_out: HoldOut, account: Account, state: TaskState
    ) -> None:
        self._offer, self._examples, self._account, self._state = offer, examples, account, state
        self._name, self.frozen = name, NOTHING
        self._mechanism = account.spending.mechanism
        self._trainer: Trainer | None = None

        self._groups = groups_of(examples.records, offer.spec.privacy)
        self.version, self._hold_out = account.version, hold_out
        if account.split:
            hold_out.keep_anchors()
            rows, sizes = self._groups.rows(np.arange(len(self._groups)))
            self._share, self._draws = (
                account.split.share,
                hold_out.draws[rows if sizes is None else rows[sizes.cumsum() - 1]],
            )
        else:
            coins = secret_generator(int(account.hold_out_key, 16)) if self._mechanism else self._seeded(0)
            self._share, self._draws = 0 if offer.spec.evaluation else DEFAULT_SHARE, coins.random(len(self._groups))
        self._sampling = Sampling.of(self._groups, offer.recipe, self._draws < self._share, self._share)

    def _seeded(self, number: int) -> np.random.Generator:
        return np.random.default_rng([self._offer.spec.seed, number, *self._name.encode()])

    def _trainer_for(self, checkpoint: Checkpoint) -> Trainer:
        if not self._trainer:
            if checkpoint.card.model != self._offer.spec.model:
                raise FedChainError("the checkpoint is not of the model that the task names")
            self._examples = self._examples.conformed(checkpoint.card.data)
            self._trainer = Trainer(
                checkpoint.card,
                Prepared.of(checkpoint.card, self._examples, self.frozen),
                self._sampling,
                self._offer.recipe,
            )
        return self._trainer

    def unsent(self, assignment: Assignment, heard: int) -> Assignment | None:
        """That of its saved update, if this round wants it rather than a new one."""
        if not (newest := self._account.newest):
            return None
        is_late = newest.number in assignment.earlier and newest.number > heard
        return newest if is_late or newest.number == assignment.number else None

    def _floats(self, name: str) -> Array | None:
        saved = self._state.part(name)
        return np.frombuffer(saved.read(), np.float32) if saved else None

    def saved_codes(self) -> Array:
        saved = self._state.part("codes")
        assert saved
        return np.frombuffer(saved.read(), np.int32)

    def saved_ciphertext(self) -> Blob | None:
        return self._state.part("ciphertext")

    def save_ciphertext(self, sent: Blob) -> None:
        """Encrypting again would give other bytes, and a zone's sum must be the one on the ledger."""
        self._state.save(self._account, {"ciphertext": sent})

    def note_opening(self, number: int, total: str) -> None:
        """Two totals of one round could differ by one hospital's update."""
        self._require_unreleased()
        opened = self._account.opened
        require(
            not opened or opened[0] < number or opened == (number, total), f"a total of round {number} has been opened"
        )
        self._save(self._account.model_copy(update={"opened": (number, total)}))

    def _require_unreleased(self, but: str | None = None) -> None:
        if (signed := self._account.released) and signed.release.checkpoint != but:
            raise Released(signed)

    def note_release(self, signed: SignedRelease) -> None:
        """Two checkpoints would show the publisher the totals between them."""
        self._require_unreleased(but=signed.release.checkpoint)
        self._save(self._account.model_copy(update={"released": signed}))

    def has_trained_for(self, task: str) -> bool:
        return bool((account := TaskState(self._state.book, task).account()) and account.spending.steps)

    def train(self, assignment: Assignment, checkpoint: Checkpoint, counted: int) -> Array:
        """The codes of the round's one update, which are on disk with their spend before they are returned."""
        self._require_unreleased()
        account, offer, number, encoding = self._account, self._offer, assignment.number, assignment.encoding
        last, trainer = account.newest.number if account.newest else 0, self._trainer_for(checkpoint)
        spending = account.spending.model_copy(update={"steps": account.spending.steps + trainer.steps})
        require(number > last, f"round {number} is past")
        require(number <= offer.spec.rounds, f"the task has only {offer.spec.rounds} rounds")
        require(spending.steps <= spending.planned_steps, "this hospital has taken all the steps that it agreed to")
        require(encoding.size == len(checkpoint.weights), "the round is for a model of another size")
        # A strategy's memory here must match its state in the checkpoint, which moves only with an update that counts.
        memory = self._floats("offered memory" if counted == last else "memory") if checkpoint.state else None
        owed = self._floats("residual")
        # Starting beyond what it has yet to send keeps a hospital from making the same move twice.
        start = checkpoint if owed is None else replace(checkpoint, weights=checkpoint.weights + owed)
        random = secret_generator() if self._mechanism else self._seeded(number)
        update, offered = trainer.round(
            strategy_for(offer.spec.strategy), start, memory, assignment.pace, spending.noise, random
        )
        try:
            codes, residual = Quantiser(encoding, checkpoint.scales).codes(update, len(self._examples), owed)
        except Withdrawal:
            # That it has diverged is news of the update too.
            self._save(account.model_copy(update={"spending": spending}))
            raise
        arrays = {"codes": codes, "residual": residual, "memory": memory, "offered memory": offered, "ciphertext": None}
        self._save(account.model_copy(update={"newest": assignment, "spending": spending}), arrays)
        return codes

    def receipt(self, digest: str) -> Receipt:
        """For the newest update."""
        account = self._account
        assert account.newest
        return Receipt(
            task=self._offer.task,
            round=account.newest.number,
            hospital=self._name,
            checkpoint=account.newest.checkpoint,
            update=digest,
            examples=len(self._examples),
            steps=account.spending.steps,
            spend=self._spend(account.spending.steps),
        )

    def _spend(self, steps: int) -> Spend | None:
        if not (self._mechanism and self._account.epsilon is not None):
            return None
        delta = self._offer.spec.privacy.delta
        # Both are upper bounds. The first is quick; the second is tight at the last step.
        epsilon = min(self._mechanism.quick_epsilon(steps, delta), self._account.epsilon)
        return Spend(
            epsilon=repr(epsilon),
            delta=repr(delta),
            noise_multiplier=repr(self._mechanism.noise_multiplier),
            sample_rate=repr(self._mechanism.sample_rate),
            unit=self._account.spending.unit,
            planned_steps=self._account.spending.planned_steps,
        )

    def _unseen_share(self, lineage: Mapping[str, Sequence[str]]) -> float:
        """The share of the patients that neither this task nor any that its model comes from has trained on here."""
        share, own, spendings = self._share, self._account.split, self._state.book.spendings()
        for uid, members in lineage.items():
            if self._name in members or (uid in spendings and spendings[uid].steps):
                earlier = (account := TaskState(self._state.book, uid).account()) and account.split
                share = min(share, earlier.share if earlier and own and self._hold_out.continues(earlier) else 0)
        return share

    def score(self, checkpoint: Checkpoint, lineage: Mapping[str, Sequence[str]]) -> list[list[int]] | None:
        """The one noised confusion matrix on the held-out groups. None if the model may have seen them all."""
        require(not self._offer.spec.evaluation, "this task is scored on its evaluation data")
        if not (share := self._unseen_share(lineage)):
            return None
        if self._account.score is None:
            network = self._trainer_for(checkpoint).network
            network.load(checkpoint.weights)
            rows, sizes = self._groups.rows(np.flatnonzero(self._draws < share))
            matrix = noised_confusion(
                self._examples.labels[rows],
                network.probabilities_by_group(selected(self._examples.inputs, rows), sizes).argmax(1),
                len(checkpoint.card.data.classes),
                sizes,
                self._account.spending.score_noise,
                # A restored backup, asked about the same model, must not draw its noise again.
                secret_generator(
                    int.from_bytes(
                        hmac.digest(self._account.hold_out_key.encode(), checkpoint.weights.tobytes(), "sha256")[
                            : KEY_BITS // 8
                        ]
                    )
                ),
            )
            spending = self._account.spending.model_copy(update={"scored": True})
            self._save(self._account.model_copy(update={"score": matrix.tolist(), "spending": spending}))
        return self._account.score

    def _save(self, account: Account, parts: dict[str, Array | None] | None = None) -> None:
        self._state.save(account, parts)
        self._account = account
