"""The WFDB format: a folder of records, whose `.atr` files mark the beats."""

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import wfdb

from fedchain.api.source import Source
from fedchain.data import beat_context, beats, qrs
from fedchain.data.beats import BeatForm
from fedchain.data.examples import Examples
from fedchain.data.folders import patient_in
from fedchain.data.formats import Needs
from fedchain.data.leads import Leads
from fedchain.data.naming import hashed, in_order_met
from fedchain.data.rows import RowSpool
from fedchain.data.schema import ECG_CLASSES, NO_CLASS, Schema
from fedchain.data.signals import Trace
from fedchain.data.wfdb_files import Record, headers_under
from fedchain.errors import DataError, listing
from fedchain.tensors import Array

SUFFIX = ""
_AAMI = {"N": "NLRej", "S": "AaJS", "V": "VEr", "F": "F", "Q": "/fQ"}
_CLASS_OF = {symbol: ECG_CLASSES.index(name) for name, symbols in _AAMI.items() for symbol in symbols}
# Beats with no AAMI class are no examples, but still time their neighbours.
_UNCLASSIFIED = "?"
_BEATS = [*_CLASS_OF, _UNCLASSIFIED, "B", "n"]
# In samples. A day's record is never in memory whole.
_PIECE = 1 << 21
# In millivolts.
_LEAST_HEIGHT = 0.1


