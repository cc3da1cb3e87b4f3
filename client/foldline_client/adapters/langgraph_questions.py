"""Asks a plain `interrupt()` as a question, whose answer resumes the graph."""

from __future__ import annotations

import itertools
import json
from dataclasses import replace
from typing import Any

from langgraph import errors

from ..approvals import Request
from ..errors import MaskedAnswer
from ..questions import answer_in, obtain_answer, question
from ..values import to_json
from ..waiting import Patience
from .desk import Desk
from .langgraph_recorder import Raised

_TEXT_KEYS = ("question", "message", "prompt", "summary")


class Questions:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._open: dict[str, tuple[Request, Request]] = {}  # By interrupt: the question, and as it was numbered.
        self._used: set[str] = set()
        self._last_answered: list[str] = []
        self._refusals: dict[str, str] = {}

    def request_for(self, id: str, raised: Raised) -> Request | None:
        """The question for an interrupt. None for one that asks to run a tool, which only an approval allows."""
        value = to_json(raised.value)
        if _names_a_tool(value):
            return None
        text, schema = _form_of(value, raised)
        asked = question(text, schema, "question", summary=self._refusals.get(id), step=raised.source)
        asked = replace(asked, id=f"question-{self._desk.name(id, asked.details)}")
        if id not in self._open or self._open[id][0] != asked:
            self._open[id] = asked, self._numbered(asked)
        return self._open[id][1]

    def wait(self, request: Request) -> Any:
        run = self._desk.run
        run.journal.ready(None)
        return obtain_answer(self._desk.approvals, request, Patience(run.timeout), submit=self._desk.submit)

    def note_answered(self, ids: list[str]) -> None:
        self._last_answered = ids
        self._used.update(self._open.pop(id)[1].id for id in ids)

    def take_refusal(self, error: Exception) -> bool:
        """Whether a `response_schema` has turned the last answer down. The question then comes again, and says why."""
        is_invalid_resume = getattr(errors, "is_invalid_resume", None)
        if not (self._last_answered and is_invalid_resume and is_invalid_resume(error)):
            return False
        invalid: Any = error
        faults = "; ".join(": ".join([*map(str, each["loc"]), each["msg"]]) for each in invalid.errors())
        self._refusals |= dict.fromkeys(self._last_answered, f"The last answer was not accepted. {faults}")
        self._last_answered = []
        return True

    def _numbered(self, request: Request) -> Request:
        """Under its first id that is not used up. An answer or a decline stands, and after silence it asks again."""
        for attempt in itertools.count(1):
            numbered = replace(request, id=f"{request.id}-{attempt}")
            if numbered.id not in self._used and self._stands(numbered):
                break
        return numbered

    def _stands(self, request: Request) -> bool:
        found = self._desk.look_up(request.id)
        if found.get("status") != "answered":
            return found.get("status") in (None, "pending", "rejected") or self._desk.take_expiry(request.id)
        try:
            answer_in(found, request)
        except MaskedAnswer:
            return False
        return True


def _names_a_tool(value: Any) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, list) and any(map(_names_a_tool, value))
    is_named = any(isinstance(value.get(key), str) for key in ("tool", "action"))
    return is_named or "action_request" in value


def _form_of(value: Any, raised: Raised) -> tuple[str, Any]:
    """The text and the schema. What else the value holds is shown under the text, since the answer may turn on it."""
    schema, text, rest = raised.schema, f"{raised.source} asks for input.", value
    if isinstance(value, str):
        text, rest = value if value.strip() else text, None
    elif isinstance(value, dict):
        rest = dict(value)
        if key := next((key for key in _TEXT_KEYS if isinstance(rest.get(key), str) and rest[key].strip()), None):
            text = rest.pop(key)
        if schema is None and isinstance(rest.get("schema"), dict):
            schema = rest.pop("schema")
    return (text if rest in (None, {}) else f"{text}\n\n{json.dumps(rest, indent=2, ensure_ascii=False)}"), schema
