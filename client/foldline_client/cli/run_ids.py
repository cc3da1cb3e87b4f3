"""Chooses the run id for a `sync` file or a `hook` session when no `--run` is given.

The id is `to_run_id` of the name. Older clients used `as_id`, which gives some different names one id. A file or a
session that already has a run under that old id stays in it, so that its approvals, budget and halt still hold.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from ..connection import REPLY_TIMEOUT, Connection, as_id, to_run_id
from ..errors import ServerError
from ..link import BRIEFLY
from ..outbox import REFUSED_PREFIX
from ..spool import spool_folder
from ..values import Json, matches
from ..waiting import log

# Starts the id of the `run.started` event that `CommandGate.name_run` sends. Older clients used no prefix.
START_PREFIX = "start-"
_COMPARED = ("content", "name", "tool", "args", "result", "change")


def run_for_session(connection: Connection, host: str, session: str, title: str) -> str:
    """The old id is kept if an older client began that run under the same title."""
    old, new = as_id(f"{host}-{session}"), to_run_id(f"{host}-{session}")
    # An old id that kept no letter or digit of the session was shared by every such session.
    if old == new or not re.search("[A-Za-z0-9]", session):
        return new
    first = _first_record(connection, old, BRIEFLY)
    if first is None or first["id"].startswith(START_PREFIX):
        return new
    return old if first["type"] != "run.started" or _content(first).get("name") == title else new


def run_for_file(connection: Connection, file: Path, events_of: Callable[[Path], Iterable[Json]]) -> str:
    """The old id is kept if that run holds the events of this file, or of a copy that was rotated away.

    `events_of` gives each event with the id that it is sent under. The choice is noted beside the spool, since the
    next rotation may leave no copy.
    """
    old, new = as_id(file.stem), to_run_id(file.stem)
    if old == new or not _first_record(connection, old):
        return new
    note = spool_folder(connection) / f"sync-{connection.fingerprint(str(file.parent.resolve() / file.name))}.run"
    if os.path.lexists(note):
        return old
    if _first_record(connection, new):
        return new
    sent, refused = _sent(connection.records(old))
    for path in [file, *_rotated_copies(file)]:
        with contextlib.suppress(OSError):
            if _came_from(sent, refused, events_of(path)):
                _write_note(note, old)
                return old
    log.warning("This file goes to run %s, since run %s holds other events. To add to it, pass --run %s", new, old, old)
    return new


def _rotated_copies(file: Path) -> list[Path]:
    """Files beside it that are named as rotation names them: `a.jsonl.1`, `a.jsonl-20260301.gz`, `a.1.jsonl`."""
    name, stem, suffix = map(re.escape, (file.name, file.stem, file.suffix))
    rotated = re.compile(rf"{name}[._~-].*|{stem}[._-](\d[\dT._-]*|old|bak){suffix}(\.gz)?")
    try:
        return sorted(path for path in file.parent.iterdir() if rotated.fullmatch(path.name) and path.is_file())
    except OSError:
        return []


def _write_note(note: Path, run: str) -> None:
    with contextlib.suppress(OSError):
        note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        note.write_text(run)


def _first_record(connection: Connection, run: str, timeout: float = REPLY_TIMEOUT) -> Json | None:
    try:
        return next(iter(connection.get(run, "/events", limit=1, timeout=timeout)["events"]), None)
    except ServerError as error:
        if error.status == 404 and error.code:
            return None
        raise


def _sent(records: Iterable[Json]) -> tuple[dict[tuple[bool, str], Json], int]:
    """The content of the events that were sent to a run, and how many more it refused."""
    sent: dict[tuple[bool, str], Json] = {}
    refused = 0
    for record in records:
        if record["id"].startswith("~"):  # The server made this id, and `sync` sends no event without one.
            continue
        if record["id"].startswith(REFUSED_PREFIX):
            refused += 1
        elif record["type"] == "approval.requested" or not record["type"].startswith(("approval.", "console.")):
            sent[_key(record)] = _content(record)
    return sent, refused


def _came_from(sent: dict[tuple[bool, str], Json], refused: int, events: Iterable[Json]) -> bool:
    """Whether the last event sent to the run is in the file, and every earlier one of the file is in the run."""
    last = next(reversed(sent), None)
    for event in events:
        stored, ours = sent.get(_key(event)), _content(event)
        # Files that number their own events share ids, so the content must agree too.
        if stored is None or not all(matches(stored[key], ours[key]) for key in stored.keys() & ours.keys()):
            if (refused := refused - 1) < 0:
                return False
        elif _key(event) == last:
            return True
    return False


def _key(event: Json) -> tuple[bool, str]:
    """A request and another event may have the same id."""
    return event.get("type") == "approval.requested", event["id"]


def _content(event: Json) -> Json:
    fields = {**event, **event["data"]} if isinstance(event.get("data"), dict) else event
    return {key: fields[key] for key in _COMPARED if key in fields}
