"""The WFDB format: a folder of records, whose `.atr` files mark the beats."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import wfdb

from fedchain.api.source import Source
from fedchain.data import beats, signals
from fedchain.data.examples import Examples
from fedchain.data.folders import files_under, patient_in
from fedchain.data.formats import Needs
from fedchain.data.naming import hashed, in_order_met
from fedchain.data.rows import RowSpool
from fedchain.data.schema import ECG_CLASSES, NO_CLASS, Schema
from fedchain.errors import DataError, listing
from fedchain.tensors import Array

SUFFIX = ""
_SCHEMA = Schema(format="WFDB", classes=ECG_CLASSES)
_AAMI = {"N": "NLRej", "S": "AaJS", "V": "VEr", "F": "F", "Q": "/fQ"}
_CLASS_OF = {symbol: ECG_CLASSES.index(name) for name, symbols in _AAMI.items() for symbol in symbols}
# Beats with no AAMI class are no examples, but still time their neighbours.
_UNCLASSIFIED = "?"
_BEATS = [*_CLASS_OF, _UNCLASSIFIED, "B", "n"]
# From the most like lead II.
_LEADS = [
    "MLII",
    "II",
    "ML2",
    "D2",
    "V5",
    "AVF",
    "V6",
    "I",
    "MLI",
    "V4",
    "III",
    "MLIII",
    "V3",
    "V2",
    "V1",
    "AVL",
    "AVR",
]
# A signal with no units counts as millivolts, so only its name tells.
_NOT_ECG = re.compile(r"E[EMO]G|RESP|PLETH|PPG|SP?O2|ABP|ART|BP|CVP|PAP|ICP|CO2|TEMP|ACC", re.IGNORECASE)
_MILLIVOLTS = {"mv": 1.0, "uv": 1e-3, "µv": 1e-3, "μv": 1e-3, "v": 1e3}
# A day's record is never in memory whole.
_PIECE = 1 << 21


@contextmanager
def _reading(part: str, header: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise DataError(f"a record's {part} is missing", Path(error.filename or header).name) from None
    except (ValueError, IndexError, KeyError, TypeError, OverflowError, EOFError) as error:
        raise DataError(f"a record's {part} is truncated or damaged", f"{header.stem}: {error}") from None


def _parts(header: Path) -> list[Path]:
    """The files that hold its signals, its segments' headers among them."""
    with _reading("header", header):
        described = wfdb.read_header(header)
    if isinstance(described, wfdb.SingleSegmentHeader):
        return [header.parent / name for name in {each.file_name for each in described.signals} - {"~"}]
    segments = {header.parent / f"{each.name}.hea" for each in described.segments if each.name != "~"} - {header}
    return [*segments, *(part for each in segments for part in _parts(each))]


def _headers(path: Path) -> tuple[dict[str, Path], dict[str, str]]:
    """By their paths below it, with no suffix; and what else is there."""
    if not path.is_dir():
        header = path.with_suffix(".hea") if path.suffix in (".hea", ".dat", ".atr") else Path(f"{path}.hea")
        return {header.stem: header}, {}
    files, skipped = files_under(path)
    parts = {part for each in files.values() if each.suffix == ".hea" for part in _parts(each)}
    headers = {name[:-4]: each for name, each in files.items() if each.suffix == ".hea" and each not in parts}
    for name, each in files.items():
        if each not in parts and not (name[:-4] in headers and each.suffix in (".hea", ".atr")):
            if each.suffix == ".atr":
                raise DataError("a record has no .hea header", name[:-4])
            skipped[name] = "it is not a record's header, signal or .atr file"
    if not headers:
        raise DataError("the folder holds no WFDB record (no .hea file)")
    return headers, skipped


def _lead_key(name: str) -> str:
    return re.sub(r"^(ECG|EKG|LEAD|[\W_])+(?=.)", "", name.upper())


@dataclass(frozen=True)
class Lead:
    header: Path
    name: str
    channel: int
    rate: float
    length: int | None
    millivolts: float

    @classmethod
    def chosen(cls, header: Path, wanted: list[str] | None = None) -> "Lead":
        """By name, so that the order of a record's leads never matters."""
        with _reading("header", header):
            described = whole = wfdb.read_header(header)
            if not isinstance(whole, wfdb.SingleSegmentHeader):
                described = wfdb.read_multi_segment_headers(header).signal_header
            names = [each.name or "" for each in described.signals]
            scales = [_MILLIVOLTS.get((each.units or "mV").lower()) for each in described.signals]
            if not names or not whole.fs > 0:
                raise ValueError("it lists no signal, or no rate")
        ranks = {_lead_key(name): rank for rank, name in enumerate(wanted or _LEADS)}
        usable = [
            (ranks.get(key, len(ranks) + ("ECG" not in name.upper())), name, channel)
            for channel, name in enumerate(names)
            if scales[channel] and ((key := _lead_key(name)) in ranks or not (wanted or _NOT_ECG.match(name)))
        ]
        if not usable:
            asked = f"the lead {listing(wanted, ' or ')}" if wanted else "an ECG lead"
            raise DataError(f"a record does not have {asked} in mV, uV or V", f"{header.stem}: {listing(names)}")
        _, name, channel = min(usable)
        return cls(header, name or "unnamed", channel, float(whole.fs), whole.n_frames, scales[channel] or 1)

    def signal(self, start: int = 0, stop: int | None = None) -> Array:
        """In millivolts, with NaN for a missing sample."""
        with _reading("signal file", self.header):
            record = wfdb.read_record(
                self.header, layout="uniform", channels=[self.channel], start=start, stop=stop, resolution=32
            )
        return np.asarray(record.signals.values[:, 0] * np.float32(self.millivolts))

    def cut(self, marks: Array | None) -> tuple[Array, Array]:
        """The windows of the marked beats, or of those that it finds, and their samples."""
        shapes, samples, margin, end = [], [], round(4 * self.rate), 0
        for first in range(0, self.length or 1, _PIECE):
            start, last = max(0, first - margin), first + _PIECE if self.length else np.inf
            signal = self.signal(start, min(self.length, first + _PIECE + margin) if self.length else None)
            found, end = start + signals.detect(signal, self.rate) if marks is None else marks, start + len(signal)
            samples.append(found[(first <= found) & (found < min(last, end))])
            shapes.append(signals.windows(signal, self.rate, samples[-1] - start))
        if marks is not None and sum(map(len, samples)) < len(marks):
            raise DataError("a record's signal file is truncated: beats are marked beyond its end", self.header.stem)
        return np.concatenate(shapes), np.concatenate(samples)


