"""Finds our fields in a home-grown record: by the mapping, else by the names in common use."""

import re
from collections.abc import Callable

from runs.core.json.aliases import normalise_key
from runs.core.json.values import Json, JsonObject, plausible_number
from runs.formats.files.any_case import names_in
from runs.formats.mapping import value_at
from runs.formats.shared import chat
from runs.formats.shared.file_records import parse_embedded

NAMES = chat.Aliases(
    type="type event_type event kind event_name event_kind record_type msg_type message_type hook_event_name "
    "evt etype op operation category",
    time="time ts timestamp @timestamp created_at created occurred_at event_time logged_at datetime date_time at "
    "when t started_at start_time asctime recorded_at updated_at ts_ms time_ms timestamp_ms date",
    run="run run_id workflow_id session_id conversation_id thread_id trace_id execution_id episode_id job_id "
    "session conversation episode",
    chat="chat_id conv_id convo_id dialog_id dialogue_id chat_session_id conversation_uuid",
    id="id event_id uuid event_uuid _id",
    actor="actor agent agent_name agent_id node worker",
    step="step step_id step_index step_number turn_id turn iteration",
    call="call_id tool_call_id tool_use_id correlation_id invocation_id action_id span_id request_id",
    parent="parent_id parent_event_id parent_span_id parent caused_by",
    state="state state_after new_state snapshot state_snapshot agent_state scratchpad memory_buffer memory",
    delta="state_delta state_update state_changes state_patch delta patch",
    tool="tool tool_name function function_name fn action name",
    args="args arguments tool_args tool_input action_input input inputs params parameters kwargs args_json "
    "arguments_json input_json",
    result="result tool_result tool_output tool_response output outputs observation response return_value "
    "final_answer answer result_json output_json",
    error="error error_message err exception error_msg error_json",
    ok="ok success succeeded status outcome",
    failed="is_error failed exit_code returncode",
    role="role speaker sender",
    content="content text message msg user_content completion",
    prompt="prompt input query question",
    model="model model_name model_id llm",
    input_tokens="input_tokens prompt_tokens tokens_in in_tokens tokens_input tokens_prompt",
    output_tokens="output_tokens completion_tokens tokens_out out_tokens tokens_output tokens_completion",
    cost="cost cost_usd total_cost",
    logged="msg message",
    subtype="event_type kind span_kind span_type step_type name",
    calls="tool_calls",
    name="name step_name node_name subagent_name task title",
).names
PAYLOADS = names_in("data payload details detail attributes properties fields body extra event attrs")
# Objects that are kept whole, though a field may be read from them.
_COUNTS = ("usage", "tokenusage", "usagemetadata", "tokens")
_SIDE_OBJECTS = (*_COUNTS, "meta", "metadata", "context", "ctx")
_IN_SIDE_OBJECTS = ("run", "actor", "model", "input_tokens", "output_tokens", "cost")
_SHORT_NAMES = {"input_tokens": ("input", "prompt", "in"), "output_tokens": ("output", "completion", "out")}
# In a payload these names mean something else, such as the type of a file or the time of a flight.
_OUTER_ONLY = ("type", "logged", "time", "id")
_GROUPED = re.compile(r"([1-9]\d{0,2}([,.'\u2019\s])\d{3}(?:\2\d{3}){0,2})(?:(?!\2)[.,](\d+))?")
_DECIMAL = re.compile(r"\d{0,12}[.,]?\d{1,30}(?:[eE][+-]?\d{1,2})?")

Accept = Callable[[Json], bool]


def is_scalar(value: Json) -> bool:
    return type(value) in (str, int, float) and value != ""


def is_given(value: Json) -> bool:
    return value is not None


