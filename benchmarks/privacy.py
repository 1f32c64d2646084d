"""Private training's speed beside Opacus's, and its accuracy."""

import tempfile
from pathlib import Path
from typing import Any

from benchmarks.privacy_accuracy import measure_accuracy
from benchmarks.privacy_speed import measure_speed


async def measure() -> dict[str, Any]:
    cases, speeds = measure_speed()
    with tempfile.TemporaryDirectory() as folder:
        return {"cases": cases, "figures": speeds | measure_accuracy(Path(folder))}
