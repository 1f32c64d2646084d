"""Imported once, by the process that all the parts are forked from."""

import gc
from importlib import import_module

from fedchain.federation.parts import ENTRY_POINTS, tune_process

tune_process()
for _module in ("fedchain.local.processes", "fedchain.data.wfdb_records", *(each for each, _ in ENTRY_POINTS.values())):
    import_module(_module)
import_module("fedchain.aggregation.carriers").CIPHERS["BFV"].context()
# A collection in a child would otherwise copy every page that it looks at.
gc.freeze()