class Fields:
    """One record, with its payload's keys moved to the top level. What is not taken stays in `rest`."""

    def __init__(self, record: JsonObject, mapped: JsonObject | None = None, guesses: JsonObject | None = None) -> None:
        self.record, self.mapped, self.guesses = record, mapped or {}, {} if guesses is None else guesses
        self.rest = dict(record)
        self.keys = {normalise_key(key): key for key in record}
        self.inner: dict[str, str] = {}  # The paths of the keys that came from the payload.
        self.payload = ""
        for name in PAYLOADS:
            if name in self.keys and isinstance(payload := parse_embedded(record[self.keys[name]]), dict):
                self.record = {**record, self.keys[name]: payload}  # A database may have held it as text.
                self._flatten(self.keys[name], payload)
                break

    def _flatten(self, holder: str, payload: JsonObject) -> None:
        self.payload = normalise_key(holder)
        del self.rest[holder]
        for key, value in payload.items():
            own = key if key not in self.rest else f"{holder}.{key}"
            self.rest[own], self.inner[own] = value, f"{holder}.{key}"
            if self.keys.get(normalise_key(key)) not in self.rest:
                self.keys[normalise_key(key)] = own

    def find(self, field: str, accept: Accept = is_given) -> str | None:
        """The key in `rest` that holds a field, going by its name."""
        keys, rest = self.keys, self.rest
        for name in NAMES[field]:
            if name in keys and (key := keys[name]) in rest and accept(rest[key]):
                is_outer = key not in self.inner or self.payload == "event"
                if is_outer or field not in _OUTER_ONLY:
                    return key
        return None

    def has(self, field: str, accept: Accept = is_given) -> bool:
        if field in self.mapped:
            return bool(self.mapped[field]) and accept(value_at(self.record, self.mapped[field]))
        return self.find(field, accept) is not None

    def take(self, field: str, accept: Accept = is_given, *, keep: bool = False) -> Json:
        """Return a field's value, and remove it from `rest` unless `keep` is set."""
        if field in self.mapped:
            value = value_at(self.record, self.mapped[field]) if self.mapped[field] else None
            if not accept(value):
                return None
            if not keep and self.rest.get(key := self.mapped[field].rpartition(".")[2]) is value:
                self.rest.pop(key, None)
            return value
        if (key := self.find(field, accept)) is None:
            return self._from_side_objects(field, accept) if field in _IN_SIDE_OBJECTS else None
        self.guesses.setdefault(field, self.inner.get(key, key))
        return self.rest[key] if keep else self.rest.pop(key)

    def take_text(self, field: str) -> str | None:
        return None if (value := self.take(field, is_scalar)) is None else str(value)

    def _from_side_objects(self, field: str, accept: Accept) -> Json:
        for side in _SIDE_OBJECTS:
            if side in self.keys and isinstance(holder := self.rest.get(self.keys[side]), dict):
                names = (*NAMES[field], *_SHORT_NAMES.get(field, ())) if side in _COUNTS else NAMES[field]
                for key, value in holder.items():
                    if normalise_key(key) in names and accept(value):
                        path = self.inner.get(self.keys[side], self.keys[side])
                        self.guesses.setdefault(field, f"{path}.{key}")
                        return value
        return None

    def data(self, ours: JsonObject) -> JsonObject:
        """Our fields, then all that is left. A key that clashes with ours gets the prefix `source_`."""
        data = {key: value for key, value in ours.items() if value is not None}
        for key, value in self.rest.items():
            while key in data and data[key] is not value:
                key = f"source_{key}"
            data[key] = value
        return data


def run_path(head: list[JsonObject]) -> str:
    """The path of the run's id, if the file has one. One path serves the whole file: a stray `job_id` is no run."""
    paths, chats = [], []
    for record in head:
        fields = Fields(record)
        fields.take("run", is_scalar)
        paths.append(fields.guesses.get("run", ""))
        chats += [(chat_id, fields.guesses["chat"])] if (chat_id := fields.take_text("chat")) else []
    if not any(paths) and len(dict(chats)) > 1 and 2 * len(chats) >= len(head):  # One chat is named after its file.
        return str(chats[0][1])
    return next((path for path in paths if path and (path == paths[0] or 2 * paths.count(path) >= len(paths))), "")


def usage_in(fields: Fields) -> JsonObject | None:
    """The usage, from the record's own fields or from the provider's reply that it holds."""
    if usage := _counts(fields):
        return usage
    reply = chat.flatten(fields.take("result", keep=True) or fields.rest.get("raw") or fields.rest.get("raw_response"))
    return _counts(Fields(reply)) if isinstance(reply, dict) else None


def _counts(fields: Fields) -> JsonObject | None:
    counts = {
        "input_tokens": count_in(fields.take("input_tokens", _is_number, keep=True)),
        "output_tokens": count_in(fields.take("output_tokens", _is_number, keep=True)),
        "cost": price_in(fields.take("cost", _is_number, keep=True)),
    }
    given = chat.as_dict(fields.rest.get("usage"))
    if "cache_read_input_tokens" in given and "input_tokens" not in fields.mapped:  # Anthropic's are counted apart.
        counts["input_tokens"] = (chat.usage_of(given) or {}).get("input_tokens")
    return {name: count for name, count in counts.items() if count is not None} or None


def _is_number(value: Json) -> bool:
    return count_in(value) is not None or price_in(value) is not None


def count_in(value: Json) -> float | None:
    """Parse a token count. It is whole, so any mark before three digits can only separate thousands."""
    if not isinstance(value, str | float) or (isinstance(value, float) and value.is_integer()):
        return plausible_number(value)
    number = _number(str(value).strip())
    return int(number) if number is not None and number.is_integer() else None


def price_in(value: Json) -> float | None:
    """Parse a cost. `1,200` could be either of two, so it is none."""
    if not isinstance(value, str):
        return plausible_number(value)
    text = value.replace("USD", "").strip().strip("$€£").strip()
    return None if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) else _number(text, is_whole=False)


def _number(text: str, *, is_whole: bool = True) -> float | None:
    if (is_whole or not _DECIMAL.fullmatch(text)) and (grouped := _GROUPED.fullmatch(text)):
        text = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
    return plausible_number(float(text.replace(",", "."))) if _DECIMAL.fullmatch(text) else None
