"""Fields of a decision that look like an edit and are none. Ignoring one would approve what its sender did not mean."""

import re

from approvals.core.model import Approval
from runs.core.json.values import Json, JsonObject, loads, same
from runs.core.problems import Problem

# These match a name in lower case and without separators.
_PREFIX = "(?:new|edit|edited|updated|modified|override)?"
_ARGS = re.compile(rf"{_PREFIX}(?:tool|function|call)?(?:kw)?(?:args?|arguments?|params|parameters|inputs?)")
_TOOL = re.compile(rf"{_PREFIX}(?:tool|function)(?:name)?")
_CHANGE = re.compile(rf"{_PREFIX}(?:change|patch|merge)")
_WRAPPER = re.compile(r"edits?|edited(?:action|call|toolcall)|toolcall")


def first_in(extras: JsonObject, approval: Approval, edit: Json) -> Problem | None:
    """The error for the first field that differs from the request, and from the real `edit` if there is one."""
    for name, value in extras.items():
        if _differs(name, value, approval, [approval.args, edit]):
            return Problem(
                "bad_body",
                f'"{name}" differs from the request and would be ignored, so nothing was approved. '
                'Put edited arguments in "args". The tool and the change cannot be edited.',
            )
    return None


def _differs(name: str, value: Json, approval: Approval, known_args: list[Json]) -> bool:
    name, change = re.sub(r"[_\- ]", "", name.lower()), approval.request.change
    if value is None or isinstance(value, bool):
        return False
    if _TOOL.fullmatch(name) and not isinstance(value, dict):
        return bool(value != approval.request.tool)
    if _CHANGE.fullmatch(name):
        return isinstance(value, dict | list) and not any(
            same(value, known) for known in (change, *(change or {}).values())
        )
    if not any(pattern.fullmatch(name) for pattern in (_ARGS, _TOOL, _WRAPPER)):
        return False
    if any(same(given, known) for given in (value, _parsed(value)) for known in known_args if known is not None):
        return False
    if _ARGS.fullmatch(name) or not isinstance(value, dict):
        return True
    # A whole call, such as {"name": ..., "args": ...}.
    call = {"tool" if key == "name" else key: inner for key, inner in value.items()}
    has_parts = any(_ARGS.fullmatch(key) or key == "tool" for key in call)
    return not has_parts or any(_differs(key, inner, approval, known_args) for key, inner in call.items())


def _parsed(value: Json) -> Json:
    """Some model APIs give arguments as JSON in a string."""
    try:
        return loads(value) if isinstance(value, str) else value
    except Problem:
        return value
