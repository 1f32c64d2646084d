"""A WFDB record's files: finding them, and reading its header, signals and beat annotations."""

import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import wfdb

from fedchain.data.folders import files_under
from fedchain.errors import DataError
from fedchain.tensors import Array

# The PhysioNet challenges of 2020 and 2021 begin some headers with `E00001.mat`, a record name that wfdb refuses.
_SUFFIXED_NAME = re.compile(rb"\A((?:[ \t\r]*(?:#.*)?\n)*[ \t]*[-\w]+)\.[-.\w]*")
_NO_FILE = "~"


@contextmanager
def _reading(part: str, header: Path, beside: Sequence[Path] = ()) -> Iterator[Path]:
    """Yields a header that wfdb can parse: the record's own, or a mended copy with links to the files `beside` it."""
    try:
        # wfdb's warning about a date that it cannot parse would put the record's name and date in a log.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            mended, is_suffixed = _SUFFIXED_NAME.subn(rb"\1", header.read_bytes())
            if not is_suffixed:
                yield header
                return
            with tempfile.TemporaryDirectory() as folder:
                for file in beside:
                    Path(folder, file.name).symlink_to(file.absolute())
                (copy := Path(folder, header.name)).write_bytes(mended)
                yield copy
    except FileNotFoundError as error:
        raise DataError(f"a record's {part} is missing", Path(error.filename or header).name) from None
    except (ValueError, IndexError, KeyError, TypeError, OverflowError, EOFError) as error:
        raise DataError(f"a record's {part} is truncated or damaged", f"{header.stem}: {error}") from None


def parts_of(header: Path) -> list[Path]:
    """The files that hold a record's signals, its segments' headers among them."""
    with _reading("header", header) as path:
        described = wfdb.read_header(path)
    if isinstance(described, wfdb.SingleSegmentHeader):
        return [header.parent / name for name in {each.file_name for each in described.signals} - {_NO_FILE}]
    segments = {header.parent / f"{each.name}.hea" for each in described.segments if each.name != _NO_FILE} - {header}
    return list({*segments, *(part for each in segments for part in parts_of(each))})


def headers_under(path: Path) -> tuple[dict[str, Path], dict[str, str]]:
    """The records' headers, by their paths below `path` with no suffix; and the other files, with why each is left."""
    if not path.is_dir():
        is_part = path.suffix in (".hea", ".dat", ".mat", ".atr") and not Path(f"{path}.hea").exists()
        header = path.with_suffix(".hea") if is_part else Path(f"{path}.hea")
        return {header.stem: header}, {}
    files, skipped = files_under(path)
    parts = {part for each in files.values() if each.suffix == ".hea" for part in parts_of(each)}
    headers = {name[:-4]: each for name, each in files.items() if each.suffix == ".hea" and each not in parts}
    for name, each in files.items():
        if each not in parts and not (name[:-4] in headers and each.suffix in (".hea", ".atr")):
            if each.suffix == ".atr":
                raise DataError("a record has no .hea header", name[:-4])
            skipped[name] = "it is not a record's header, signal or .atr file"
    if not headers:
        raise DataError("the folder holds no WFDB record (no .hea file)")
    return headers, skipped


@dataclass(frozen=True)
class Record:
    header: Path
    parts: list[Path]
    frame_rate: float
    frames: int | None
    """None where the header does not say."""
    signals: Sequence[Any]
    """wfdb's description of each. A record of several segments has those of its layout."""

    @classmethod
    def at(cls, header: Path) -> Record:
        with _reading("header", header, parts := parts_of(header)) as path:
            described = whole = wfdb.read_header(path)
            if not isinstance(whole, wfdb.SingleSegmentHeader):
                described = wfdb.read_multi_segment_headers(path).signal_header
            if described and len(described.signals) < described.n_signals:
                raise ValueError("it lists fewer signals than its first line says")
        # A layout header that has lost its record describes signals, and stores none.
        signals = described.signals if described and parts else ()
        return cls(header, parts, float(whole.fs), whole.n_frames, signals)

    @property
    def annotations(self) -> Path:
        return self.header.with_suffix(".atr")

    def read(self, channels: list[int], start: int, stop: int | None, by_frame: bool) -> list[Array]:
        """Those frames of each channel, in its units, with NaN for a missing sample. `by_frame` averages each frame."""
        with _reading("signal file", self.header, self.parts) as path:
            layout = "uniform" if by_frame else "expanded"
            found = wfdb.read_record(path, layout=layout, channels=channels, start=start, stop=stop, resolution=32)
        return list(found.signals.values.T if by_frame else found.signals.values)

    def marks(self, rate: float, symbols: Sequence[str]) -> tuple[Array, Array]:
        """The annotations that have one of these symbols, in order: their samples at this rate, and their symbols."""
        with _reading(".atr annotation file", self.header, [self.annotations]) as path:
            # wfdb reads a file that is cut short without complaint.
            if not self.annotations.read_bytes().endswith(b"\0\0"):
                raise EOFError("it has no end mark")
            found = wfdb.read_annotations(path.with_suffix(".atr"))
        own = np.array(found.symbols, dtype=str)
        # Annotations count frames, unless their file states a rate of its own.
        samples = np.rint(found.sample_indices * (rate / (found.fs or self.frame_rate))).astype(np.int64)
        places = np.flatnonzero(np.isin(own, symbols))
        places = places[np.argsort(samples[places], kind="stable")]
        return samples[places], own[places]
