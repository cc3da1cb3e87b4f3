"""Arguments that are decimal numbers, sent as text so that they keep their digits, and how a condition reads them."""

import re
from collections.abc import Sequence
from decimal import Decimal

from runs.core.json import changes, pointers
from runs.core.json.values import Json
from runs.core.problems import Problem

_DECIMAL = re.compile(r"-?[0-9]{1,100}(?:\.[0-9]{1,100})?(?:[eE][+-]?[0-9]{1,2})?")


def named_by(decimal_args: Json, args: Json) -> dict[str, str]:
    """The text at each of these pointers that holds a decimal number. A call or an edit may leave anything there."""
    found = {}
    for pointer in decimal_args if isinstance(decimal_args, list) else ():
        try:
            text = pointers.resolve(args, pointer)
        except Problem:
            continue
        if isinstance(text, str) and _DECIMAL.fullmatch(text):
            found[pointer] = text
    return found


def as_numbers(args: Json, decimals: dict[str, str]) -> Json:
    """The arguments with numbers for those texts. One that a float would round stays text: it might cross a limit."""
    owned: changes.Owned = {}
    for pointer, text in decimals.items():
        if Decimal(repr(number := float(text))) == Decimal(text):
            args = changes.write(args, pointer, "replace", number, owned)
    return args


def is_quoted_in(condition: str, texts: Sequence[str]) -> bool:
    return any(f'"{text}"' in condition or f"'{text}'" in condition for text in texts)


def is_number_in(condition: str, texts: Sequence[str]) -> bool:
    written = {Decimal(number.lstrip("-")) for number in _DECIMAL.findall(condition)}
    return any(Decimal(text.lstrip("-")) in written for text in texts)
