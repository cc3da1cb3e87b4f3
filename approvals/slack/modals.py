"""The forms that open in Slack, for a reason or an answer, and reading what was typed into them."""

from collections.abc import Iterator, Mapping
from typing import Any

from approvals.core import questions
from approvals.core.model import Approval
from approvals.core.questions import Field
from approvals.slack import blocks
from runs.core.json.values import Json, JsonObject, as_text, dumps, same
from runs.core.problems import Problem
from runs.core.text import clip

FIRST_FIELD = "0"  # An input's block is named by its place in the form.
_INPUT = "input"
_MOST_BLOCKS, _MOST_BYTES, _LONGEST_TEXT = 100, 100_000, 3000
_MOST_OPTIONS, _MOST_LISTED, _LONGEST_OPTION = 100, 10, 75
_YES_OR_NO = [("true", True, "Yes"), ("false", False, "No")]
# By whether several may be chosen, and whether there are few enough to list.
_CHOOSERS = {
    (False, True): "radio_buttons",
    (False, False): "static_select",
    (True, True): "checkboxes",
    (True, False): "multi_static_select",
}

Values = Mapping[str, Mapping[str, Mapping[str, Any]]]  # A view's `state.values`: by block, then by action.


class BadFields(Exception):
    def __init__(self, errors: dict[str, str]) -> None:
        self.errors = errors  # By block.


def refusal_label(approval: Approval) -> str:
    return "Decline" if approval.request.is_question else "Reject"


def for_reason(approval: Approval, title: str, metadata: str) -> JsonObject:
    field = Field(None, "text", "Reason, for the agent and the log", is_required=False)
    return _modal(refusal_label(approval), metadata, [blocks.rich_text(blocks.line(title)), *_input(0, field)])


def for_answer(approval: Approval, metadata: str) -> JsonObject:
    """Raises TooLong for a form that Slack cannot hold."""
    question = blocks.code(blocks.visible(as_text(approval.request.question), approval.mask_lengths))
    fields = questions.form_of(approval.request.schema)
    inputs = [block for place, field in enumerate(fields) for block in _input(place, field)]
    return _modal("Answer", metadata, [blocks.rich_text(question), *inputs])


def _modal(label: str, metadata: str, content: list[JsonObject]) -> JsonObject:
    if len(content) > _MOST_BLOCKS or len(dumps(content)) > _MOST_BYTES:
        raise blocks.TooLong
    labels = {"title": blocks.plain(label), "submit": blocks.plain(label), "close": blocks.plain("Cancel")}
    return {"type": "modal", **labels, "private_metadata": metadata, "blocks": content}


def _input(place: int, field: Field) -> Iterator[JsonObject]:
    choices = [(str(at), value, blocks.one_line(label)) for at, (value, label) in enumerate(field.choices)]
    if any(not label.strip() or blocks.width(label) > _LONGEST_OPTION for _, _, label in choices):
        # An option cannot hold its label, so the labels are listed whole above, by number.
        numbered = [(key, value, f"{int(key) + 1}. {label}") for key, value, label in choices]
        yield blocks.rich_text(blocks.line("\n".join(label for _, _, label in numbered)))
        choices = [(key, value, _start_of(label)) for key, value, label in numbered]
    choices = _YES_OR_NO if field.kind == "boolean" else choices
    element = _chooser(field, choices) if choices else _text_input(field)
    label = blocks.one_line(field.title.strip() or (field.name or "").strip() or "Your answer")
    hint = {"hint": blocks.plain(blocks.visible(field.description), 2000)} if field.description.strip() else {}
    yield {
        "type": "input",
        "block_id": str(place),
        "label": blocks.plain(label, 2000),
        "optional": not field.is_required,
        "element": element | {"action_id": _INPUT},
        **hint,
    }


def _start_of(label: str) -> str:
    starts = (clip(label, length) for length in range(_LONGEST_OPTION, 0, -1))
    return next(each for each in starts if blocks.width(each) <= _LONGEST_OPTION)


def _text_input(field: Field) -> JsonObject:
    default = as_text(field.default)
    if max(blocks.width(default), field.constraints.get("minLength", 0)) > _LONGEST_TEXT:
        raise blocks.TooLong
    is_prose = field.kind == "text" and not {"format", "pattern"} & field.constraints.keys()
    # Hidden characters in a default would be sent back unseen.
    is_offered = default and "⟦" not in blocks.visible(default)
    return {
        "type": "plain_text_input",
        "multiline": is_prose or "\n" in default,
        **({"initial_value": default} if is_offered else {}),
    }


def _chooser(field: Field, choices: list[tuple[str, Json, str]]) -> JsonObject:
    if len(choices) > _MOST_OPTIONS:
        raise blocks.TooLong
    takes_several = field.kind == "choices"
    options = [{"text": blocks.plain(label, _LONGEST_OPTION), "value": key} for key, _, label in choices]
    defaults = field.default if isinstance(field.default, list) else [] if field.default is None else [field.default]
    chosen = [option for option, each in zip(options, choices, strict=True) if any(same(each[1], d) for d in defaults)]
    element: JsonObject = {"type": _CHOOSERS[takes_several, len(options) <= _MOST_LISTED], "options": options}
    if chosen:
        element |= {"initial_options": chosen} if takes_several else {"initial_option": chosen[0]}
    return element


def _typed(values: Values, place: int) -> list[str]:
    state = values.get(str(place), {}).get(_INPUT, {})
    chosen = state.get("selected_options") or [state.get("selected_option") or state]
    return [as_text(each.get("value")) for each in chosen]


def reason_from(values: Values) -> str:
    return _typed(values, 0)[0].strip()


def answer_from(schema: Json, values: Values) -> Json:
    """Raises BadFields, with a message for each field that does not fit."""
    fields = questions.form_of(schema)
    typed, errors = [_typed(values, place) for place in range(len(fields))], {}
    for place, field in enumerate(fields):
        try:
            _check_alone(schema, field, typed[place])
        except Problem as problem:
            errors[str(place)] = problem.detail
    if errors:
        raise BadFields(errors)
    return questions.answer_from(fields, typed)


def _check_alone(schema: Json, field: Field, texts: list[str]) -> None:
    answer = questions.answer_from([field], [texts])
    if field.name is None:
        questions.check_answer(schema, answer)
    elif answer:
        questions.check_answer({"properties": {field.name: schema["properties"][field.name]}}, answer)
    elif field.is_required:
        raise Problem("bad_answer", f"{field.title or field.name} needs an answer.")