def _cut(leads: Leads, marks: Array | None, form: BeatForm) -> tuple[Array, Array, Array]:
    """The marked beats, or those that it finds: their samples, their windows, and where each window was cut."""
    frames, per_frame, rate = leads.record.frames, leads.per_frame, leads.rate
    step, margin, pieces = max(1, _PIECE // per_frame), round(4 * leads.record.frame_rate), []
    for first in range(0, frames or 1, step):
        start, stop = max(0, first - margin), min(frames, first + step + margin) if frames else None
        signals, offset = leads.signals(start, stop, with_others=marks is None), start * per_frame
        found = offset + qrs.detect(signals, rate, trusts_first=form == "Marked") if marks is None else marks
        end = min((first + step) * per_frame if frames else np.inf, offset + len(signals[0]))
        samples, trace = found[(first * per_frame <= found) & (found < end)], Trace(signals[0], rate)
        centres = samples - offset if form == "Marked" else trace.centred(samples - offset)
        pieces.append((samples, trace.windows(centres), centres + offset))
    samples, windows, centres = map(np.concatenate, zip(*pieces, strict=True))
    if marks is not None and len(samples) < len(marks):
        cause = "a record's signal file is truncated: beats are marked beyond its end"
        raise DataError(cause, leads.record.header.stem)
    if form != "Marked":
        # A lead that has come off is recorded as a constant about as often as it is marked missing.
        windows[~windows.any(1)] = np.nan
    return samples, windows, centres


@dataclass(frozen=True)
class _Beats:
    """All the beats of one record."""

    samples: Array
    classes: Array
    is_whole: Array
    """Whether each one's window meets no gap."""
    rows: Array
    """Of the whole ones."""
    note: str


def _is_silent(windows: Array) -> bool:
    """A lead that has come off may record noise, which cancels in the median beat."""
    return bool(np.ptp(np.median(windows, axis=0)) < _LEAST_HEIGHT)


def _with_context(rows: Array, form: BeatForm) -> Array:
    return beat_context.added(rows) if form == "InContext" else rows


def _beats_of(leads: Leads, form: BeatForm, predicts: bool) -> _Beats:
    marks, classes, note = None, np.empty(0, np.int64), f"lead {leads.ranked[0].name} at {leads.rate:g} Hz"
    if not predicts or leads.record.annotations.exists():
        marks, symbols = leads.record.marks(leads.rate, _BEATS)
        classes = np.array([_CLASS_OF.get(symbol, NO_CLASS) for symbol in symbols.tolist()], np.int64)
    finds = predicts and (classes == NO_CLASS).all()
    samples, windows, centres = _cut(leads, None if finds else marks, form)
    if finds:
        classes, note = np.zeros(len(samples), np.int64), f"{note}, with beats found by FedChain"
    rows, is_whole = beats.described(windows, centres / leads.rate)
    # Never in training, where one beat's signal would then decide what every other example of its record holds.
    if predicts and len(samples) and (not len(rows) or (form != "Marked" and _is_silent(windows[is_whole]))):
        if (others := leads.without_first()) and len((better := _beats_of(others, form, predicts)).rows):
            return better
        if finds and len(rows):
            # What was found in noise is no beat.
            return _Beats(samples[:0], classes[:0], is_whole[:0], _with_context(rows, form)[:0], note)
    return _Beats(samples, classes, is_whole, _with_context(rows, form), note)


def _read(path: Path, wanted: list[str] | None, pattern: str | None, needs: Needs, predicts: bool) -> Examples:
    (headers, skipped), inputs, form = headers_under(path), RowSpool(needs.cache.folder), needs.beat_form
    read, labels, samples, notes = {}, [], [], Counter[str]()
    for name, header in headers.items():
        if not (leads := Leads.of(Record.at(header), wanted, by_frame=form == "Marked")):
            skipped[name] = "it holds no ECG"
            continue
        found, read[name] = _beats_of(leads, form, predicts), header
        has_class, is_whole = found.classes != NO_CLASS, found.is_whole
        losses = {"they have no AAMI class": ~has_class, "the signal has a gap there": has_class & ~is_whole}
        for why, lost in losses.items():
            skipped |= {f"{name}, {lost.sum():,} beats from sample {found.samples[lost][0]}": why} if lost.any() else {}
        skipped |= {} if len(found.samples) else {name: "it has no beats"}
        inputs.add(found.rows[has_class[is_whole]])
        labels.append(found.classes[has_class & is_whole])
        samples.append(found.samples[has_class & is_whole])
        notes[found.note] += 1
    if not sum(map(len, labels)):
        cause = "the records have no beat that can be read" if read else "no record holds an ECG"
        raise DataError(cause, listing(map(": ".join, skipped.items()), "; "))
    numbers = np.repeat(np.arange(len(read)), list(map(len, labels)))
    identities = hashed(patient_in(name, pattern) if pattern else name for name in read)
    return Examples(
        Schema(format="WFDB", beat_form=form, classes=ECG_CLASSES),
        inputs.finish(),
        np.empty(0, np.int64) if predicts else np.concatenate(labels),
        in_order_met(identities)[numbers] if pattern else numbers,
        bool(pattern),
        origin={"record": np.array(list(read))[numbers], "sample": np.concatenate(samples)},
        files=np.array(list(read.values()))[numbers].tolist(),
        skipped=skipped,
        notes=[f"{count:,} of the records: {what}" for what, count in notes.most_common()],
        identities=identities[numbers],
    )


def read(path: Path, source: Source, needs: Needs) -> Examples:
    return _read(path, source.leads, source.patient_pattern, needs, predicts=False)


def read_inputs(path: Path, schema: Schema) -> Examples:
    wanted = schema.reading.leads if schema.reading else None
    return _read(path, wanted, None, Needs(beat_form=schema.beat_form), predicts=True)


def write(examples: Examples, rows: Array, source: Source, target: Path) -> dict[str, Any]:
    """Copy the records that the rows come from, with every other beat's class taken out."""
    by_header: dict[Path, list[int]] = {}
    for row in rows.tolist():
        by_header.setdefault(examples.files[row], []).append(row)
    root = Path(source.path) if Path(source.path).is_dir() else Path(source.path).parent
    for header, own in by_header.items():
        (folder := target / header.parent.relative_to(root)).mkdir(parents=True, exist_ok=True)
        leads = Leads.of(record := Record.at(header), source.leads, by_frame=examples.schema.beat_form == "Marked")
        assert leads
        for file in (header, *record.parts):
            shutil.copyfile(file, folder / file.name)
        samples, symbols = record.marks(leads.rate, _BEATS)
        symbols[~np.isin(samples, examples.origin["sample"][own])] = _UNCLASSIFIED
        kept = wfdb.Annotation(header.stem, "atr", sample_indices=samples, symbols=symbols.tolist(), fs=leads.rate)
        wfdb.write_annotations(folder / record.annotations.name, kept)
    return {"leads": source.leads, "patient_pattern": source.patient_pattern}
