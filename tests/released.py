"""What release 0.1 stored, unpacked for a test. fixtures/0.1/write.py says what each part is."""

import json
import tarfile
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures" / "0.1"


def unpack(folder):
    with tarfile.open(FIXTURES / "stored.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    # The state remembers where each run's folder is.
    for file in folder.glob("runs/*/runs/*.json"):
        run = json.loads(file.read_text())
        file.write_text(json.dumps(run | {"out": str(folder / "runs" / Path(run["out"]).name)}))
