"""Counts of the work that a function does. Unlike its time, they are the same on every run."""

import sys
from collections import Counter

from django.db import connection


def calls_of(work):
    """How often each function is called, by name. `copied` counts the items of all copied lists and dicts."""
    counts = Counter()

    def note(frame, event, function):
        if event == "call":
            counts[frame.f_code.co_qualname] += 1
        elif event == "c_call":
            counts[function.__qualname__] += 1
            if function.__qualname__ in ("dict.copy", "list.copy"):
                counts["copied"] += len(function.__self__)

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return counts


def reading_of(work):
    """What the database does: SQLite's steps in tens, or the rows that PostgreSQL reads. Call it in a transaction."""
    if connection.vendor == "postgresql":
        before = _rows_read()
        work()
        return _rows_read() - before
    steps = []
    connection.connection.set_progress_handler(lambda: steps.append(1), 10)
    try:
        work()
    finally:
        connection.connection.set_progress_handler(None, 0)
    return len(steps)


def _rows_read():
    with connection.cursor() as cursor:
        cursor.execute("SELECT SUM(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables")
        return int(cursor.fetchone()[0])
