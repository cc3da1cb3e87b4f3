"""The server's periodic jobs. Each runs on a thread of its own, so there is no worker process to deploy."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import close_old_connections

from accounts import cleanup, second_factor
from approvals import services
from approvals.notifications import outbox
from config.forms import submissions
from runs.importing import otlp_logs
from runs.live import hub
from runs.store import hidden, refold
from runs.upkeep import retention
from runs.workers import pool

Job = Callable[[], object]

# Each job, and the seconds from the end of one call to the next.
JOBS: dict[Job, float] = {
    hub.follow_other_processes: 0.5,
    services.sweep: 0.25,
    outbox.dispatch: 0.5,
    services.note_listeners: 4,
    refold.catch_up_in_background: 5,
    submissions.forget_old: 60,
    otlp_logs.release_overdue: 30,
    hidden.delete_garbage: 10,
    pool.stop_idle: 5,
    retention.sweep: 600,
    cleanup.forget_expired: 3600,
    second_factor.encrypt_stored: 3600,
}

logger = logging.getLogger("foldline")
_once = threading.Lock()


def start() -> None:
    if _once.acquire(blocking=False):
        for job, seconds in JOBS.items():
            name = f"{job.__module__}.{job.__name__}"
            threading.Thread(target=_repeat, args=(name, job, seconds), name=name, daemon=True).start()


def _repeat(name: str, job: Job, seconds: float) -> None:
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
