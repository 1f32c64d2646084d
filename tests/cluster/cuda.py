"""Keeps CUDA's gigabytes out of the images that the tests build.

Real builds take torch from PyTorch's CPU index. A wheelhouse from PyPI has only the CUDA build, which will not import
without NVIDIA's libraries. So their wheels are emptied, and each container gets this environment's copy as a mount.
"""

import json
import sys
import sysconfig
import zipfile
from pathlib import Path

from tests.cluster.programs import run

LIBRARIES = Path(sysconfig.get_path("purelib"), "nvidia")


def empty_wheels(wheelhouse: Path) -> None:
    for wheel in [*wheelhouse.glob("nvidia_*.whl"), *wheelhouse.glob("triton-*.whl")] if LIBRARIES.is_dir() else ():
        with zipfile.ZipFile(wheel) as whole:
            kept = {name: whole.read(name) for name in whole.namelist() if ".dist-info/" in name}
        with zipfile.ZipFile(wheel, "w") as empty:
            for name, content in kept.items():
                empty.writestr(name, content)


def runtime_spec() -> str:
    """The OCI specification that every container's begins from."""
    spec = json.loads(run("ctr", "oci", "spec"))
    # These two are left to the container runtime interface, as they are with no specification.
    del spec["process"]["rlimits"]
    spec["mounts"] = [each for each in spec["mounts"] if each["destination"] != "/run"]
    if LIBRARIES.is_dir():
        inside = "/opt/venv/lib/python{}.{}/site-packages/nvidia".format(*sys.version_info)
        spec["mounts"].append(
            {"destination": inside, "type": "bind", "source": str(LIBRARIES), "options": ["rbind", "ro"]}
        )
    return json.dumps(spec)
