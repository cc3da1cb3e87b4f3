"""Every setting of the garbage collector, the interpreter and the process. Figures are for CPython 3.11."""

import gc
import os
import resource
import sys
from contextlib import suppress

from runs.workers import pool


def tune_command() -> None:
    # Parsed JSON has no cycles, yet Python looks for them every 700 objects.
    gc.set_threshold(15_000, 10, 10)


def freeze_imports() -> None:
    # Python scans and frees them one by one as it exits, which takes a quarter of a short command's time.
    gc.freeze()


def tune_server(servers: int) -> None:
    """Call this once everything is imported. `servers` is how many server processes share the machine's cores."""
    # Beside a busy thread, a request waits one interval after each query. With the default of 5 ms, a read during
    # batched appends took 100 ms and not 70 at the 95th percentile.
    sys.setswitchinterval(0.0005)
    # Imported objects are never freed, and scanning them makes a full collection pause for 100 to 175 ms, not 50.
    gc.freeze()
    raise_open_file_limit()
    pool.most = most_helpers(os.cpu_count() or 1, servers)


def most_helpers(cores: int, servers: int) -> int:
    """How many processes may parse for one server: one for each thread of bulk work, if its share has the cores."""
    return min(max(cores // servers - 1, 0), 4)


def raise_open_file_limit() -> None:
    """Each waiting runtime is an open file, and the usual limit is 1,024 or less (tests/faults/test_connections.py)."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (65_536, 10_240, hard):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
            return
