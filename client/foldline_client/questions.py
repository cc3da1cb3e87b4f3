"""Questions: a request that a person answers with a value. It is never claimed, and gives no right to run anything."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from uuid import uuid4

from .approvals import STILL_OPEN, Approvals, Request, decision_error
from .changes import value_at
from .errors import MaskedAnswer, NotApproved, ServerError
from .values import Json, holds_mask, present, to_json
from .waiting import Patience

# The `code` of the error for a server from before questions.
NO_QUESTIONS = "no_questions"
_WORDING = {"title", "description", "default", "enumNames"}
_CHOICES = {"enum", "const"}


def question(text: str, schema: Json | None = None, id: str | None = None, **details: Any) -> Request:
    if not isinstance(text, str) or not text.strip():
        raise ValueError("A question needs some text.")
    if not isinstance(schema, dict | None):
        raise TypeError("A question's schema is JSON Schema as a dict, such as Model.model_json_schema() gives.")
    return Request(None, None, id or uuid4().hex, present(question=text, schema=_inlined(to_json(schema)), **details))


def _inlined(schema: Any) -> Any:
    """Put each of `$defs` where it is referred to, since Pydantic writes an enum that way. A form has no references."""
    if not isinstance(schema, dict) or not isinstance(schema.get("$defs"), dict):
        return schema

    def inline(value: Any, unused: Json) -> Any:
        if isinstance(value, list):
            return [inline(item, unused) for item in value]
        if not isinstance(value, dict):
            return value
        if isinstance(unused.get(name := str(value.get("$ref")).removeprefix("#/$defs/")), dict):
            own = {key: item for key, item in value.items() if key != "$ref"}
            return inline({**unused[name], **own}, {key: item for key, item in unused.items() if key != name})
        return {key: inline(item, unused) for key, item in value.items()}

    return inline({key: value for key, value in schema.items() if key != "$defs"}, schema["$defs"])


def obtain_answer(
    approvals: Approvals,
    request: Request,
    patience: Patience,
    first: Json | None = None,
    submit: Callable[[Request, Patience], Json] | None = None,
) -> Any:
    """Submit a question, unless `first` is the reply to that, and wait for its answer. Any other outcome raises."""
    try:
        reply = approvals.poll(request, first or (submit or approvals.submit)(request, patience), patience)
        if reply["status"] != "answered":
            raise decision_error(request, reply)
    except NotApproved as error:
        if error.status in STILL_OPEN:
            approvals.withdraw(request)
        raise
    except ServerError as error:
        if not knows_no_questions(error):
            raise
        message = "This Foldline server is too old to take questions. Upgrade it."
        raise ServerError(message, error.status, NO_QUESTIONS) from None
    return answer_in(reply, request)


def knows_no_questions(error: ServerError) -> bool:
    return error.code == "bad_request" and 'needs a "tool"' in str(error) and "question" not in str(error)


def answer_in(reply: Json, request: Request) -> Any:
    """The person's answer, with our own value for a choice that the form showed masked. Raises if a mask is left."""
    masked = reply.get("masked") or ()
    in_form = [pointer for pointer in masked if pointer.split("/")[1] == "schema"]
    answer = _with_choices(reply["answer"], _masked_choices(in_form, reply, request.details))
    if holds_mask(answer) or any(pointer.split("/")[1] == "answer" for pointer in masked):
        problem = "The answer holds a secret, which Foldline masks and so cannot pass on."
    elif any((_WORDING | _CHOICES).isdisjoint(pointer.split("/")[-2:]) for pointer in in_form):
        problem = "A mask hid part of the question's schema, so the answer may not fit it."
    else:
        return answer
    raise MaskedAnswer(problem, "masked", decided_by=reply.get("decided_by") or "", answer=reply["answer"])


def _masked_choices(pointers: list[str], shown: Json, ours: Json) -> list[tuple[Any, Any]]:
    """Each masked choice as it was shown, and as we sent it."""
    choices = [pointer for pointer in pointers if not _CHOICES.isdisjoint(pointer.split("/")[-2:])]
    try:
        return [(value_at(shown, pointer), value_at(ours, pointer)) for pointer in choices]
    except LookupError:  # A key on the way is masked too.
        return []


def _with_choices(answer: Any, choices: list[tuple[Any, Any]]) -> Any:
    if isinstance(answer, dict):
        return {key: _with_choices(value, choices) for key, value in answer.items()}
    if isinstance(answer, list):
        return [_with_choices(value, choices) for value in answer]
    meant = [ours for shown, ours in choices if shown == answer]
    return meant[0] if meant and all(each == meant[0] for each in meant) else answer
