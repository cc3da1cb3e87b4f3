"""Tells whether a stored run holds this file as it is read today, or another reading of it.

A release may read a file better than the last, and a user may correct its format, encoding or mapping. Records never
change, so the better reading goes to a run of its own. Fields that a release has only added make no other reading.
"""

import re
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from django.db.models import Q

from accounts.models import Project
from runs import formats
from runs.core.events.event import Event
from runs.core.events.records import Record, content_of, decode, key_of
from runs.core.events.run_ids import RUN_ID, to_run_id
from runs.core.events.types import REWOUND
from runs.core.fold.pairing import outcome_of
from runs.core.fold.usage import span_of, stated_counts
from runs.core.json.values import Json, fingerprint, same
from runs.core.text import text_of
from runs.formats.readers import checkpoints, generic, native
from runs.formats.shared import chat
from runs.importing.pipeline import Reading, StagedEvent
from runs.importing.staging import Staging
from runs.models import Run
from runs.store import duplicates, record_lines

# These write a run to one file, in order. Any other format's run may be spread over files that come in any order.
_ONE_FILE = ("claude-code", "codex", "codex-exec", "swe-agent", "mini-swe-agent", "messages")
_PLAIN_TEXT = re.compile(r"[A-Za-z0-9 ._:-]{4,40}")  # The same in a file, however that escapes text.
_OUR_WORDS = ("role", "title", "label", "inferred", "span")
_MOST_NAMESAKES = 20


class Comparison(NamedTuple):
    differs: bool
    # If it agrees: the keys of new events that belong between stored ones, and change nothing of substance.
    late: list[str] | None = None


def stamp_of(reading: Reading) -> str:
    """What decides how a file is read, apart from the file. With an equal stamp, a difference is the file's own."""
    source = reading.source
    return fingerprint([reading.reader.NAME, source.mapping, source.given_encoding, _readers_digest()])[:16]


@cache
def _readers_digest() -> str:
    """Of the readers' code, so that no version has to be raised by hand."""
    files = sorted(Path(formats.__file__).parent.rglob("*.py"))
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def other_ids(run: str) -> Iterator[str]:
    """A run's id, then those for its other readings."""
    yield run
    yield from (to_run_id(f"{run}.reread{number if number > 1 else ''}") for number in count(1))


def needs_comparing(run: Run, reading: Reading) -> bool:
    """False where events are taken as they are, or this very reading made the run."""
    if reading.reader.NAME == native.NAME and run.via in (None, native.NAME):
        return False
    return set(run.imports.values_list("stamp", flat=True)) != {stamp_of(reading)}


def compare(run: Run, reading: Reading, staging: Staging, staged_as: str) -> Comparison:
    name, known, new, late = reading.reader.NAME, set[int](), list[Event](), list[str]()
    moments = set()  # Of the new checkpoints.
    for batch in staging.batches(staged_as):
        keys = [key_of(entry.event) or "" for entry in batch.entries]
        stored = dict(duplicates.stored_under(run, keys))
        for key, entry in zip(keys, batch.entries, strict=True):
            if (record := stored.get(key)) is None:
                new += [entry.event] if name in _ONE_FILE and known and len(new) < 1000 else []
                moments |= {(entry.event.step, entry.event.time)} if name == checkpoints.NAME else set()
                continue
            if not record.via:  # A runtime sent it, so no reading is at fault.
                return Comparison(False)
            # Another reader gives the same start, and then ids of its own.
            if not _agree(record, entry.event, name) or (
                record.via != name and record.type == "run.started" and name != native.NAME
            ):
                return Comparison(True)
            if _gist(record):
                if len(known) > 1 and any(map(_gist, new)):
                    return Comparison(True)
                late, new = late + [key_of(event) or "" for event in new if not _gist(event)], []
            known.add(record.seq)
    if not known and name != checkpoints.NAME:
        return Comparison(_is_read_from(run, reading, staging, staged_as))
    if name not in (*_ONE_FILE, checkpoints.NAME):
        return Comparison(False, [])
    # A shorter copy of the file lacks the run's last records, but then it has nothing new either.
    last = None if name == checkpoints.NAME or (name != "messages" and any(map(_gist, new))) else max(known)
    first = 0 if name != "messages" else sorted(known)[:2][-1]  # The files of one conversation share its start.
    lacking = (each for each in map(decode, record_lines.after(run, first, last)) if each.seq not in known)
    if name == checkpoints.NAME:
        return Comparison(any(each.time and each.change and (each.step, each.time) in moments for each in lacking), [])
    return Comparison(any(each.via == name and _gist(each) for each in lacking), late)


