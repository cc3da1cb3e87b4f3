"""The run list's form for questions about state, and the links to it from a value of a run."""

from typing import Any

from django.urls import reverse

from runs.core import run_filters
from runs.core.json.pointers import MISSING
from runs.core.json.values import Json
from runs.core.run_filters import Given
from runs.core.state_search import question
from runs.core.state_search.question import Place
from runs.models import Run

_KINDS = {str: "the text", int: "the number", float: "the number", dict: "the object", list: "the list"}


def with_quotes(given: Given) -> Given:
    """The page takes `refunded` for `"refunded"`, and says so."""
    return {
        name: [*map(question.quoted_if_bare, texts)] if name == "state_value" else texts
        for name, texts in given.items()
    }


def form(given: Given) -> dict[str, Any]:
    others = [(name, text) for name, texts in given.items() if name not in question.NAMES for text in texts]
    return {"state_fields": {name: given[name][0] for name in question.NAMES if name in given}, "other_filters": others}


def reading_of(state_value: str) -> dict[str, str]:
    """How a `state_value` that has been parsed was read."""
    if question.is_digest(state_value):
        return {"kind": "the long value that you chose"}
    if not state_value:
        return {}
    return {"kind": _KINDS.get(type(question.value_of(state_value)), "the value"), "text": state_value}


def links(run: Run, view_pointer: str, value: Json) -> dict[str, Any]:
    """To the runs with this value at a pointer of the view, and to those that wrote there."""
    place = Place.in_view(view_pointer)
    if not place.keys or place.part not in question.PARTS:
        return {}

    def url(**filters: str) -> str:
        query = run_filters.encode({name: [text] for name, text in filters.items()})
        return f"{reverse('runs', args=[run.project.name])}?{query}"

    if value is MISSING or question.holds_mask(value):
        found = {"having": url(state_path=place.pointer), "is_masked": value is not MISSING}
    else:
        found = {"same": url(state_path=place.pointer, state_value=question.spelt(value))}
    return found | {"wrote": url(wrote=place.pointer)}
