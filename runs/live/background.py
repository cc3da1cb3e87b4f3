"""Periodic work inside the server, so that there is no worker process to run."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import close_old_connections
from django.utils.module_loading import import_string

logger = logging.getLogger("foldline")

_jobs: dict[str, float] = {"runs.live.watcher.watch": 0.5}
_once = threading.Lock()


def every(seconds: float, job: str) -> None:
    """Have each server call the function at this dotted path, with this pause between two calls."""
    _jobs[job] = seconds


def start() -> None:
    if _once.acquire(blocking=False):
        for job, seconds in _jobs.items():
            threading.Thread(target=_repeat, args=(job, seconds), name=job, daemon=True).start()


def _repeat(name: str, seconds: float) -> None:
    job: Callable[[], object] = import_string(name)
    is_failing = False
    while True:
        try:
            job()
            is_failing = False
        except Exception:
            if not is_failing:  # An outage is logged once, not every second.
                logger.exception("%s failed, and will be tried again", name)
            is_failing = True
        close_old_connections()
        time.sleep(seconds)
