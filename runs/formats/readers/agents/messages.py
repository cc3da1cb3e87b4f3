"""Reads saved conversations: a list of messages, or any number of records that each hold such a list."""

from pathlib import PureWindowsPath

from runs.core.json.values import Json, JsonObject, as_text, fingerprint
from runs.core.masking.excerpts import Excerpt
from runs.core.problems import Problem
from runs.formats.readers.agents.session import Items, Session, run_name
from runs.formats.readers.generic.fields import Fields
from runs.formats.shared import chat
from runs.formats.source import Source

NAME = "messages"
TITLE = "a message list"
KEYS = ("tool_calls", "tool_use_id")

_LISTS = ("messages", "traj", "trajectory", "conversation", "history", "chat_history", "transcript", "input", "items")
_RUN_IDS = ("run_id", "session_id", "conversation_id", "thread_id")
_TASK_IDS = ("instance_id", "task_id", "id")
_TIMES = ("timestamp", "created_at", "time", "ts")
_ROLES = ("system", "developer", "user", "assistant", "tool")


def sniff(source: Source) -> int:
    values = [row.value for row in source.head]
    if source.layout == "table" or not values:
        return 0
    if _is_conversation(values):
        records = chat.objects(values)
        if any(map(_is_home_grown, records)) and not any(isinstance(each.get("content"), list) for each in records):
            return 5
        return 52 if all(map(_may_be_an_event, records)) else 62
    return 62 if all(_split(value) for value in values) else 0


def _is_home_grown(record: JsonObject) -> bool:
    """Whether a call or token counts are right beside the role, where no provider puts them."""
    fields = Fields(record, {}, {})
    return fields.has("output_tokens") or (fields.has("tool") and fields.has("args") and "role" in record)


def _may_be_an_event(record: JsonObject) -> bool:
    """Whether the native reader would lose nothing of this record. If so, that reader comes first."""
    is_text = record.get("type") != "message" or isinstance(record.get("content"), str)
    return "type" in record and is_text and not any(key in record for key in ("tool_calls", "tool_call_id"))


def read(source: Source) -> Items:
    if not (source.head and _split(source.head[0].value)):
        yield from _read_messages(source)
        return
    stem = PureWindowsPath(source.name).name.partition(".")[0] or NAME
    for position, (_, record) in enumerate(source.rows()):
        if found := _split(record):
            yield from _read_record(source, *found, f"{stem}-{position + 1}")
        else:
            source.bad(Problem("bad_record", 'This record holds no list of messages. Put one under "messages".'))


def name_and_digest(messages: list[Json]) -> tuple[Excerpt | None, str]:
    """A conversation's name, and a fingerprint of its start that goes past the system prompt, which many share."""
    flat = [chat.flatten(message) for message in messages[:20]]
    first = next((at for at, message in enumerate(flat) if chat.role_of(message) not in _ROLES[:2]), 0)
    asked: JsonObject = next((message for message in flat if chat.role_of(message) == "user"), {})
    return run_name(asked.get("content")), fingerprint(flat[: first + 1])[:10]


def _is_conversation(values: Json) -> bool:
    if not isinstance(values, list):
        return False
    head = [chat.flatten(value) for value in values[:20]]
    messages = [message for message in head if chat.role_of(message) in _ROLES]
    # A record that has a type of its own and a role is an event in some other log.
    is_plain = all(as_text(message.get("type")) in ("", "message") or "role" not in message for message in messages)
    has_speaker = any(chat.role_of(message) != "tool" for message in messages)
    return has_speaker and is_plain and sum(bool(chat.events_of(value)) for value in head) >= 0.8 * len(head)


def _split(record: Json) -> tuple[list[Json], JsonObject] | None:
    """A conversation's messages, and its record's other fields."""
    if _is_conversation(record):
        return record, {}
    key = next((key for key in _LISTS if _is_conversation(chat.as_dict(record).get(key))), None)
    return (record[key], chat.rest(record, key)) if key and not chat.role_of(record) else None


def _read_messages(source: Source) -> Items:
    """Read one message a row. Those that name their conversation may belong to several, mixed."""
    name, digest = name_and_digest([row.value for row in source.head])
    sessions: dict[str | None, Session] = {}
    run = None
    for position, (_, message) in enumerate(source.rows()):
        run = _first(chat.as_dict(message), _RUN_IDS) or run
        if run not in sessions:
            sessions[run] = Session(source, run, is_saved=True)
            yield from sessions[run].start(None if run else name, {}, digest="" if run else digest)
        # One conversation may be spread over several files, so a position alone would not be unique in it.
        yield from _emit_message(sessions[run], f"#{position}-{digest}" if run else f"#{position}", message)
    for session in sessions.values():
        yield from session.end()


def _read_record(source: Source, messages: list[Json], details: JsonObject, prefix: str) -> Items:
    name, digest = name_and_digest(messages)
    task = _first(details, _TASK_IDS)
    session = Session(source, _first(details, _RUN_IDS) or f"{prefix}-{digest}", is_saved=True)
    # Anthropic's API takes the system prompt beside the messages.
    system = [{"role": "system", "content": details["system"]}] if details.get("system") else []
    yield from session.start(name.after(f"Task {task}: ") if task and name else name, chat.rest(details, "system"))
    for position, message in enumerate(system + messages):
        yield from _emit_message(session, f"#{position}", message)
    session.retold = True
    if usage := chat.usage_of(details.get("usage")):
        firsts = (event["data"] for message in messages for event in chat.events_of(message)[:1])
        if not any("usage" in data for data in firsts):
            session.at("usage")
            yield from session.emit_usage(details.get("model"), usage)
    if isinstance(reward := chat.number(details.get("reward")), int | float):
        session.at("reward")
        yield from session.emit([{"type": "evaluation", "data": {"ok": reward > 0, "reason": f"reward {reward}"}}])
    yield from session.end()


def _emit_message(session: Session, key: str, message: Json) -> Items:
    fields = chat.as_dict(message)
    session.at(key, next((fields[name] for name in _TIMES if fields.get(name)), None))
    events = chat.events_of(message)
    yield from session.emit(events) if events else session.emit_raw("unknown", message, fields.get("type"))


def _first(record: JsonObject, keys: tuple[str, ...]) -> str | None:
    return next((text for key in keys if (text := as_text(record.get(key)))), None)
