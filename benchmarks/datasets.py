"""Public data in the forms that the benchmarks need and that nobody publishes whole here."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import resample_poly

from benchmarks.common import DATA
from fedchain.data import wfdb_records
from fedchain.data.schema import HEARTBEAT_SAMPLES

_RATE, _WINDOW = 125, 1250


def heartbeat_rows(record: Path) -> np.ndarray:
    """A MIT-BIH record in the 188-column form, by the recipe of Kachuee, Fazeli and Sarrafzadeh (2018).

    Ten-second windows at 125 Hz are scaled from 0 to 1. Each beat runs from its mark for 1.2 times the window's
    median gap.
    """
    signal, rate = wfdb_records.read_lead(record.with_suffix(".hea"))
    beats = wfdb_records.read(record, None)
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
        marks = wfdb_records.read(DATA / "mitdb" / header.stem, None).origin["sample"]
        rows.append(whole[np.isin(marks, wfdb_records.read(header, None).origin["sample"])])
    np.savetxt(target, np.concatenate(rows), fmt="%.5g", delimiter=",")


def write_heart_indicators(target: Path) -> Path | None:
    """With a column for each category."""
    if not (source := DATA / "heart-indicators/heart_2020_cleaned.csv.gz").exists():
        return None
    table = pd.read_csv(source)
    label = table.pop("HeartDisease")
    pd.get_dummies(table, dtype=int).assign(HeartDisease=label).to_csv(target, index=False)
    return target