def rewritten(run: Run, entries: list[StagedEvent]) -> int:
    """How many of these the run holds with other words, tokens or results. Only their first version is ever stored."""
    events = {key_of(each.event) or "": each.event for each in entries if each.id_is_enough and not span_of(each.event)}
    stored = duplicates.stored_under(run, list(events))
    return sum(bool(record.via) and not _agree(record, events[key], "") for key, record in stored)


def misread_elsewhere(project: Project, reading: Reading, staging: Staging, run: str) -> Run | None:
    """The run under another id in which an earlier reading put this file: one named after or in it, or its origin."""
    runs = Run.objects.filter(project=project, via__isnull=False)
    first = next(staging.batches(run)).entries[0].event
    if origin := runs.filter(slug=str(first.data.get("parent_run")), via="claude-code", imports=None).first():
        turns = (entry.event for batch in staging.batches(run) for entry in batch.entries if _gist(entry.event))
        if duplicates.stored_under(origin, [key_of(event) or "" for event in list(turns)[-1:]]):
            return origin
    source = reading.source
    mentioned = list(dict.fromkeys(RUN_ID.findall(source.start[:8000])))[:400]
    stem = source.stem[:100]
    named = runs.filter(Q(slug__in=mentioned) | (Q(slug__startswith=f"{stem}-") if RUN_ID.fullmatch(stem) else Q()))
    for each in named.order_by("-id")[:_MOST_NAMESAKES]:
        if needs_comparing(each, reading) and _is_read_from(each, reading, staging, run):
            return each
    return None


def _gist(event: Event) -> list[Json] | None:
    """What an event says of the messages, calls and tokens. None if it says nothing."""
    data = event.data
    if event.type in ("message", "model.responded"):
        words, tokens = text_of(data.get("content") or "").strip(), list((stated_counts(data) or (0, 0))[:2])
        role = data.get("role") if event.type == "message" else "assistant"
        return [role, tokens, words] if words or any(tokens) else None
    # Several spans report one call, and the first to arrive is kept.
    if event.type == "tool.called":
        return [event.type, data.get("tool"), None if span_of(event) else data.get("args")]
    if event.type == "tool.result":
        is_ok = outcome_of(data) == "ok" and not span_of(event)
        return [event.type, outcome_of(data), chat.parsed(chat.plain(data.get("result"))) or None if is_ok else None]
    return [event.type] if event.type == REWOUND else None


def _agree(record: Record, event: Event, name: str) -> bool:
    old, new = _gist(record), _gist(event)
    if record.masked:  # The last item of a gist is the user's own text.
        return same(old and old[:2], new and new[:2]) or (
            old is not None and new is not None and "/data/tool" in record.masked
        )
    if generic.NAME in (name, record.via):  # A mapping may have moved any field.
        return (
            _is_within(content_of(record), content_of(event)) and same(record.change, event.change) and same(old, new)
        )
    return same(old, new)


def _is_within(old: Json, new: Json) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return all(_is_within(value, new.get(key)) for key, value in old.items())
    return old is None or same(old, new)


def _is_read_from(run: Run, reading: Reading, staging: Staging, staged_as: str) -> bool:
    """Whether a run that has none of this file's ids began with the same file, read in another way."""
    first = [each for each in map(decode, record_lines.after(run, 0, 3)) if each.via]
    if first and first[0].via == reading.reader.NAME:  # The next file of a run has the same words, but later times.
        event = next(staging.batches(staged_as)).entries[0].event
        if not first[0].time or first[0].time != event.time:
            return False
    held = [[None if each.id is None or ":" in each.id else each.id, each.data] for each in first]
    words = set(islice(_words_in(held), 50))
    return bool(words) and all(word in reading.source.start for word in words)


def _words_in(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in _OUR_WORDS]
    if isinstance(value, list):
        yield from (word for item in value for word in _words_in(item))
    elif isinstance(value, str) and not value.startswith("start") and (found := _PLAIN_TEXT.match(value)):
        yield found[0].split()[0] if found[0].strip() else ""
