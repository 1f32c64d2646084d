"""How many threads are worth starting for work that is spread over files or pictures."""

import os

# Past this, memory for the threads' batches grows and little is gained.
CORES = min(16, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
