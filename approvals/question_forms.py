"""A question's form on its card: the inputs with what is typed in them, and an answer as it is shown."""

from collections.abc import Sequence
from typing import NamedTuple

from django.http import QueryDict

from approvals.core import questions
from approvals.core.model import Approval
from approvals.core.questions import Field
from runs.core.json.values import Json, as_text, same

Typed = Sequence[Sequence[str]]  # The texts of each field, as `questions.answer_from` takes them.

_MOST_BUTTONS = 12  # One choice among more than these is a menu.
_FORMATS = {
    "email": "An e-mail address",
    "uri": "A URL",
    "date": "A date, such as 2026-03-01",
    "date-time": "A time with its zone, such as 2026-03-01T09:30:00Z",
}
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "over {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "under {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {}",
    "maxItems": "at most {}",
    "pattern": "matching {}",
}


class Input(NamedTuple):
    name: str
    field: Field
    label: str
    typed: Sequence[str]

    @property
    def options(self) -> list[tuple[str, str]]:
        if self.field.kind == "boolean":
            return [("true", "Yes"), ("false", "No")]
        return [(str(place), label) for place, (_, label) in enumerate(self.field.choices)]

    @property
    def is_menu(self) -> bool:
        return self.field.kind == "choice" and len(self.field.choices) > _MOST_BUTTONS

    @property
    def hint(self) -> str:
        """What fits, such as "A whole number, at least 1"."""
        kinds = {"integer": "A whole number", "number": "A number", "choices": "Any that apply"}
        given = self.field.constraints
        kind = kinds.get(self.field.kind) or _FORMATS.get(as_text(given.get("format")))
        bounds = [words.format(given[key]) for key, words in _BOUNDS.items() if key in given]
        hint = ", ".join(filter(None, [kind, *bounds]))
        return hint[:1].upper() + hint[1:]


def typed_in(form: QueryDict, approval: Approval) -> Typed:
    return [form.getlist(f"field-{place}") for place in range(len(questions.form_of(approval.request.schema)))]


def inputs_of(approval: Approval, typed: Typed | None) -> list[Input]:
    fields = questions.form_of(approval.request.schema)
    return [
        Input(f"field-{place}", field, _label(field), typed[place] if typed else _default(field))
        for place, field in enumerate(fields)
    ]


def _label(field: Field) -> str:
    return field.title or field.name or "Answer"


def _default(field: Field) -> list[str]:
    if field.choices:
        wanted = field.default if isinstance(field.default, list) else [field.default]
        return [str(place) for place, (value, _) in enumerate(field.choices) if any(same(value, v) for v in wanted)]
    return [] if field.default is None else [as_text(field.default)]


def shown_answer(approval: Approval) -> list[tuple[str, str]]:
    """Each answered field's label, and its answer in the words that the form had for it."""
    fields, answer = questions.form_of(approval.request.schema), approval.answer
    if fields[0].name is None or not isinstance(answer, dict):
        return [(_label(fields[0]) if fields[0].name is None else "Answer", _in_words(fields[0], answer))]
    by_name = {field.name: field for field in fields}
    known = [(by_name.get(name) or Field(name, "text"), value) for name, value in answer.items()]
    return [(_label(field), _in_words(field, value)) for field, value in known]


def _in_words(field: Field, value: Json) -> str:
    if isinstance(value, list):
        return ", ".join(_in_words(field, each) for each in value)
    plain = ("Yes" if value else "No") if isinstance(value, bool) else as_text(value)
    return next((label for choice, label in field.choices if same(choice, value)), plain)
