"""Checks an approval request, and finds the values of the state that it depends on."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from approvals.core import questions
from runs.core.events.event import Event
from runs.core.events.run_ids import RUN_ID
from runs.core.json import changes, pointers
from runs.core.json.pointers import MISSING
from runs.core.json.values import Json, JsonObject, fingerprint
from runs.core.problems import Problem


class Request(msgspec.Struct, kw_only=True):
    tool: Annotated[str, msgspec.Meta(min_length=1)] | None = None
    namespace: Any = None  # What `tool` begins with, before a dot. Older records may hold anything under this name.
    args: Any = {}
    decimal_args: Any = None  # A list of pointers into `args`. Older records may hold anything under this name.
    summary: str | None = None
    change: dict[str, Any] | None = None
    preview: dict[str, Any] | None = None
    depends_on: list[str] | None = None
    expires_in: Annotated[float, msgspec.Meta(gt=0)] | None = None
    on_behalf_of: str | None = None
    # Older records may hold anything under these names.
    callback_url: Any = None
    folder: Any = None  # Where the tool would run.
    question: Any = None
    schema: Any = None
    repeats_doubt: Any = None  # True if the caller knows that an earlier attempt may have had its effect.
    logs_result: Any = None  # True if the caller logs each call's result, so that one without any may have been lost.

    @property
    def is_question(self) -> bool:
        return self.tool is None and self.change is None

    @property
    def depends_on_state(self) -> bool:
        return bool(self.change or self.depends_on)


def request_of(event: Event) -> Request:
    if not RUN_ID.fullmatch(event.id or ""):
        raise _bad('needs an "id" of up to 200 letters, digits and . _ : @ -, starting with a letter or a digit.')
    try:
        request = msgspec.convert(event.data, Request)
    except msgspec.ValidationError as error:
        raise _bad(f"is malformed. {error}.") from None
    if request.is_question:
        if not isinstance(request.question, str) or not request.question.strip():
            raise _bad('needs a "tool" or a "change", so that the reviewer knows what will happen, or a "question".')
        questions.fields_of(request.schema)
    if request.change is not None:
        changes.check(request.change)
    if request.preview is not None and not {"before", "after"} & request.preview.keys():
        raise _bad('has a "preview" with neither "before" nor "after".')
    if not isinstance(request.decimal_args, list | None):
        raise _bad('has "decimal_args" that is not a list of pointers into its "args", such as ["/amount"].')
    for pointer in (*(request.depends_on or ()), *(request.decimal_args or ())):
        pointers.split(pointer)
    return msgspec.structs.replace(request, args={}) if request.args is None else request


def _bad(cause: str) -> Problem:
    return Problem("bad_request", f"The approval request {cause}")


def dependencies_of(request: Request, state: Json) -> list[str]:
    """The pointers that a request depends on: those that it names, and those that its change reads or overwrites."""
    implied = _overwritten(request.change, state) if request.change else ()
    return sorted({*(request.depends_on or ()), *implied})


def _overwritten(change: JsonObject, state: Json) -> Iterator[str]:
    if "patch" in change:
        yield from _patched_over(change["patch"], state)
    elif "merge" in change:
        yield from _merged_over(change["merge"], state, "")
    else:
        yield change["edit"]["path"] if "edit" in change else ""


def _patched_over(operations: list[JsonObject], state: Json) -> Iterator[str]:
    """The pointers that a patch overwrites. Once it has shifted a list, indexes are unreliable, so the list counts."""
    shifted: set[str] = set()
    for name, path in _simple_operations(operations):
        _, *outer = pointers.ancestors(path)
        in_list = bool(outer) and isinstance(pointers.resolve(state, outer[0]), list)
        inserts = in_list and name == "add"  # An insert overwrites nothing.
        if lists := shifted.intersection(outer[1:] if inserts else outer):
            yield min(lists)
        elif not inserts:
            yield path
        if in_list and name in ("add", "remove") and not path.endswith("/-"):
            shifted.add(outer[0])


def _simple_operations(operations: list[JsonObject]) -> Iterator[tuple[str, str]]:
    """A patch as simple operations: a move is a `remove` and an `add`, and a copy is a `test` and an `add`."""
    for operation in operations:
        if (name := operation["op"]) in ("copy", "move"):
            yield "remove" if name == "move" else "test", operation["from"]
            name = "add"
        yield name, operation["path"]


def _merged_over(patch: Json, value: Json, path: str) -> Iterator[str]:
    if isinstance(patch, dict) and (isinstance(value, dict) or value is MISSING):
        for key, inner in patch.items():
            yield from _merged_over(inner, pointers.descend(value, [key]), pointers.child(path, key))
    else:
        yield path


def hashes_at(paths: list[str], state: Json) -> dict[str, str | None]:
    """A hash of the value at each pointer, or None where there is no value."""
    values = {path: pointers.resolve(state, path) for path in paths}
    return {path: None if value is MISSING else fingerprint(value) for path, value in values.items()}
