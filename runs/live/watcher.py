"""Hears what other processes write: by LISTEN on PostgreSQL, by one cheap poll on SQLite."""

import time
from typing import Any

from django.db import connection

from runs.live import hub
from runs.models import Run
from runs.store import database

_POLL_SECONDS = 0.05
# A writer reads the clock before it commits, so its `updated` can be older than the last look.
_LOOK_BACK = 5_000_000


def watch() -> None:
    if database.is_sqlite():
        _poll()
    else:
        _listen()


def _poll() -> None:
    version, seen = None, dict[int, int]()
    while True:
        if version != (version := database.fetch("PRAGMA data_version", [])):
            recent = Run.objects.filter(updated__gte=time.time_ns() // 1000 - _LOOK_BACK)
            rows = list(recent.values_list("pk", "project_id", "slug", "last_seq"))
            for pk, project_id, slug, last_seq in rows:
                if last_seq != seen.get(pk) and last_seq != hub.written.get(pk):
                    hub.wake(project_id, hub.topics_of(slug) | {hub.APPROVALS})
            seen = {pk: last_seq for pk, _, _, last_seq in rows}
        time.sleep(_POLL_SECONDS)


def _listen() -> None:
    import psycopg

    parameters: dict[str, Any] = connection.get_connection_params() | {"keepalives_idle": 30}
    with psycopg.connect(**parameters, autocommit=True) as listener:
        listener.execute(f"LISTEN {hub.CHANNEL}")
        hub.wake_all()  # Whatever was said while nobody listened.
        for notice in listener.notifies():
            process, project_id, *topics = notice.payload.split(" ")
            if process != hub.PROCESS:
                hub.wake(int(project_id), set(topics))
