"""Questions: the flat JSON Schema that shapes an answer, as MCP's elicitation has it, and the check of an answer."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

import re2

from runs.core.json.values import Json, JsonObject, as_text, loads
from runs.core.masking.replace import MASK_START
from runs.core.problems import Problem

Kind = Literal["text", "number", "integer", "boolean", "choice", "choices"]

_KINDS: dict[str, Kind] = {"string": "text", "number": "number", "integer": "integer", "boolean": "boolean"}
_BOUNDS = (
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
)
_CONSTRAINTS = (*_BOUNDS, "multipleOf", "pattern", "format")
# A form could not show what these ask for.
_NESTING = ("$ref", "$dynamicRef", "allOf", "not", "if", "patternProperties", "dependentRequired", "dependentSchemas")
_NUMBER = re.compile(r"([+-]?)(?=\.?[0-9])([0-9]{0,100})((?:\.[0-9]{1,100})?(?:[eE][+-]?[0-9]{1,2})?)")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+")
_YES_OR_NO: JsonObject = {"true": True, "false": False}
_MOST_FIELDS, _MOST_CHOICES = 50, 500
_PATTERNS = re2.Options()
_PATTERNS.log_errors = False


class Field(NamedTuple):
    """One input of a question's form."""

    name: str | None  # Its key in the answer. None if it is the whole answer.
    kind: Kind
    title: str = ""
    description: str = ""
    is_required: bool = True
    choices: tuple[tuple[Json, str], ...] = ()  # Each value, and its label.
    default: Json = None
    constraints: JsonObject = {}


def fields_of(schema: Json) -> list[Field]:
    """The form for a schema. With none, the answer is text. Raises Problem for one that is not flat."""
    if schema is None:
        return [Field(None, "text")]
    _check_is_flat(schema)
    if schema.get("type") != "object" and "properties" not in schema:
        return [_field(None, schema, is_required=True)]
    properties, required = schema.get("properties"), schema.get("required", [])
    if not isinstance(properties, dict) or not 0 < len(properties) <= _MOST_FIELDS:
        raise _bad(f'needs from 1 to {_MOST_FIELDS} "properties"')
    if not isinstance(required, list) or not all(isinstance(name, str) and name in properties for name in required):
        raise _bad('has a "required" that is not a list of its properties')
    return [_field(name, inner, is_required=name in required) for name, inner in properties.items()]


def form_of(schema: Json) -> list[Field]:
    """`fields_of` for a stored question. A mask may have hidden part of its schema, and then any text will do."""
    try:
        return fields_of(schema)
    except Problem:
        return fields_of(None)


def answer_from(fields: Sequence[Field], typed: Sequence[Sequence[str]]) -> Json:
    """The answer that a form's texts stand for. `typed` has those of each field, and a blank field is left out.

    A choice is given by its place, from "0", and yes or no as "true" or "false".
    """
    given = {
        field.name: _value_from(field, texts)
        for field, each in zip(fields, typed, strict=True)
        if (texts := [text for text in each if text.strip()])
    }
    return given.get(None) if fields[0].name is None else given


def _value_from(field: Field, texts: Sequence[str]) -> Json:
    named = field.title or field.name or "The answer"
    if field.kind == "text":
        return texts[0].replace("\r\n", "\n").strip()
    if field.kind in ("number", "integer"):
        if not (number := _NUMBER.fullmatch(texts[0].strip())):
            raise Problem("bad_answer", f"{named} must be a number, such as 1200 or 12.5.")
        sign, whole, rest = number.groups()
        written = f"{sign.strip('+')}{whole.lstrip('0') or 0}{rest}"
        if Decimal(repr(value := loads(written))) != Decimal(written):
            raise Problem("bad_answer", f"{named} has more digits than a number can keep.")
        return value
    options: dict[str, Json] = {str(place): value for place, (value, _) in enumerate(field.choices)} or _YES_OR_NO
    if not all(text in options for text in texts):
        raise Problem("bad_answer", f"{named} must be among the choices that are offered.")
    return [options[text] for text in texts] if field.kind == "choices" else options[texts[0]]


def check_answer(schema: Json, answer: Json) -> None:
    """Raise Problem unless the answer fits the question and says something."""
    if _is_empty(answer):
        raise Problem("bad_answer", "The answer is empty. Give one, or decline the question.")
    fields = form_of(schema)
    if fields[0].name is None:
        _check_value(fields[0], answer)
        return
    names = [field.name for field in fields]
    if not isinstance(answer, dict) or not answer.keys() <= set(names):
        raise Problem("bad_answer", f"The answer must be an object with only these keys: {', '.join(map(str, names))}.")
    for field in fields:
        if field.is_required and _is_empty(answer.get(field.name)):
            raise Problem("bad_answer", f"{field.title or field.name} needs an answer.")
        if field.name in answer:
            _check_value(field, answer[field.name])


def _is_empty(value: Json) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_empty, value.values() if isinstance(value, dict) else value))
    return value is None or (isinstance(value, str) and not any(each.isprintable() for each in "".join(value.split())))


