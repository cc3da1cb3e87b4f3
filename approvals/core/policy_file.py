"""Reads a policy's TOML. Anything that it does not understand is an error: a typo must not loosen a rule."""

import re
import tomllib
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import partial
from typing import Any

from approvals.core import cel_checks, cel_types
from approvals.core.policy import ACTIONS, RISKS, VARIABLES, Policy, Rule, Terms
from runs.core.fold import budget
from runs.core.json.values import plausible_number
from runs.core.problems import Problem

_LONGEST_TEXT = 200_000
_LONGEST_CONDITION = 4000
_DEEPEST_CONDITION = 24
_YEAR = 365 * 86400
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*([smhd])")
_CEL_STRING = re.compile(r"""r?"(?:\\.|[^"\\])*"|r?'(?:\\.|[^'\\])*'""")
_BOUND_NAME = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|filter|map)\s*\(\s*(\w+)\s*,")
_TYPE_NAMES = ("bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint")
_ONLY_FOR_REVIEW = ("approvers", "group", "escalate_after")
_RULE_HEADER = re.compile(r"\s*\[\[\s*rule\s*\]\]")


class BadPolicy(Problem):
    """A policy with mistakes. `errors` holds them all, each with its line."""

    def __init__(self, errors: list[Problem]) -> None:
        super().__init__("bad_policy", errors[0].detail, line=errors[0].line)
        self.errors = errors

    def __str__(self) -> str:
        return "\n".join(map(str, self.errors))


def check(text: str) -> Policy:
    """Read a policy that is about to be put in force. New checks go here, so that a stored policy keeps working."""
    return _read(text, 0, is_draft=True)


def parse(text: str, version: int = 0) -> Policy:
    """Read a stored policy."""
    return _read(text, version, is_draft=False)


def _read(text: str, version: int, *, is_draft: bool) -> Policy:
    text = text.removeprefix("\ufeff")
    document, lines = _load(text), text.split("\n")
    errors = [
        _error(f"Unknown setting {key!r}. A policy has [[rule]] tables and one [budget].", _line_of(lines, key))
        for key in document
        if key not in ("rule", "budget")
    ]
    tables = document.get("rule", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise BadPolicy([_error("Start each rule with [[rule]], in double brackets.", _line_of(lines, "rule"))])
    headers = [number for number, line in enumerate(lines) if _RULE_HEADER.match(line)]
    rules: dict[str | None, Rule] = {}
    for index, table in enumerate(tables):
        locate = partial(_line_of, lines, start=headers[index] if index < len(headers) else 0)
        rule = _rule(table, locate, errors)
        if is_draft:
            errors += _ineffective(table, locate)
        if rule and rules.setdefault(rule.terms.rule, rule) is not rule:
            errors.append(_error(f"Two rules are named {rule.terms.rule!r}. Rename one.", locate("name")))
    limits = document.get("budget", {})
    errors += _budget_errors(limits, lines)
    if errors:
        raise BadPolicy(sorted(errors, key=lambda error: error.line or 0))
    return Policy(version, tuple(rules.values()), limits)


def _load(text: str) -> dict[str, Any]:
    if len(text) > _LONGEST_TEXT:
        raise BadPolicy([_error(f"A policy may have {_LONGEST_TEXT:,} characters at most.", 1)])
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        where = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)", str(error))
        line = int(where[1]) if where and where[1] else text.rstrip().count("\n") + 1
        raise BadPolicy([_error(f"Not valid TOML: {str(error)[: where.start() if where else 100]}.", line)]) from None


def _error(detail: str, line: int) -> Problem:
    return Problem("bad_policy", detail, line=line)


def _line_of(lines: list[str], key: str, start: int = 0) -> int:
    """Where a key stands in the table that starts at `start`, else the table's own line."""
    setting = re.compile(rf"\s*\[*\s*[\"']?{re.escape(key)}[\"']?\s*[=\].]")
    for number in range(start, len(lines)):
        if setting.match(lines[number]):
            return number + 1
        if start and number > start and _RULE_HEADER.match(lines[number]):
            break
    return start + 1


def _rule(table: dict[str, Any], locate: Callable[[str], int], errors: list[Problem]) -> Rule | None:
    found = [_error(f"A rule needs {key!r}.", locate(key)) for key in ("name", "action") if key not in table]
    values: dict[str, Any] = {}
    for key, value in table.items():
        if key not in _READERS:
            near = get_close_matches(key, _READERS, 1)
            hint = f"Did you mean {near[0]!r}?" if near else f"A rule takes: {', '.join(_READERS)}."
            found.append(_error(f"Unknown key {key!r}. {hint}", locate(key)))
            continue
        try:
            values[key] = _READERS[key](value)
        except ValueError as cause:
            found.append(_error(f"{key} {cause}", locate(key)))
    errors += found
    if found:
        return None
    tools, (condition, variables) = values.pop("tool", ()), values.pop("when", (None, frozenset()))
    return Rule(Terms(rule=values.pop("name"), **values), tools, condition, variables)


def _ineffective(table: dict[str, Any], locate: Callable[[str], int]) -> Iterator[Problem]:
    """The parts of a rule that can be read, but would not do what they say."""
    action = table.get("action")
    for key in _ONLY_FOR_REVIEW if action in ("allow", "deny") else ():
        if key in table:
            detail = f'{key} has no effect, since "{action}" asks nobody. Remove it, or write action = "review".'
            yield _error(detail, locate(key))
    try:
        program, _ = _condition(table.get("when"))
    except ValueError:
        return  # There is none, or its error is reported already.
    mistakes = list(cel_checks.mistakes_in(program.source)) or cel_types.mistakes_in(program.source)
    for mistake in dict.fromkeys(mistakes):
        yield _error(f"when {mistake}", locate("when"))


def _name(value: Any) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= 100 or not value.isprintable():
        raise ValueError("must be text in quotes, on one line, of up to 100 characters.")
    return value.strip()


def _globs(value: Any) -> tuple[str, ...]:
    globs = value if isinstance(value, list) else [value]
    if not globs or not all(isinstance(glob, str) and glob for glob in globs):
        raise ValueError('must be a glob such as "refund*", or a list of them.')
    return tuple(globs)


def _one_of(choices: tuple[str, ...], value: Any) -> str:
    if value not in choices:
        raise ValueError(f"must be one of: {', '.join(choices)}.")
    return str(value)


def _quorum(value: Any) -> int:
    if type(value) is not int or not 1 <= value <= 100:
        raise ValueError("must be a whole number from 1 to 100.")
    return value


def _seconds(value: Any) -> float:
    if isinstance(value, str) and not _DURATION.sub("", value).strip():
        value = sum(float(number) * _UNITS[unit] for number, unit in _DURATION.findall(value))
    seconds = plausible_number(value)
    if not seconds or seconds > _YEAR:
        raise ValueError('must be a time of up to a year, such as "90s", "30m", "4h" or "2d".')
    return int(seconds) if seconds == int(seconds) else seconds


def _condition(value: Any) -> tuple[Any, frozenset[str]]:
    import cel  # Slow to import, and a policy with no conditions does without it.

    if not isinstance(value, str) or not value.strip() or len(value) > _LONGEST_CONDITION:
        raise ValueError(f"must be a CEL expression in quotes, of up to {_LONGEST_CONDITION:,} characters.")
    code = _CEL_STRING.sub("", value)
    if _nesting(code) > _DEEPEST_CONDITION:
        raise ValueError("is nested too deeply. Split it into several rules.")
    try:
        program = cel.compile(value)
    except ValueError as error:
        cause = re.search(r"Syntax error: [^\n]{1,120}", str(error))
        raise ValueError(f"is not valid CEL. {cause[0] if cause else ''}".strip()) from None
    named = {name for name in program.variables() if not name.startswith("@")}
    if unknown := named - {*VARIABLES, *_TYPE_NAMES, *_BOUND_NAME.findall(code)}:
        raise ValueError(f"uses {min(unknown)!r}, which does not exist. It can use: {', '.join(VARIABLES)}.")
    return program, frozenset(named.intersection(VARIABLES))


def _nesting(code: str) -> int:
    deepest = level = 0
    for character in code:
        level += (character in "([{") - (character in ")]}")
        deepest = max(deepest, level)
    return deepest


def _budget_errors(limits: Any, lines: list[str]) -> Iterator[Problem]:
    if not isinstance(limits, dict):
        yield _error("Start the budget with [budget], in single brackets.", _line_of(lines, "budget"))
        return
    for name, limit in limits.items():
        if name not in budget.NAMES:
            yield _error(f"Unknown budget {name!r}. There are: {', '.join(budget.NAMES)}.", _line_of(lines, name))
        elif not plausible_number(limit):
            yield _error(f"The budget of {name} must be a number above 0.", _line_of(lines, name))


_READERS: dict[str, Callable[[Any], Any]] = {
    "name": _name,
    "tool": _globs,
    "when": _condition,
    "action": partial(_one_of, ACTIONS),
    "risk": partial(_one_of, RISKS),
    "approvers": _quorum,
    "group": _name,
    "expires_in": _seconds,
    "escalate_after": _seconds,
}
