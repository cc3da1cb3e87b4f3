"""Reads a policy's TOML. Anything that it does not understand is an error: a typo must not loosen a rule."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from approvals.core import cel_types, limits
from approvals.core.durations import seconds_of
from approvals.core.limits import Limit
from approvals.core.policy import VARIABLES, Policy, Rule
from approvals.core.terms import ACTIONS, RISKS, Terms
from runs.core import cel_checks, toml_files
from runs.core.fold import budget
from runs.core.json.values import plausible_number
from runs.core.problems import Problem
from runs.core.toml_files import TomlFile

_ONLY_FOR_REVIEW = ("approvers", "group", "escalate_after", "escalate_to")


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
    try:
        file = TomlFile(text, "rule", "A policy")
    except Problem as problem:
        raise BadPolicy([_error(problem.detail, problem.line or 1)]) from None
    document = file.document
    errors = [
        _error(f"Unknown setting {key!r}. A policy has [[rule]], [[limit]], [budget] and [grants].", file.line_of(key))
        for key in document
        if key not in ("rule", "limit", "budget", "grants")
    ]
    tables = document.get("rule", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise BadPolicy([_error("Start each rule with [[rule]], in double brackets.", file.line_of("rule"))])
    rules: dict[str | None, Rule] = {}
    for index, table in enumerate(tables):
        locate = partial(file.line_of, table=index)
        rule = _rule(table, locate, errors)
        if is_draft:
            errors += _ineffective(table, locate)
        if rule and rules.setdefault(rule.terms.rule, rule) is not rule:
            errors.append(_error(f"Two rules are named {rule.terms.rule!r}. Rename one.", locate("name")))
    totals = _limits(TomlFile(text, "limit", "A policy"), set(rules), errors)
    longest_grant = _longest_grant(document.get("grants", {}), file, errors)
    errors += _budget_errors(document.get("budget", {}), file)
    if errors:
        raise BadPolicy(sorted(errors, key=lambda error: error.line or 0))
    return Policy(version, tuple(rules.values()), document.get("budget", {}), totals, longest_grant)


def _error(detail: str, line: int) -> Problem:
    return Problem("bad_policy", detail, line=line)


def _rule(table: dict[str, Any], locate: Callable[[str], int], errors: list[Problem]) -> Rule | None:
    found = [_error(f"A rule needs {key!r}.", locate(key)) for key in ("name", "action") if key not in table]
    values, mistakes = toml_files.read_table(table, _READERS, "rule")
    found += [_error(detail, locate(key)) for key, detail in mistakes]
    errors += found
    if found:
        return None
    tools, (condition, variables) = values.pop("tool", ()), values.pop("when", (None, frozenset()))
    return Rule(Terms(rule=values.pop("name"), **values), tools, condition, variables)


def _limits(file: TomlFile, names: set[str | None], errors: list[Problem]) -> tuple[Limit, ...]:
    tables, found = file.document.get("limit", []), []
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        errors.append(_error("Start each limit with [[limit]], in double brackets.", file.line_of("limit")))
        return ()
    for index, table in enumerate(tables):
        values, mistakes = toml_files.read_table(table, _LIMIT_READERS, "limit")
        mistakes += [(key, f"A limit needs {key!r}.") for key in ("name", "max", "within") if key not in table]
        if values.get("name", "") in names:
            mistakes.append(("name", f"Another rule or limit is named {values['name']!r}. Rename one."))
        errors += [_error(detail, file.line_of(key, index)) for key, detail in mistakes]
        if not mistakes:
            names.add(values["name"])
            found.append(Limit(tools=values.pop("tool", ()), **values))
    return tuple(found)


def _longest_grant(table: Any, file: TomlFile, errors: list[Problem]) -> float:
    if not isinstance(table, dict):
        errors.append(_error("Start the grants' setting with [grants], in single brackets.", file.line_of("grants")))
        return 0
    readers = {"longest": lambda value: 0 if value == 0 else seconds_of(value)}
    values, mistakes = toml_files.read_table(table, readers, "[grants] table")
    errors += [_error(detail, file.line_of(key)) for key, detail in mistakes]
    return float(values.get("longest", Policy.longest_grant))


def _ineffective(table: dict[str, Any], locate: Callable[[str], int]) -> Iterator[Problem]:
    """The parts of a rule that can be read, but would not do what they say."""
    action = table.get("action")
    for key in _ONLY_FOR_REVIEW if action in ("allow", "deny") else ():
        if key in table:
            detail = f'{key} has no effect, since "{action}" asks nobody. Remove it, or write action = "review".'
            yield _error(detail, locate(key))
    if action == "review" and "escalate_to" in table and "escalate_after" not in table:
        yield _error("escalate_to has no effect without escalate_after. Add that, or remove it.", locate("escalate_to"))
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


def _one_of(choices: tuple[str, ...], value: Any) -> str:
    if value not in choices:
        raise ValueError(f"must be one of: {', '.join(choices)}.")
    return str(value)


def _quorum(value: Any) -> int:
    if type(value) is not int or not 1 <= value <= 100:
        raise ValueError("must be a whole number from 1 to 100.")
    return value


def _condition(value: Any) -> tuple[Any, frozenset[str]]:
    return cel_checks.compiled(value, VARIABLES, "rule")


def _sum(value: Any) -> Any:
    program, _ = cel_checks.compiled(value, ("args",), "limit")
    if mistake := next(iter(cel_checks.mistakes_in(program.source)), None):
        raise ValueError(mistake)
    return program


def _most(value: Any) -> int:
    if type(value) not in (int, float) or not 0 <= value <= limits.LARGEST:
        raise ValueError(f"must be a number from 0 to {limits.LARGEST:,}.")
    return limits.scaled(value)


def _budget_errors(table: Any, file: TomlFile) -> Iterator[Problem]:
    if not isinstance(table, dict):
        yield _error("Start the budget with [budget], in single brackets.", file.line_of("budget"))
        return
    for name, limit in table.items():
        if name not in budget.NAMES:
            yield _error(f"Unknown budget {name!r}. There are: {', '.join(budget.NAMES)}.", file.line_of(name))
        elif not plausible_number(limit):
            yield _error(f"The budget of {name} must be a number above 0.", file.line_of(name))


_READERS: dict[str, Callable[[Any], Any]] = {
    "name": _name,
    "tool": toml_files.globs,
    "when": _condition,
    "action": partial(_one_of, ACTIONS),
    "risk": partial(_one_of, RISKS),
    "approvers": _quorum,
    "group": _name,
    "expires_in": seconds_of,
    "escalate_after": seconds_of,
    "escalate_to": _name,
}
_LIMIT_READERS: dict[str, Callable[[Any], Any]] = {
    "name": _name,
    "tool": toml_files.globs,
    "sum": _sum,
    "max": _most,
    "within": seconds_of,
    "per": partial(_one_of, limits.SCOPES),
    "action": partial(_one_of, ("review", "deny")),
}
