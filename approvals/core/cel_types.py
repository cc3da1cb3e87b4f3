"""Finds the plain type errors in a CEL condition. The type of each variable but `args` is known."""

import re
from collections.abc import Iterator

from runs.core.cel_checks import tokens_of

_TEXT, _LIST = "text", "a list"
_TYPES = {"tool": _TEXT, "by": _TEXT, "actor": _TEXT, "run": _TEXT, "paths": _LIST, "succeeded": _LIST}
_HINTS = {"paths": ' Write paths.exists(path, path.startsWith("/key")).', "succeeded": ' Write "tool" in succeeded.'}
_SEARCHES = ("contains", "startsWith", "endsWith", "matches")
_MACROS = ("all", "exists", "exists_one", "existsOne", "filter", "map")
_METHODS = {_TEXT: ("size", *_SEARCHES), _LIST: ("size", *_MACROS)}
# Each token is one letter: v for such a variable, l for a literal, x for any other word. Operators stay as they are.
_COMPARISON = re.compile(r"(?:^|(?<=[(&|,?:]))([vl])(?:[=!<>]=|[<>])([vl])(?=$|[)&|,?:])")


def mistakes_in(condition: str) -> Iterator[str]:
    """Each as the rest of a sentence that starts with the condition's key."""
    tokens = tokens_of(condition)
    bound = {tokens[at + 2] for at, name in enumerate(tokens[:-2]) if name in _MACROS and tokens[at + 1] == "("}
    variables = {
        at: _TYPES[name]
        for at, name in enumerate(tokens)
        if name in _TYPES and name not in bound and (not at or tokens[at - 1] != ".")
    }
    types = [variables.get(at) or _type_of_literal(token) for at, token in enumerate(tokens)]
    for at, kind in variables.items():
        name, dot, member, bracket, argument, end = (tokens[at : at + 6] + [""] * 5)[:6]
        if dot == "." and (bracket != "(" or member not in _METHODS[kind]):
            yield f"uses {name}.{member}, but {name} is {kind}.{_HINTS.get(name, '')}"
        elif dot == "." and member in _SEARCHES and end == ")" and types[at + 4] not in (None, _TEXT):
            yield f"gives {argument} to {name}.{member}, which takes text."
    letters = (
        "v" if at in variables else "l" if types[at] else "x" if token[0].isalnum() or token[0] == "_" else token
        for at, token in enumerate(tokens)
    )
    for found in _COMPARISON.finditer("".join(letters)):
        left, right = found.start(1), found.start(2)
        if types[left] != types[right] and "v" in found.groups():
            yield f"compares {tokens[left]}, which is {types[left]}, with {tokens[right]}, which is {types[right]}."
    if _gives_no_verdict(condition):
        yield "gives neither true nor false."


def _type_of_literal(token: str) -> str | None:
    if token[-1] in "\"'":
        return "bytes" if token[0] in "bB" else _TEXT
    return "a number" if token[0].isdigit() else "true or false" if token in ("true", "false") else None


def _gives_no_verdict(condition: str) -> bool:
    import cel

    sample = {name: ["/a"] if kind == _LIST else "a" for name, kind in _TYPES.items()}
    try:
        return not isinstance(cel.evaluate(condition, {**sample, "args": {}}), bool)
    except Exception:  # It needs what only a real request holds.
        return False
