"""The server's periodic jobs. Each runs on a thread of its own, so there is no worker process to deploy."""

import atexit
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import Error, close_old_connections, connection

from accounts import cleanup, second_factor
from approvals import cost_budget, services
from approvals.notifications import new_failures, outbox
from approvals.slack import connections as slack_connections
from approvals.slack import sync as slack_sync
from config.forms import submissions
from runs.importing import otlp_logs
from runs.live import hub
from runs.store import costs, fold_cache, hidden, refold
from runs.store.postgres import transactions
from runs.upkeep import retention, state_indexing
from runs.workers import pool

Job = Callable[[], object]


def follow_other_processes() -> None:
    """It ends only with its connection, so it reports each sign of life."""
    thread = threading.current_thread()
    assert isinstance(thread, JobThread)

    def on_alive() -> None:
        thread.is_failing = False
        thread.note_progress()

    hub.follow_other_processes(on_alive)


# Each job, and the seconds from the end of one call to the next.
JOBS: dict[Job, float] = {
    follow_other_processes: 0.5,
    transactions.free_lost_runs: 0.5,
    services.sweep: 0.25,
    outbox.dispatch: 0.5,
    slack_sync.dispatch: 0.5,
    slack_connections.keep: 2,
    services.note_listeners: 4,
    cost_budget.halt_on_estimates: 1,
    refold.catch_up_in_background: 5,
    new_failures.announce: 5,
    costs.price_quiet_runs: 10,
    submissions.forget_old: 60,
    fold_cache.release_idle: 60,
    otlp_logs.release_overdue: 30,
    hidden.delete_garbage: 10,
    pool.stop_idle: 5,
    state_indexing.sweep: 2,
    retention.sweep: 600,
    cleanup.forget_expired: 3600,
    second_factor.encrypt_stored: 3600,
}

# Seconds after which a job counts as stuck, if it has neither ended nor had an answer from the database.
STUCK_SECONDS = 30.0
_STUCK_UPKEEP_SECONDS = 900.0  # For those that may spend long on one large run.
_FINISH_SECONDS = 15
_UPKEEP = (refold.catch_up_in_background, retention.sweep, otlp_logs.release_overdue, state_indexing.sweep)

logger = logging.getLogger("foldline")
_once, _exiting = threading.Lock(), threading.Event()


class JobThread(threading.Thread):
    def __init__(self, job: Job, seconds: float) -> None:
        super().__init__(name=f"{job.__module__}.{job.__name__}", daemon=True)
        self.job, self.seconds = job, seconds
        self.is_failing = False
        self._moved_at: float | None = None  # None between two calls.

    def note_progress(self) -> None:
        self._moved_at = time.monotonic()

    @property
    def is_stuck(self) -> bool:
        moved_at, limit = self._moved_at, _STUCK_UPKEEP_SECONDS if self.job in _UPKEEP else STUCK_SECONDS
        return moved_at is not None and time.monotonic() - moved_at > limit

    def run(self) -> None:
        with connection.execute_wrapper(self._watch):
            while not _exiting.is_set():
                self.note_progress()
                self._call()
                self._moved_at = None
                time.sleep(self.seconds)

    def _call(self) -> None:
        try:
            try:
                self.job()
            finally:
                close_old_connections()
            self.is_failing = False
        except Exception:
            if not self.is_failing:  # An outage is logged once, not every second.
                logger.exception("%s failed, and will be tried again", self.name)
            self.is_failing = True

    def _watch(self, execute: Callable[..., Any], *statement: Any) -> Any:
        try:
            return execute(*statement)
        finally:
            self.note_progress()


threads: list[JobThread] = []


def stuck() -> list[str]:
    return [thread.name for thread in threads if thread.is_stuck]


def start() -> None:
    if _once.acquire(blocking=False):
        for job, seconds in JOBS.items():
            threads.append(JobThread(job, seconds))
            threads[-1].start()
        atexit.register(_finish)


def _finish() -> None:
    _exiting.set()
    with suppress(Error):  # What was sent and cannot be noted is sent again.
        outbox.finish(_FINISH_SECONDS)
