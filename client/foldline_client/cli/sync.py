"""The `sync` command: follows a JSON Lines file of events, and appends each decision to it as one line.

It keeps no cursor. On a restart it reads the file again: the server skips what it has, and the
decisions already in the file say which requests are done.
"""

from __future__ import annotations

import argparse
import codecs
import contextlib
import gzip
import hashlib
import json
import math
import os
import re
import signal
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from ..approvals import STILL_OPEN, Approvals, Request
from ..connection import Connection, checked_id
from ..drivers import in_thread
from ..errors import ConfigurationError, FoldlineError, InDoubt, NoAnswer, NotApproved, ServerError
from ..outbox import BATCH_EVENTS, Outbox, new_event
from ..questions import obtain_answer
from ..spool import Spool
from ..values import Json, parse_strictly, present
from ..waiting import Patience, log
from . import cuts
from .run_ids import run_for_file

SOURCE = "foldline"
POLL_SECONDS = 0.1
LONGEST_BAD_LINE = 256 << 10


def main(options: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not options.file.exists():
        if options.once:
            raise FoldlineError(f"There is no file {options.file}.")
        log.warning("Waiting for %s to appear.", options.file)
    connection = Connection()
    try:
        run = checked_id(options.run) if options.run else _default_run(connection, options)
        follower = Follower(connection, run, options.file, options.timeout, options.once)
        while follower.advance() or not options.once:
            time.sleep(POLL_SECONDS)
    except KeyboardInterrupt:
        return 0
    if not follower.is_at_end:
        log.warning("The last line of %s has no newline yet, so it was not sent.", options.file)
    return 0


def _default_run(connection: Connection, options: argparse.Namespace) -> str:
    # The choice may depend on what the file holds.
    while not options.once and not any(line.strip() for _, line in LogFile(options.file).new_lines()):
        time.sleep(POLL_SECONDS)
    patience = Patience(outage=_longest_outage(options.timeout, options.once))
    return patience.retry(lambda: run_for_file(connection, options.file, _events_of))


def _events_of(path: Path) -> Iterator[Json]:
    """The file's events under the ids that they are sent with, less the requests that were answered as invalid."""
    lines = [(number, line, _answered(line)) for number, line in _whole_lines(path) if line.strip()]
    invalid = {name for _, line, name in lines if name and json.loads(line)["data"].get("status") == "invalid"}
    for number, line, answered in lines:
        try:
            event = _parse_event(line)
        except (ValueError, RecursionError):
            event = {}
        if _is_request(event):
            if (name := str(event.get("id", _request_fields(event).get("id")))) not in invalid:
                yield {**event, "type": "approval.requested", "id": name}
        elif answered is None:
            yield {**event, "id": _line_id(number, line) if event.get("id") is None else str(event["id"])}


def _whole_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    if path.suffix != ".gz":
        yield from LogFile(path).new_lines()
        return
    with contextlib.suppress(EOFError, zlib.error), gzip.open(path) as file:
        yield from ((number, line.removeprefix(codecs.BOM_UTF8)) for number, line in enumerate(file, 1))


class Follower:
    def __init__(self, connection: Connection, run: str, path: Path, timeout: float | None, once: bool) -> None:
        self._file = LogFile(path)
        self._folder = str(path.absolute().parent.resolve())
        self._timeout = timeout
        self._outage = _longest_outage(timeout, once)
        # No spool on disk: the file already holds the events.
        self._outbox = Outbox(connection, run, Spool(None, run))
        self._approvals = Approvals(connection, run, self._outbox)
        self._handled: set[str] = set()
        self._waiting: dict[str, Future[Json]] = {}
        self._scan = LogFile(path)
        self._key_lines = cuts.KeyLines()

    @property
    def is_at_end(self) -> bool:
        return not self._file.has_partial_line

    def advance(self) -> bool:
        """Send the new lines and write back the new decisions. True while a request is unanswered."""
        for _, line in self._scan.new_lines():
            if (answered := _answered(line)) is not None:
                self._handled.add(answered)
        for count, (number, line) in enumerate(self._file.new_lines(), 1):
            self._take(number, line)
            if count % (4 * BATCH_EVENTS) == 0:
                self._outbox.flush(Patience(outage=self._outage))
        for name, decision in list(self._waiting.items()):
            if decision.done() and self._file.append(decision.result()):
                del self._waiting[name]
        self._outbox.flush(Patience(outage=self._outage))
        return bool(self._waiting)

    def _take(self, number: int, line: bytes) -> None:
        if not line.strip() or _answered(line) is not None:
            return
        line_id = _line_id(number, line)
        try:
            event = _parse_event(line)
        except (ValueError, RecursionError) as error:
            log.warning("Line %d is not an event: %s", number, error)
            data = {"code": "bad_line", "message": f"Line {number} is not an event.", "text": self._shown(line)}
            # Older clients sent only the start of a long line under this id.
            self._outbox.put({"id": line_id, "type": "error", "data": data}, may_differ=True)
            return
        if _is_request(event):
            self._ask(event, line)
        else:
            self._outbox.put({**event, "id": line_id if event.get("id") is None else event["id"]})

    def _shown(self, line: bytes) -> str:
        if self._key_lines.is_secret(line):
            return "[a line of a private key]"
        if len(line) > LONGEST_BAD_LINE:
            return f"[a line of {len(line)} bytes]"
        return line.decode(errors="replace")

    def _ask(self, event: Json, line: bytes) -> None:
        fields = _request_fields(event)
        name = event.get("id", fields.get("id"))
        if str(name) in self._handled:
            return
        self._handled.add(str(name))
        if fields.get("tool") is not None:  # The file's folder stands in for the program's, unless it names one.
            fields.setdefault("folder", self._folder)
        request = Request(fields.pop("tool", None), fields.pop("args", None), "" if name is None else str(name), fields)
        try:
            parse_strictly(line)
            # Submit here and not in the thread, so that the request keeps its place among the file's events.
            first = self._approvals.submit(request, Patience(outage=self._outage))
        except (ValueError, ConfigurationError, NotApproved, ServerError) as error:
            if isinstance(error, NoAnswer):
                raise
            if isinstance(error, ServerError) and error.status not in (400, 409, 413, 422):
                raise
            log.warning("Request %s was refused: %s", name, error)
            rejection = _decision(name, "rejected", status="invalid", reason=str(error))
            self._waiting[str(name)] = in_thread(lambda: rejection)
        else:
            self._waiting[str(name)] = in_thread(lambda: self._decide(name, request, first))

    def _decide(self, name: Any, request: Request, first: Json) -> Json:
        patience = Patience(self._timeout, self._outage)
        try:
            if request.is_question:
                answer = obtain_answer(self._approvals, request, patience, first)
                return _decision(name, "answered", status="answered", answer=answer)
            approval = self._approvals.claim(request, self._approvals.wait(request, first, patience), patience)
        except InDoubt as error:
            return _decision(name, "rejected", status="in_doubt", reason=str(error))
        except NotApproved as error:
            if error.status in STILL_OPEN:
                self._approvals.withdraw(request)
            kind = error.status if error.status in ("rejected", "expired", "stale") else "cancelled"
            by = error.decided_by or None
            return _decision(name, kind, status=error.status, reason=error.reason, decided_by=by)
        granted = {"args": approval.args, "edited": approval.edited, "decided_by": approval.decided_by}
        return _decision(name, "approved", status="approved", tool=request.tool, reason=approval.reason, **granted)


def _longest_outage(timeout: float | None, once: bool) -> float:
    return (timeout or 15.0) if once else math.inf


def _line_id(number: int, line: bytes) -> str:
    return f"line-{number}-{hashlib.sha256(line).hexdigest()[:12]}"


def _parse_event(line: bytes) -> Json:
    event = json.loads(line)
    if not isinstance(event, dict):
        raise ValueError("it is not a JSON object")
    return event


def _is_request(event: Json) -> bool:
    return re.sub(r"[._-]", "", str(event.get("type"))).lower() == "approvalrequested"


def _request_fields(event: Json) -> Json:
    fields = {name: value for name, value in event.items() if name not in ("type", "data", "time", "ts", "timestamp")}
    return {**fields, **event["data"]} if isinstance(event.get("data"), dict) else fields


def _decision(name: Any, kind: str, **data: Any) -> Json:
    return {**new_event(f"approval.{kind}", {"approval": name, **present(**data)}), "source": SOURCE}


def _answered(line: bytes) -> str | None:
    """The id of the request that this line answers, if `sync` wrote the line."""
    try:
        event = json.loads(line) if SOURCE.encode() in line else {}
        return str(event["data"]["approval"]) if event["source"] == SOURCE else None
    except (LookupError, RecursionError, TypeError, ValueError):
        return None


class LogFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = self._number = 0
        self._last = b""
        self.has_partial_line = False

    def new_lines(self) -> Iterator[tuple[int, bytes]]:
        """Yield each new whole line with its number. One with no newline yet is still being written."""
        try:
            file = self._path.open("rb")
        except FileNotFoundError:
            return
        with file:
            file.seek(self._offset - len(self._last))
            if file.read(len(self._last)) != self._last:  # It was cut short or replaced.
                self._offset, self._number, self._last = file.seek(0), 0, b""
            for line in file:
                self.has_partial_line = not line.endswith(b"\n")
                if self.has_partial_line:
                    return
                self._offset, self._number, self._last = self._offset + len(line), self._number + 1, line
                yield self._number, line.removeprefix(codecs.BOM_UTF8)

    def append(self, event: Json) -> bool:
        """Append an event as a line. Return False instead while the other writer is in the middle of one."""
        with self._path.open("a+b", buffering=0) as file:
            if size := file.seek(0, os.SEEK_END):
                file.seek(size - 1)
                if file.read(1) != b"\n":
                    return False
            file.write(json.dumps(event).encode() + b"\n")
            os.fsync(file.fileno())
        return True
