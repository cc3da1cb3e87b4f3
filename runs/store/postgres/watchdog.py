"""Cuts this process's connections that have gone silent, and keeps its busy transactions alive.

No statement has a time limit. When one has had no answer for a while, a new connection asks the database whether it
is still working on it. TCP's keep-alives would not do: a proxy answers them for a database that is gone.
"""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import make_conninfo

from runs.store.postgres import seconds
from runs.store.postgres.link import Link, Session, shared

_WORKING = """
    SELECT pid, backend_start FROM pg_stat_activity
    WHERE pid = ANY(%s) AND (
        coalesce(wait_event, '') NOT IN ('ClientRead', 'ClientWrite')
        OR clock_timestamp() - state_change < %s * interval '1s'
    )
"""
_END = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = %s AND backend_start = %s"

logger = logging.getLogger("foldline")
_threads: dict[str, threading.Thread] = {}


def start(parameters: Callable[[], dict[str, Any]]) -> None:
    """Start watching, unless this process does already. `parameters` gives those of a new connection."""
    with shared.lock:
        if "watchdog" not in _threads or not _threads["watchdog"].is_alive():
            _spawn("watchdog", _watch, parameters())


def end_session(asking: psycopg.Connection[Any], session: Session | None) -> None:
    """End a session that we have lost, so that it gives up its locks and can no longer commit."""
    if session:
        asking.execute(_END, session)


def _spawn(name: str, work: Callable[..., None], *arguments: Any) -> None:
    _threads[name] = threading.Thread(target=work, args=arguments, name=name, daemon=True)
    _threads[name].start()


def _watch(parameters: dict[str, Any]) -> None:
    while True:
        time.sleep(seconds.TICK)
        shared.time += seconds.TICK
        try:
            _look(parameters)
        except RuntimeError as error:  # No thread can be started just now.
            logger.warning("The database's connections could not be checked: %s", error)


def _look(parameters: dict[str, Any]) -> None:
    """Nothing here waits for the network. That is left to other threads: one at most for a connection, and one more."""
    suspects = []
    for link in shared.links():
        if (limit := link.limit) is not None:
            if link.silence() > limit:
                link.cut()
        elif link.silence() > seconds.ANSWER:
            suspects.append(link)
        elif link.transaction_id and link.silent_since is None and time.monotonic() - link.last_used > seconds.PING:
            threading.Thread(target=link.keep_transaction_alive, name="ping", daemon=True).start()
    if suspects and not ("inquiry" in _threads and _threads["inquiry"].is_alive()):
        _spawn("inquiry", _inquire, suspects, parameters)


def _inquire(suspects: list[Link], parameters: dict[str, Any]) -> None:
    since = {link: link.silent_since for link in suspects if link.silent_since is not None}
    try:
        with Link.connect(**parameters) as asking, asking.within(2 * seconds.ANSWER):
            pids = [link.session.pid for link in since if link.session]
            working = set(asking.execute(_WORKING, [pids, seconds.ANSWER / 2]).fetchall())
            time.sleep(seconds.TICK)  # For an answer that is on its way.
            lost = [link for link in since if link.session not in working and link.silent_since == since[link]]
            _cut(lost)
            for link in lost:
                end_session(asking, link.session)
    except psycopg.Error as error:
        if _is_unreachable(error, parameters):
            _cut([link for link in since if link.silence() > seconds.UNREACHABLE])
    time.sleep(seconds.ANSWER / 2)


def _cut(links: list[Link]) -> None:
    for link in links:
        logger.warning("A connection to the database has gone silent, and is given up.")
        link.cut()


def _is_unreachable(error: psycopg.Error, parameters: dict[str, Any]) -> bool:
    """A database that turns a new connection away, as when it has too many, may well be serving the old ones."""
    if isinstance(error, psycopg.errors.ConnectionTimeout):
        return True
    address = make_conninfo("", **{name: value for name, value in parameters.items() if isinstance(value, str | int)})
    return pq.PGconn.ping(address.encode()) == pq.Ping.NO_RESPONSE
