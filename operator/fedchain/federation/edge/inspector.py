"""Looks into one round's unencrypted updates before they are added."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fedchain.aggregation import screening
from fedchain.aggregation.carriers import carrier_for
from fedchain.aggregation.checkpoint import Checkpoint
from fedchain.aggregation.encoding import Encoding
from fedchain.aggregation.quantising import MAX_MOVE, Mean, Quantiser
from fedchain.blob import Blob
from fedchain.federation.messages import Assignment
from fedchain.tensors import Array
from fedchain_chaincode.records import MILLION, Member

if TYPE_CHECKING:
    from fedchain.federation.edge.gauge import Gauge


@dataclass(frozen=True)
class Finding:
    length: int | None = None
    improvement: int | None = None
    conduct: int | None = None
    doubt: str | None = None
    """Why it is better left out, although it may be honest."""


def _opened(encoding: Encoding, upload: Blob, examples: int, scales: Array | None = None) -> Mean:
    codes = carrier_for(encoding).decode(upload, 1)
    return Quantiser(encoding, scales).mean(codes, 1, encoding.weight(examples))


def refreshed(upload: Blob, made_for: int, examples: int, encoding: Encoding) -> Blob:
    """An update from an earlier round, weighed down for its age (Nguyen et al., 2022) and put in this round's terms."""
    stated = Encoding.stated_by(upload)
    earlier = encoding.model_copy(
        update={"round": made_for, **{name: getattr(stated, name) for name in ("hospitals", "largest", "reach")}}
    )
    update = _opened(earlier, upload, examples).whole() / np.float32(math.sqrt(1 + encoding.round - made_for))
    return Blob.of(
        carrier_for(encoding).encode(
            Quantiser(encoding).codes(np.nan_to_num(update).clip(-MAX_MOVE, MAX_MOVE), examples)[0]
        )
    )


@dataclass(frozen=True)
class Inspector:
    assignment: Assignment
    checkpoint: Blob | None
    """Where the gauge or the compression's scales need it."""
    gauge: Gauge | None

    @cached_property
    def _scales(self) -> Array | None:
        is_scaled = self.assignment.encoding.compression.bits
        return Checkpoint.head_of(self.checkpoint).scales if self.checkpoint and is_scaled else None

    def inspect(self, upload: Blob, member: Member, is_suspected: bool, age: int) -> Finding:
        assignment, screen, encoding = self.assignment, self.assignment.screen, self.assignment.encoding
        opened = _opened(encoding, upload, member.examples, self._scales)
        pieces, share = opened.bounded(), encoding.weight(member.examples) / assignment.examples
        # An earlier round's rate, and so its noise, was at most 1 + age times this one's.
        staleness = math.sqrt(1 + age)
        if screen and screen.noise:
            pieces = screen.noise.watched(pieces, encoding.size, staleness)
        kept = [piece * np.float32(share) for piece in pieces if self.gauge]
        length = round(MILLION * opened.norm) if screen and not screen.noise else None
        doubt = screen.lengths.fault(length, share) if screen and screen.lengths and length else None
        if not (self.gauge and self.checkpoint):
            return Finding(length, doubt=doubt)
        effect = self.gauge.effect(self.checkpoint, move := np.concatenate(kept))
        if screen and self.gauge.can_judge:
            if screen.update_noise and screening.may_count_as_harm(effect, share):
                spread = screen.update_noise.spread(member, encoding, assignment.pace).times(share * staleness)
                effect = self.gauge.calibrated(self.checkpoint, effect, move, spread, assignment.number)
            doubt = doubt or screening.effect_fault(effect, share, is_suspected)
        return Finding(length, effect.plain.mean, screening.conduct_in(effect, share, is_suspected), doubt)
