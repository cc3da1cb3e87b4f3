"""Reads a file of conversations: one message a row, or documents that each hold a list of them."""

from collections.abc import Iterable
from itertools import chain, dropwhile, islice
from pathlib import PureWindowsPath

from runs.core.json.aliases import normalise_key
from runs.core.json.values import Json, JsonObject, as_text
from runs.core.masking.excerpts import Excerpt
from runs.core.text import text_of
from runs.formats import Items, Problem, Source
from runs.formats.mapping import value_at
from runs.formats.readers.agents.session import name_and_digest, run_name
from runs.formats.readers.conversations import documents, streams
from runs.formats.readers.conversations.runtime import Conversation, Runtime
from runs.formats.readers.conversations.turns import Turns, time_of
from runs.formats.readers.generic.fields import NAMES
from runs.formats.readers.generic.kinds import outcome_of
from runs.formats.shared import chat, finding

_RUN_IDS = ("run_id", "session_id", "conversation_id", "thread_id")
_TASK_IDS = ("instance_id", "task_id", "id")
_FOLDERS = ("cwd", "data.context.cwd", "info.directory")
_LOOK_AHEAD = 200

_Exchanges = dict[str, tuple[Turns, list[str]]]  # By its name or first words: a run, and its latest request's words.


def is_documents(source: Source) -> bool:
    """Whether each row holds conversations, rather than being a record of one."""
    head = [row.value for row in source.head]
    holds = [next(documents.conversations_in(value), None) is not None for value in head]
    is_most = len(head) == 1 or 2 * sum(holds) >= len(holds)
    return any(holds) and is_most and (holds[0] or not documents.has_messages(head))


def read(source: Source, runtime: Runtime) -> Items:
    if runtime.split:
        for conversation in runtime.split(row.value for row in source.rows()):
            yield from _read_whole(Turns(source, runtime, conversation.run), conversation)
    elif is_documents(source):
        yield from _read_documents(source, runtime)
    else:
        yield from _read_rows(source, runtime)


def _start(turns: Turns, name: Excerpt | None, records: list[Json], details: JsonObject, digest: str = "") -> Items:
    """Start the run. It is named after its first prompt, if it has no name yet."""
    session, first = turns.session, chat.as_dict(records[0] if records else None)
    if turns.runtime.is_declared:
        name, session.files.folder = _first_prompt(records, turns.runtime), _first(details or first, _FOLDERS)
        session.at("", next(filter(None, map(time_of, [details, *records[:20]])), None))
    elif not (name or session.run or "content" in first):
        name = _first_prompt(records, turns.runtime)
    yield from session.start(name, details, digest=digest)


def _first_prompt(records: list[Json], runtime: Runtime) -> Excerpt | None:
    rewritten = (each for at, record in enumerate(chat.objects(records[:50])) for each in runtime.rewrite(record, at))
    for data in (event["data"] for each in rewritten for event in _events_in(each)):
        if data.get("role") == "user" and not runtime.has_injected(data.get("content")):
            return run_name(data.get("content"))
    return None


def _read_rows(source: Source, runtime: Runtime) -> Items:
    """Read one record a row. Those that name their conversation may belong to several, mixed."""
    head = [row.value for row in islice(source.rows(), _LOOK_AHEAD)]
    records: Iterable[Json] = (row.value for row in source.rows())
    if not runtime.is_declared and _is_newest_first(head, is_all=len(head) < _LOOK_AHEAD):
        if len(head) < _LOOK_AHEAD:
            records = head = head[::-1]
        else:
            source.warn(
                "The messages are listed newest first, and were read in that order. Save them oldest first.",
                on_page=True,
            )
    name, digest = name_and_digest(head)
    opened: dict[str | None, Turns] = {}
    run = _first(chat.as_dict(head[0]), runtime.run) if head else None
    keys = _RUN_IDS + _chat_keys(head)
    for position, record in enumerate(streams.whole(records)):
        run = run if runtime.is_declared else _first_key(chat.as_dict(record), keys) or run
        if run not in opened:
            opened[run] = Turns(source, runtime, run)
            yield from _start(opened[run], None if run else name, head, {}, "" if run else digest)
        # One conversation may be spread over several files, so a position alone would not be unique in it.
        opened[run].position = position
        yield from opened[run].add([record], f"-{digest}" if run else "")
    for each in opened.values():
        yield from each.session.end()


def _chat_keys(head: list[Json]) -> tuple[str, ...]:
    """The keys that tell several chats apart. A lone chat's run keeps the id that earlier imports gave it."""
    records = chat.objects(head)
    keys = [key for key in dict.fromkeys(chain.from_iterable(records)) if normalise_key(key) in NAMES["chat"]]
    return tuple(key for key in keys if len({as_text(record.get(key)) for record in records} - {""}) > 1)