def _check_is_flat(schema: Json) -> None:
    if not isinstance(schema, dict):
        raise _bad('must be an object, such as {"type": "string"}')
    if nesting := next((key for key in _NESTING if key in schema), None):
        raise _bad(f'uses "{nesting}"')


def _field(name: str | None, schema: Json, *, is_required: bool) -> Field:
    _check_is_flat(schema)
    match schema:  # As Pydantic writes an optional field.
        case {"anyOf": [dict(inner), {"type": "null"}]}:
            schema = {key: value for key, value in schema.items() if key != "anyOf"} | inner
            _check_is_flat(schema)
    is_list = schema.get("type") == "array"
    choices = tuple(_choices(schema.get("items") if is_list else schema))
    kind = ("choices" if is_list else "choice") if choices else _KINDS.get(as_text(schema.get("type")))
    if kind is None or len(choices) > _MOST_CHOICES:
        raise _bad(f"has {f'a field {name[:60]!r}' if name else 'a type'} that no form can ask for")
    title, description = as_text(schema.get("title")), as_text(schema.get("description"))
    constraints = {key: schema[key] for key in _CONSTRAINTS if key in schema}
    default = None if MASK_START in as_text(schema.get("default")) else schema.get("default")
    field = Field(name, kind, title, description, is_required, choices, default, constraints)
    _check_constraints(field)
    return field


def _choices(schema: Json) -> Iterator[tuple[Json, str]]:
    if not isinstance(schema, dict):
        return
    titled = schema.get("oneOf", schema.get("anyOf"))
    if titled is None:
        values, labels = schema.get("enum", [schema["const"]] if "const" in schema else None), schema.get("enumNames")
    elif isinstance(titled, list) and all(isinstance(each, dict) and "const" in each for each in titled):
        values, labels = [each["const"] for each in titled], [each.get("title") for each in titled]
    else:
        raise _bad('has a "oneOf" or "anyOf" whose items are not each a "const"')
    if values is None:
        return
    if not isinstance(values, list) or not values or any(isinstance(each, dict | list) for each in values):
        raise _bad("has choices that are not a list of plain values")
    labels = labels if isinstance(labels, list) and len(labels) == len(values) else values
    yield from ((value, as_text(label) or as_text(value)) for value, label in zip(values, labels, strict=True))


def _schema_of(field: Field) -> JsonObject:
    """Only what the form shows is checked, so a schema can refer to nothing outside itself."""
    values = {"enum": [value for value, _ in field.choices]}
    kinds: dict[str, JsonObject] = {
        "text": {"type": "string"},
        "choice": values,
        "choices": {"type": "array", "items": values, "uniqueItems": True},
    }
    # Python's own regular expressions can take for ever, so the pattern is left to RE2.
    return kinds.get(field.kind, {"type": field.kind}) | {k: v for k, v in field.constraints.items() if k != "pattern"}


def _check_constraints(field: Field) -> None:
    import jsonschema  # Slow to import, and most projects ask no questions.

    try:
        jsonschema.Draft202012Validator.check_schema(_schema_of(field))
        re2.compile(field.constraints.get("pattern", ""), _PATTERNS)
    except jsonschema.SchemaError as error:
        raise _bad(f'has a wrong "{error.path[0]}"') from None
    except (re2.error, TypeError):
        raise _bad('has a "pattern" that does not compile') from None
    for least, most in (("minimum", "maximum"), ("minLength", "maxLength"), ("minItems", "maxItems")):
        if least in field.constraints and field.constraints[least] > field.constraints.get(most, float("inf")):
            raise _bad(f'has a "{least}" above its "{most}"')


def _check_value(field: Field, value: Json) -> None:
    import jsonschema

    formats = jsonschema.FormatChecker(("date",))
    formats.checks("email")(lambda given: not isinstance(given, str) or bool(_EMAIL.fullmatch(given)))
    formats.checks("date-time", ValueError)(_is_time)
    formats.checks("uri", ValueError)(_is_uri)
    schema = _schema_of(field)
    step = schema.pop("multipleOf", None)  # The library divides floats, and so refuses 19.99 as a multiple of 0.01.
    validator = jsonschema.Draft202012Validator(schema, format_checker=formats)
    named, pattern = field.title or field.name or "The answer", field.constraints.get("pattern")
    if error := next(validator.iter_errors(value), None):
        raise Problem("bad_answer", f"{named} does not fit the question: {error.message[-300:]}.")
    if step and type(value) in (int, float) and Fraction(repr(value)) % Fraction(repr(step)):
        raise Problem("bad_answer", f"{named} must be a multiple of {step}.")
    if pattern and isinstance(value, str) and not re2.search(pattern, value, _PATTERNS):
        raise Problem("bad_answer", f"{named} must match the pattern {pattern[:200]}.")


def _is_time(value: Any) -> bool:
    return not isinstance(value, str) or datetime.fromisoformat(value).tzinfo is not None


def _is_uri(value: Any) -> bool:
    return not isinstance(value, str) or bool(urlsplit(value).scheme and " " not in value)


def _bad(cause: str) -> Problem:
    kinds = "text, a number, yes or no, one or several choices, or an object of those"
    return Problem("bad_request", f"The question's schema {cause}. It can ask for {kinds}.")
