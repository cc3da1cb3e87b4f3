"""The audit CSV: one row a record, safe to open in a spreadsheet."""

import codecs
import re
from collections.abc import Iterable
from typing import NamedTuple

from runs.core.events.records import Record
from runs.core.json.values import Json, as_text, dumps

LONGEST_CELL = 32_000
# The decision, by the record's type. A `reported.*` record decides nothing.
DECISIONS = {
    f"approval.{name}": name for name in ("approved", "rejected", "answered", "voted", "expired", "cancelled", "stale")
}

_FORMULA = re.compile(r"\s*[=+\-@\t\r＝＋－＠]")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_OWN_COLUMN = ("tool", "approval", "reason", "args")


class AuditRow(NamedTuple):
    """The columns, in order."""

    project: str
    run: str
    seq: str
    recorded_at: str
    time: str
    type: str
    by: str
    actor: str
    tool: str
    approval: str
    decision: str
    reason: str
    args: str
    changes: str
    prev: str
    hash: str
    requested_by: str = ""
    approvers: str = ""
    rule: str = ""
    policy_version: str = ""
    risk: str = ""
    digest: str = ""
    requested_args: str = ""
    outcome: str = ""
    data: str = ""
    ran_args: str = ""


HEADER = codecs.BOM_UTF8 + ",".join(AuditRow._fields).encode() + b"\r\n"


def row_of(record: Record, digest: str) -> AuditRow:
    """The columns that come from the record alone."""
    data = record.data
    rest = {key: value for key, value in data.items() if key not in _OWN_COLUMN}
    return AuditRow(
        *(record.project, record.run, str(record.seq), record.recorded_at, record.time or "", record.type, record.by),
        *(record.actor or "", as_text(data.get("tool")), as_text(data.get("approval"))),
        *(DECISIONS.get(record.type, ""), as_text(data.get("reason")), as_json(data.get("args"))),
        *(as_json(record.change), record.prev, digest),
        data=as_json(rest or None),
    )


def as_json(value: Json) -> str:
    return "" if value is None else dumps(value).decode()


def cell(text: str) -> str:
    """Text as a spreadsheet may hold it: no formula, no NUL, and not too long. A second pass changes nothing."""
    if _FORMULA.match(text):
        text = "'" + text
    if len(text) > LONGEST_CELL:
        notice = f"… [cut from {len(text):,} characters: the JSON Lines export is whole]"
        text = text[: LONGEST_CELL - len(notice)] + notice
    return text.replace("\0", "␀")


def encode(row: Iterable[str]) -> bytes:
    """One RFC 4180 line. The csv module looks at each character in turn, which took half of an export's time."""
    return (",".join([text and _quoted(cell(text)) for text in row]) + "\r\n").encode()


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