def _is_newest_first(records: list[Json], *, is_all: bool = True) -> bool:
    """Whether their times only fall, back to a prompt."""
    if not records or (is_all and chat.role_of(finding.message_in(records[-1])) not in ("user", "system")):
        return False
    times = [chat.number(time_of(record)) for record in records]
    is_iso = all(isinstance(time, str) and time[4:5] == "-" for time in times)
    is_timed = is_iso or all(isinstance(time, int | float) for time in times)
    return is_timed and times[0] > times[-1] and times == sorted(times, reverse=True)


def _read_documents(source: Source, runtime: Runtime) -> Items:
    stem, number = PureWindowsPath(source.name).name.partition(".")[0] or runtime.name, 0
    exchanges: _Exchanges = {}
    for _, document in source.rows():
        found = documents.conversations_in(document)
        if (first := next(found, None)) is None:
            number += 1
            source.bad(Problem("bad_record", 'This record holds no list of messages. Put one under "messages".'))
        for conversation in chain([first], found) if first else ():
            if not runtime.is_declared and _is_newest_first(conversation.records):
                conversation.records.reverse()
            number, digest = number + 1, name_and_digest(conversation.records)[1]
            named = _first(conversation.details, runtime.run) or _first_key(conversation.details, _RUN_IDS)
            each = Turns(source, runtime, named or f"{stem}-{number}-{digest}")
            if conversation.reply:
                yield from _read_exchange(each, conversation, exchanges, named)
            else:
                yield from _read_whole(each, conversation)
    for each, _ in exchanges.values():
        yield from each.session.end()


def _read_exchange(new: Turns, exchange: Conversation, earlier: _Exchanges, named: str | None) -> Items:
    """Read a request and its response. A request that repeats the one before goes on with that one's run."""
    records, words = exchange.records, [_words(record) for record in exchange.records]
    key = named or next(filter(None, map(_words, filter(documents.is_speech, records))), "")
    each, asked = earlier.get(key) or (None, [])
    ending = each.session.ending if each else None
    if each and ending and ending["type"] != "run.completed" and words[: len(asked)] == asked:  # The one before failed.
        records = records[len(asked) :]
    elif each and len(words) > len(asked) and words[: len(asked)] == asked:
        records = list(dropwhile(_is_from_model, records[len(asked) :]))
    elif not (each and named):
        yield from each.session.end() if each else ()
        each = new
        yield from _start_document(each, exchange)
    earlier[key] = each, words
    yield from each.add([*records, exchange.reply])


def _start_document(turns: Turns, conversation: Conversation) -> Items:
    details, (name, _) = conversation.details, name_and_digest(conversation.records)
    task = _first_key(details, _TASK_IDS)
    name = name.after(f"Task {task}: ") if task and name else name
    yield from _start(turns, name, conversation.records, chat.rest(details, "system"))
    if details.get("system"):  # Anthropic's API takes the system prompt beside the messages.
        yield from turns.add([{"role": "system", "content": details["system"]}])


def _read_whole(turns: Turns, conversation: Conversation) -> Items:
    session, details = turns.session, conversation.details
    yield from _start_document(turns, conversation)
    yield from turns.add(streams.whole(conversation.records))
    session.retold = True
    if (usage := chat.usage_in(details)) and not (turns.counted["input_tokens"] or turns.counted["output_tokens"]):
        session.at("usage")
        yield from session.emit_total(details.get("model"), usage)
    if isinstance(reward := chat.number(details.get("reward")), int | float):
        session.at("reward")
        yield from session.emit([{"type": "evaluation", "data": {"ok": reward > 0, "reason": f"reward {reward}"}}])
    if (error := details.get("error")) or outcome_of(as_text(details.get("status"))) == "failed":
        session.at("status")
        yield from turns.note("run.failed", {"error": chat.message_of(error) or details["status"]})
    yield from session.end()


def _events_in(record: Json) -> list[JsonObject]:
    return chat.events_of(finding.message_in(record))


def _words(record: Json) -> str:
    return "".join(text_of(event["data"].get("content") or "")[:500] for event in _events_in(record))


def _is_from_model(record: Json) -> bool:
    return any(event["type"] in ("model.responded", "tool.called", "reasoning") for event in _events_in(record))


def _first(record: JsonObject, paths: tuple[str, ...]) -> str | None:
    return next((text for path in paths if isinstance(text := value_at(record, path), str) and text), None)


def _first_key(record: JsonObject, keys: tuple[str, ...]) -> str | None:
    return next((text for key in keys if (text := as_text(record.get(key)))), None)
