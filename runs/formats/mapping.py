"""Parses a mapping: TOML that says where a home-grown log keeps each field, in place of a guess."""

import tomllib

from runs.core.json.aliases import normalise_key
from runs.core.json.values import Json, JsonObject
from runs.core.problems import Problem
from runs.formats.files.dates import ORDERS

FIELDS = (
    *("type", "time", "run", "id", "actor", "step", "call", "parent", "state"),
    *("tool", "args", "result", "error", "ok", "role", "content", "model", "input_tokens", "output_tokens", "cost"),
)


def parse(text: str) -> JsonObject:
    try:
        mapping = tomllib.loads(text.removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise _error(f"is not valid TOML: {error}.") from None
    for key, value in mapping.items():
        if key not in ("fields", "types", "dates", "records"):
            raise _error(f"has an unknown key, {key!r}. It takes [fields], [types], dates and records.")
        if key == "dates" and value not in ORDERS:
            raise _error('needs dates = "day-first" or "month-first".')
        if key == "records" and not isinstance(value, str):
            raise _error('needs records to name a list, such as records = "result.events".')
        is_table_of_text = isinstance(value, dict) and all(isinstance(item, str) for item in value.values())
        if key in ("fields", "types") and not is_table_of_text:
            raise _error(f'needs each line under [{key}] to read name = "text". Quote a name that has a dot in it.')
    if unknown := mapping.get("fields", {}).keys() - set(FIELDS):
        raise _error(f"has an unknown field, {min(unknown)!r}. The fields are: {', '.join(FIELDS)}.")
    return mapping


def _error(detail: str) -> Problem:
    return Problem("bad_mapping", f"The mapping {detail}")


def describes_records(mapping: JsonObject) -> bool:
    return any(mapping.get(key) for key in ("fields", "types", "records"))


def value_at(value: Json, path: str) -> Json:
    """The value at a dotted path, in any letter case. A key may itself hold dots. None if there is none."""
    if isinstance(value, list):
        value = {str(position): item for position, item in enumerate(value)}
    if not isinstance(value, dict):
        return None
    if dict.__contains__(value, path):
        return value[path]
    wanted = normalise_key(path)
    for key, item in value.items():
        own = normalise_key(key)
        if own == wanted:
            return item
        if wanted.startswith(f"{own}.") and (found := value_at(item, wanted[len(own) + 1 :])) is not None:
            return found
    return None
