"""The WFDB format: a folder of records, whose `.atr` files mark the beats."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import wfdb

from fedchain.api.source import Source
from fedchain.data import beats
from fedchain.data.examples import Examples
from fedchain.data.schema import ECG_CLASSES, Schema
from fedchain.errors import DataError
from fedchain.tensors import Array

SUFFIX = ""
_SCHEMA = Schema(format="WFDB", classes=ECG_CLASSES)
_AAMI = {"N": "NLRej", "S": "AaJS", "V": "VEr", "F": "F", "Q": "/fQ"}
_CLASS_OF = {symbol: ECG_CLASSES.index(name) for name, symbols in _AAMI.items() for symbol in symbols}
# Beats with no AAMI class are no examples, but still time their neighbours.
_UNCLASSIFIED = "?"
_BEATS = [*_CLASS_OF, _UNCLASSIFIED, "B", "n"]
_LEADS = ("MLII", "II")
_MILLIVOLTS = {"mv": 1.0, "uv": 1e-3, "v": 1e3}
_PARTS = (".hea", ".dat", ".atr")


def _headers(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path.with_suffix(".hea")]
    files = [each for each in path.glob("[!.]*") if each.suffix in _PARTS]
    headers = sorted(each for each in files if each.suffix == ".hea")
    if orphans := sorted({each.stem for each in files if each.suffix == ".atr"} - {each.stem for each in headers}):
        raise DataError("a record has no .hea header", orphans[0])
    if not headers:
        raise DataError("the folder holds no WFDB record (no .hea file)")
    return headers


@contextmanager
def _reading(part: str, header: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise DataError(f"a record's {part} is missing", Path(error.filename or header).name) from None
    except (ValueError, IndexError, KeyError, TypeError, OverflowError, EOFError) as error:
        raise DataError(f"a record's {part} is truncated or damaged", f"{header.stem}: {error}") from None


def read_lead(header: Path) -> tuple[Array, float]:
    """Lead II in millivolts, or the first lead where there is no such, and the sampling rate."""
    with _reading("header", header):
        described = wfdb.read_header(header)
        if not isinstance(described, wfdb.SingleSegmentHeader):
            raise DataError("multi-segment records are not available yet", header.stem)
        names = [(each.name or "").upper() for each in described.signals]
        channel = next((names.index(lead) for lead in _LEADS if lead in names), 0)
        units = described.signals[channel].units or "mV"
    if units.lower() not in _MILLIVOLTS:
        raise DataError("a record's lead is not in mV, uV or V", f"{header.stem}: {units}")
    with _reading("signal file", header):
        record = wfdb.read_record(header, layout="uniform", channels=[channel], resolution=32)
    return record.signals.values[:, 0] * np.float32(_MILLIVOLTS[units.lower()]), float(described.fs)


def _annotations(header: Path) -> Any:
    file = header.with_suffix(".atr")
    with _reading(".atr annotation file", header):
        # wfdb reads a file that is cut short without complaint.
        if not file.read_bytes().endswith(b"\0\0"):
            raise EOFError("it has no end mark")
        return wfdb.read_annotations(file)


def _record(header: Path) -> tuple[Array, Array, Array]:
    signal, rate = read_lead(header)
    annotations = _annotations(header)
    symbols = np.array(annotations.symbols, dtype=str)
    is_beat = np.isin(symbols, _BEATS)
    samples = np.rint(annotations.sample_indices[is_beat] * (rate / (annotations.fs or rate))).astype(np.int64)
    labels = np.array([_CLASS_OF.get(symbol, -1) for symbol in symbols[is_beat]], np.int64)
    if len(samples) and not 0 <= samples.min() <= samples.max() < len(signal):
        raise DataError("a record's signal file is truncated: beats are marked beyond its end", header.stem)
    wanted = labels >= 0
    inputs = beats.cut(signal, rate, samples, wanted)
    if not np.isfinite(inputs).all():
        raise DataError("a record has missing samples (NaN) within a beat", header.stem)
    return inputs, labels[wanted], samples[wanted]


def read(path: Path, source: Source | Schema) -> Examples:
    headers = _headers(path)
    inputs, labels, samples = zip(*map(_record, headers), strict=True)
    records = np.repeat(np.arange(len(headers)), [len(each) for each in labels])
    if not len(records):
        raise DataError("the records mark no beats")
    origin = {"record": np.array([each.stem for each in headers])[records], "sample": np.concatenate(samples)}
    return Examples(_SCHEMA, np.concatenate(inputs), np.concatenate(labels), records, origin=origin)


read_inputs = read


def write(examples: Examples, rows: Array, origin: Path, source: Source, target: Path) -> None:
    """Copy the records that the rows come from, with every other beat's class taken out."""
    target.mkdir()
    chosen = np.zeros(len(examples), bool)
    chosen[rows] = True
    headers = _headers(origin)
    for number in np.unique(examples.records[rows]):
        header = headers[number]
        for name in {header.name, *(signal.file_name for signal in wfdb.read_header(header).signals)}:
            shutil.copyfile(header.parent / name, target / name)
        annotations = _annotations(header)
        symbols = np.array(annotations.symbols, dtype=str)
        symbols[np.flatnonzero(np.isin(symbols, list(_CLASS_OF)))[~chosen[examples.records == number]]] = _UNCLASSIFIED
        is_beat = np.isin(symbols, _BEATS)
        kept = wfdb.Annotation(
            header.stem,
            "atr",
            sample_indices=annotations.sample_indices[is_beat],
            symbols=symbols[is_beat].tolist(),
            fs=annotations.fs,
        )
        wfdb.write_annotations(target / f"{header.stem}.atr", kept)
