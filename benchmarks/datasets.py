"""Public data in the forms that the benchmarks need and that nobody publishes whole here."""

from pathlib import Path

import numpy as np
from scipy.signal import resample_poly

from benchmarks.common import DATA
from fedchain.api.source import Source
from fedchain.data import formats
from fedchain.data.examples import Examples
from fedchain.data.leads import Leads
from fedchain.data.schema import HEARTBEAT_SAMPLES
from fedchain.data.wfdb_files import Record

_RATE, _WINDOW = 125, 1250


def _beats(record: Path) -> Examples:
    return formats.read(record, Source(format="WFDB", path=record.name))


def heartbeat_rows(record: Path) -> np.ndarray:
    """A MIT-BIH record in the 188-column form, by the recipe of Kachuee, Fazeli and Sarrafzadeh (2018).

    Ten-second windows at 125 Hz are scaled from 0 to 1. Each beat runs from its mark for 1.2 times the window's
    median gap.
    """
    leads, beats = Leads.of(Record.at(record.with_suffix(".hea"))), _beats(record)
    (signal,), rate = leads.signals(), leads.rate
    signal, marks = resample_poly(signal, _RATE, int(rate)), np.rint(beats.origin["sample"] * _RATE / rate).astype(int)
    rows = np.zeros((len(marks), HEARTBEAT_SAMPLES + 1), np.float32)
    rows[:, -1] = beats.labels
    for window in np.unique(marks // _WINDOW):
        part, places = signal[window * _WINDOW :][:_WINDOW], np.flatnonzero(marks // _WINDOW == window)
        length = min(HEARTBEAT_SAMPLES, int(1.2 * (np.median(np.diff(marks[places])) if len(places) > 1 else 100)))
        for place in places:
            beat = ((signal[marks[place] :][:length] - part.min()) / (np.ptp(part) + 1e-6)).clip(0, 1)
            rows[place, : len(beat)] = beat
    return rows


def write_heartbeats(records: Path, target: Path) -> None:
    """A folder of WFDB records as one Heartbeats file. Beats that a split took out still time the others."""
    rows = []
    for header in sorted(records.glob("*.hea")):
        whole = heartbeat_rows(DATA / "mitdb" / header.stem)
        marks = _beats(DATA / "mitdb" / header.stem).origin["sample"]
        rows.append(whole[np.isin(marks, _beats(header).origin["sample"])])
    np.savetxt(target, np.concatenate(rows), fmt="%.5g", delimiter=",")