def _marks(header: Path, rate: float) -> tuple[Array, Array]:
    """The beats' samples, in order, and their symbols."""
    file = header.with_suffix(".atr")
    with _reading(".atr annotation file", header):
        # wfdb reads a file that is cut short without complaint.
        if not file.read_bytes().endswith(b"\0\0"):
            raise EOFError("it has no end mark")
        annotations = wfdb.read_annotations(file)
    symbols = np.array(annotations.symbols, dtype=str)
    samples = np.rint(annotations.sample_indices * (rate / (annotations.fs or rate))).astype(np.int64)
    places = np.flatnonzero(np.isin(symbols, _BEATS))
    places = places[np.argsort(samples[places], kind="stable")]
    return samples[places], symbols[places]


def _read(path: Path, leads: list[str] | None, pattern: str | None, folder: Path | None, detects: bool) -> Examples:
    (headers, skipped), inputs, labels, samples, used = _headers(path), RowSpool(folder), [], [], Counter[str]()
    for name, header in headers.items():
        lead, marks = Lead.chosen(header, leads), None
        if not detects or header.with_suffix(".atr").exists():
            marks, symbols = _marks(header, lead.rate)
            classes = np.array([_CLASS_OF.get(symbol, NO_CLASS) for symbol in symbols], np.int64)
        is_marked = marks is not None and not (detects and (classes == NO_CLASS).all())
        shapes, found = lead.cut(marks if is_marked else None)
        classes = classes if is_marked else np.zeros(len(found), np.int64)
        rows, whole = beats.described(shapes, found / lead.rate)
        wanted = classes != NO_CLASS
        for why, lost in (("they have no AAMI class", ~wanted), ("the signal has a gap there", wanted & ~whole)):
            skipped |= {f"{name}, {lost.sum():,} beats from sample {found[lost][0]}": why} if lost.any() else {}
        skipped |= {} if len(found) else {name: "it has no beats"}
        inputs.add(rows[wanted[whole]])
        labels.append(classes[wanted & whole])
        samples.append(found[wanted & whole])
        used[f"lead {lead.name} at {lead.rate:g} Hz{'' if is_marked else ', with beats found by FedChain'}"] += 1
    numbers = np.repeat(np.arange(len(headers)), list(map(len, labels)))
    if not len(numbers):
        raise DataError("the records have no beat that can be read", listing(map(": ".join, skipped.items()), "; "))
    identities = hashed(patient_in(name, pattern) if pattern else name for name in headers)
    return Examples(
        _SCHEMA,
        inputs.finish(),
        np.empty(0, np.int64) if detects else np.concatenate(labels),
        in_order_met(identities)[numbers] if pattern else numbers,
        bool(pattern),
        origin={
            "record": np.array([each.stem for each in headers.values()])[numbers],
            "sample": np.concatenate(samples),
        },
        files=np.array(list(headers.values()))[numbers].tolist(),
        skipped=skipped,
        notes=[f"{count:,} of the records: {what}" for what, count in used.most_common()],
        identities=identities[numbers],
    )


def read(path: Path, source: Source, needs: Needs) -> Examples:
    return _read(path, source.leads, source.patient_pattern, needs.cache.folder, detects=False)


def read_inputs(path: Path, schema: Schema) -> Examples:
    return _read(path, schema.reading.leads if schema.reading else None, None, None, detects=True)


def write(examples: Examples, rows: Array, source: Source, target: Path) -> dict[str, Any]:
    """Copy the records that the rows come from, with every other beat's class taken out."""
    by_header: dict[Path, list[int]] = {}
    for row in rows.tolist():
        by_header.setdefault(examples.files[row], []).append(row)
    root = Path(source.path) if Path(source.path).is_dir() else Path(source.path).parent
    for header, own in by_header.items():
        (folder := target / header.parent.relative_to(root)).mkdir(parents=True, exist_ok=True)
        for file in (header, *_parts(header)):
            shutil.copyfile(file, folder / file.name)
        rate = Lead.chosen(header, source.leads).rate
        samples, symbols = _marks(header, rate)
        symbols[~np.isin(samples, examples.origin["sample"][own])] = _UNCLASSIFIED
        kept = wfdb.Annotation(header.stem, "atr", sample_indices=samples, symbols=symbols.tolist(), fs=rate)
        wfdb.write_annotations(folder / f"{header.stem}.atr", kept)
    return {"leads": source.leads, "patient_pattern": source.patient_pattern}
