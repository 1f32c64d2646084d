"""The long-running parts by name, so that starting one imports no other."""

import ctypes
import gc
import os
import platform
import resource
import warnings
from pathlib import Path
from typing import Literal

PORT = 7443
AUDIT_PORT = 8443
_FILES = 24_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# In a Pod.
SETTINGS_VARIABLE = "FEDCHAIN_SETTINGS"
CREDENTIALS = Path("/fedchain/credentials")
AUTHORITY = Path("/fedchain/authority")

Part = Literal["coordinator", "edge", "hospital", "premises"]

ENTRY_POINTS: dict[Part, tuple[str, str]] = {
    "coordinator": ("fedchain.federation.coordinator.server", "run_coordinator"),
    "edge": ("fedchain.federation.edge.server", "run_edge"),
    "hospital": ("fedchain.federation.hospital.client", "run_hospital"),
    "premises": ("fedchain.premises.task", "run_task"),
}


def hospital_folder(state: Path, hospital: str) -> Path:
    """Its own, which it can close to others whatever the volume's mode."""
    return state / "hospitals" / hospital


def log_as(prefix: str = "") -> None:
    import logging

    logging.disable(logging.NOTSET)
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s %(levelname)s {prefix}%(message)s", force=True)


def tune_process() -> None:
    """Call before importing torch."""
    # Parts share cores, and the built-in models are too small to gain from more threads.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    # The hub reads the logs, and whether a library warns can depend on a record.
    warnings.simplefilter("ignore", RuntimeWarning)
    # At the default threshold, a quarter of the time to import torch goes on collecting garbage that is not there.
    gc.set_threshold(100_000)
    if platform.libc_ver()[0] == "glibc":
        # With a heap for each thread, each would keep the pages of the largest sum that it has ever held.
        (mallopt := ctypes.CDLL(None).mallopt)(_M_ARENA_MAX, 1)
        # Chunks and pieces come and go by the megabyte, and fresh pages cost more than filling them.
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 16 << 20)
    # An edge holds a connection and an upload for each hospital, and the usual allowance is 1,024 files.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, hard if 0 < hard < _FILES else _FILES), hard))
