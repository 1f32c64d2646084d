"""A WFDB record's ECG leads: which of its signals they are, and which is read."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedchain.data.wfdb_files import Record
from fedchain.errors import DataError, listing
from fedchain.tensors import Array

# From the most like lead II.
_LEADS = "MLII II ML2 D2 V5 AVF V6 I MLI V4 III MLIII V3 V2 V1 AVL AVR".split()  # noqa: SIM905
# A signal with no units counts as millivolts, so only its name tells. The second line is the electrodes of an EEG.
_NOT_ECG = re.compile(
    r"E[EMO]G|EHG|PCG|RESP|PLETH|PPG|S[AP]?O2|ABP|ART|BP|CVP|PAP|ICP|CO2|TEMP|ACC|CHIN|(AIR)?FLOW|SNORE"
    r"|(FP|AF|F[CT]?|CP?|TP?|PO?|O)(\d+|Z)\b|[LR]OC\b|E[12]-[AM][12]",
    re.IGNORECASE,
)
_MILLIVOLTS = {"mv": 1.0, "uv": 1e-3, "µv": 1e-3, "μv": 1e-3, "v": 1e3}
# In hertz. A slower signal cannot show a QRS complex: it is a monitor's numerics, such as the ST level in mV.
_LEAST_RATE = 50


def _key(name: str) -> str:
    return re.sub(r"^(ECG|EKG|LEAD|[\W_])+(?=.)", "", name.upper())


def _ranks(names: list[str]) -> dict[str, int]:
    return {_key(name): rank for rank, name in enumerate(names)}


_USUAL_RANKS = _ranks(_LEADS)


@dataclass(frozen=True)
class Lead:
    name: str
    channel: int
    per_frame: int
    """Samples."""
    millivolts: float
    """In one of its units."""


@dataclass(frozen=True)
class Leads:
    """A record's ECG leads. Beats are cut from the first, and all help to find them."""

    record: Record
    ranked: list[Lead]
    allowed: int
    """How many of them, from the first, beats may be cut from."""
    by_frame: bool
    """Each frame's samples are averaged into one, as release 0.1 read them."""

    @classmethod
    def of(cls, record: Record, wanted: list[str] | None = None, by_frame: bool = False) -> Self | None:
        """Ranked by name, so that their order in the record never matters. None if the record holds no ECG."""
        ranks, usable, has_ecg = _ranks(wanted) if wanted else _USUAL_RANKS, [], False
        for channel, signal in enumerate(record.signals):
            name, per_frame = signal.name or "", signal.samples_per_frame or 1
            key, scale = _key(name), _MILLIVOLTS.get((signal.units or "mV").lower())
            is_named = key in ranks or key in _USUAL_RANKS or name.upper().startswith(("ECG", "EKG"))
            if record.frame_rate * per_frame < _LEAST_RATE or not (is_named or (scale and not _NOT_ECG.match(name))):
                continue
            has_ecg = True
            if scale:
                rank = ranks.get(key, len(wanted or _LEADS) + ("ECG" not in name.upper()))
                usable.append((rank, name, channel, Lead(name or "unnamed", channel, per_frame, scale)))
        if allowed := sum(not wanted or _key(name) in ranks for _, name, _, _ in usable):
            ranked = [each[-1] for each in sorted(usable)]
            return cls(record, ranked, allowed, by_frame and record.frame_rate >= _LEAST_RATE)
        if has_ecg:
            asked = f"the lead {listing(wanted, ' or ')}" if wanted else "an ECG lead"
            names = listing(each.name or "unnamed" for each in record.signals)
            raise DataError(f"a record does not have {asked} in mV, uV or V", f"{record.header.stem}: {names}")
        return None

    def without_first(self) -> Self | None:
        """None if no other may be cut from."""
        return replace(self, ranked=self.ranked[1:], allowed=self.allowed - 1) if self.allowed > 1 else None

    @property
    def per_frame(self) -> int:
        """Samples of the first lead, as it is read."""
        return 1 if self.by_frame else self.ranked[0].per_frame

    @property
    def rate(self) -> float:
        """Of the first lead, as it is read."""
        return self.record.frame_rate * self.per_frame

    def signals(self, start: int = 0, stop: int | None = None, with_others: bool = False) -> list[Array]:
        """Those frames of the first lead, or of each, in millivolts and with NaN for a missing sample."""
        leads = self.ranked if with_others else self.ranked[:1]
        found = self.record.read([each.channel for each in leads], start, stop, self.by_frame)
        return [values * np.float32(each.millivolts) for values, each in zip(found, leads, strict=True)]
