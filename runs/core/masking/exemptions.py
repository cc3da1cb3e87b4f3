"""The fields that admins' rules leave alone, since the fold, the approval rules or a resuming client depend on them.

A field is exempt only while it holds what it is meant for. Free text under the same key is masked like any other.
"""

import re

from runs.core.events.event import Event
from runs.core.events.run_ids import RUN_ID
from runs.core.events.types import REPORTED, REWOUND
from runs.core.json.values import Json
from runs.core.token_parts import SPAN_PREFIXES

FIELD_NAME = re.compile("[a-z]+(?:_[a-z]+)*(?:_sha256)?")
TOOL_NAME = re.compile(r"[\w.:/-]+")

_POSITION = re.compile("#?[0-9a-f]+(?:-[0-9]+)?(?:[.][0-9]+)*")  # As the client writes it: 3, 3.1, #9f2c or 9f2c-3.
_NUMBERS = frozenset(
    ("ok", "rejected", "is_total", "duration_ms", "position", "index", "attempt", "write", "expires_in")
)
_TEXTS = {
    "role": re.compile("system|developer|user|assistant|tool"),
    "ok": re.compile("true|false"),
    "seen_in": FIELD_NAME,
    "position": _POSITION,
    "index": _POSITION,
    "state_sha256": re.compile("[0-9a-fA-F]{64}"),
    "approval": RUN_ID,
    "outcome": re.compile("unknown"),
    "span_id": re.compile("[0-9a-f]{16}"),
}
_COUNT = re.compile("[0-9]{1,12}")
_VARIANT = re.compile("[a-z_]{1,20}")
_PRICED_BY = {
    "usage": re.compile("service_tier|speed"),
    "attributes": re.compile(r"(?:gen_ai|llm|openai)\.(?:.*\.service_tier|provider(?:\.name)?|system)"),
}
_IDS = frozenset(("idempotency_key", "parent_run", "linked_run"))
_SPAN_IDS = frozenset(("trace", "id", "parent", "source"))


def is_exempt(event: Event, key: str, value: Json) -> bool:
    """Whether a key of `data` is exempt, in an event of a known type."""
    if isinstance(value, int | float):
        return key in _NUMBERS or key in _IDS or key in ("approval", "tool")
    if not isinstance(value, str):
        return False
    kind, span = event.type.removeprefix(REPORTED), event.data.get("span")
    if key == "name":  # The client finds a durable step again by its place, and checks its name.
        return kind.startswith("step.") and not span and ("position" in event.data or "index" in event.data)
    if key == "tool":  # A span that names no tool or no model gives its own name instead.
        return not span or TOOL_NAME.fullmatch(value) is not None
    if key == "namespace":  # The policy needs it to find the tool's bare name. It tells no more than `tool` does.
        return not span and str(event.data.get("tool")).startswith(f"{value}.")
    if key in ("model", "response_model"):
        return TOOL_NAME.fullmatch(value) is not None and not (isinstance(span, dict) and span.get("name") == value)
    if key == "provider":
        return kind.startswith("model.") and TOOL_NAME.fullmatch(value) is not None
    if key == "to":  # An event's id.
        return kind == REWOUND
    if key == "on_behalf_of":
        return kind == "approval.requested"
    return key in _IDS or (key in _TEXTS and _TEXTS[key].fullmatch(value) is not None)


def is_exempt_within(key: str, member: str, value: Json) -> bool:
    """Whether a member of `usage`, `budget` or `span` is exempt: a count, a flag or one of a span's ids."""
    return isinstance(value, int | float) or (key == "span" and member in _SPAN_IDS and isinstance(value, str))


def is_priced_by(pointer: str, value: Json) -> bool:
    """Whether a value at this pointer into a record is a count of tokens, a service tier or a span's provider."""
    holder, _, name = pointer.removeprefix("/data/").partition("/")
    if holder not in _PRICED_BY or type(value) not in (int, str):
        return False
    if _COUNT.fullmatch(str(value)):
        return name.startswith(SPAN_PREFIXES) if holder == "attributes" else "token" in name.lower() or "cach" in name
    return bool(_PRICED_BY[holder].fullmatch(name) and _VARIANT.fullmatch(str(value).replace(".", "_")))
