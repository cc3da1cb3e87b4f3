"""A project's policy, and the terms that it sets for one action."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from approvals.core import decimals
from approvals.core.limits import Limit
from approvals.core.terms import RISKS, Terms
from runs.core import cel_checks
from runs.core.json import changes, pointers
from runs.core.json.diff import Change
from runs.core.json.pointers import MISSING
from runs.core.json.values import Json, JsonObject, fingerprint

VARIABLES = ("tool", "args", "by", "actor", "run", "paths", "succeeded")
_UNRELATED = "zqxj"  # A name that no rule is about.


class Subject(NamedTuple):
    """What a condition can see."""

    tool: str
    args: Json
    by: str
    actor: str
    run: str
    paths: list[str]
    decimal_args: Json = None  # Pointers to the arguments that are numbers, though sent as text.
    namespace: Json = None  # The runtime's word that `tool` is `namespace.name`. A dot alone does not make it so.
    other_name: str = ""  # Not for a policy's author: see `Rule.excludes`.
    succeeded: Sequence[str] = ()  # The tools that have succeeded in the run.

    @property
    def bare_tool(self) -> str:
        return self.tool.removeprefix(f"{self.namespace}.") if isinstance(self.namespace, str) else self.tool


class Unevaluable(Exception):
    pass


class _Inputs:
    """A subject as conditions take it. Converting it costs far more than running one, so all rules share that."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._contexts: dict[frozenset[str], Any] = {}
        self._named: dict[tuple[str, str], _Inputs] = {}

    def context(self, variables: frozenset[str]) -> Any:
        import cel  # Slow to import, and a policy with no conditions does without it.

        if variables not in self._contexts:
            self._contexts[variables] = cel.Context({name: getattr(self.subject, name) for name in variables})
        return self._contexts[variables]

    @cached_property
    def decimal_texts(self) -> dict[str, str]:
        return decimals.named_by(self.subject.decimal_args, self.subject.args)

    @cached_property
    def with_numbers(self) -> "_Inputs":
        return _Inputs(self.subject._replace(args=decimals.as_numbers(self.subject.args, self.decimal_texts)))

    def named(self, tool: str, other_name: str = "") -> "_Inputs":
        if (tool, other_name) not in self._named:
            self._named[tool, other_name] = _Inputs(self.subject._replace(tool=tool, other_name=other_name))
        return self._named[tool, other_name]


@dataclass(frozen=True)
class Rule:
    terms: Terms
    tools: tuple[str, ...] = ()
    condition: Any = None  # A compiled CEL program.
    variables: frozenset[str] = frozenset()

    def readings(self, inputs: _Inputs) -> Iterator[tuple[_Inputs, bool]]:
        """The subject under each name that this rule is tried on, and whether a match on that name decides.

        A rule sees the bare name unless it spells out a namespace, so `get_*` does not allow `get_data.delete`.
        A match on the other name may tighten the outcome, never loosen it. So may one that the other name contradicts.
        """
        subject = inputs.subject
        if subject.bare_tool == subject.tool:
            yield inputs, True
            return
        source = self.condition.source if "tool" in self.variables else ""
        is_in_globs = any("." in glob and fnmatchcase(subject.tool, glob) for glob in self.tools)
        is_for_full = is_in_globs or any(f"{quote}{subject.namespace}." in source for quote in "'\"")
        name, other = (subject.tool, subject.bare_tool) if is_for_full else (subject.bare_tool, subject.tool)
        is_contradicted = bool(source) and self.excludes(inputs, name, other)
        if self.terms.action != "allow" or not is_contradicted:
            yield inputs.named(name), not is_contradicted
        # A condition such as `tool != "read"` holds for every full name, and is not about this one.
        is_about_it = not source or subject.namespace in source or f".{subject.bare_tool}" in source
        if self.terms.action != "allow" and (is_about_it or self._verdict(inputs.named(_UNRELATED)) is False):
            yield inputs.named(other), False

    def excludes(self, inputs: _Inputs, name: str, other: str) -> bool:
        """Whether the rule matches one of a tool's names, while its condition singles the other out as unwanted.

        `tool == "read"` fails for `files.read` as for any other name. `!tool.startsWith("files")` fails for that name,
        and holds for an unrelated one. Each use of `tool` is tried, since one condition may have both kinds.
        """
        if not self._verdict(inputs.named(name)):
            return False
        unrelated = [_UNRELATED, f"{_UNRELATED}.{name}"] if name == inputs.subject.bare_tool else [_UNRELATED]
        return any(
            not trial._verdict(inputs.named(name, other))
            and any(trial._verdict(inputs.named(name, each)) is not False for each in unrelated)
            for trial in self._trials
        )

    @cached_property
    def _trials(self) -> list["Rule"]:
        import cel

        sources = cel_checks.with_uses_renamed(self.condition.source, "tool", "other_name")
        return [Rule(self.terms, (), cel.compile(source), self.variables | {"other_name"}) for source in sources]

    def _verdict(self, inputs: _Inputs) -> bool | None:
        try:
            return self.matches(inputs)
        except Unevaluable:
            return None

    def matches(self, inputs: _Inputs) -> bool:
        if self.tools and not any(fnmatchcase(inputs.subject.tool, glob) for glob in self.tools):
            return False
        if self.condition is None:
            return True
        has_decimals = "args" in self.variables and inputs.decimal_texts
        return self._holds_with_decimals(inputs) if has_decimals else self._holds(inputs)

    def _holds_with_decimals(self, inputs: _Inputs) -> bool:
        """Read them as numbers and as the text that was sent, since a rule may have been written for either."""
        try:
            as_numbers = self._holds(inputs.with_numbers)
        except Unevaluable:
            return self._holds(inputs)
        try:
            as_text = self._holds(inputs)
        except Unevaluable:
            return as_numbers
        # CEL's `==` takes values of two types for unequal, so both readings have an answer.
        source, texts = self.condition.source, list(inputs.decimal_texts.values())
        if as_text == as_numbers or decimals.is_quoted_in(source, texts):
            return as_text
        if decimals.is_number_in(source, texts):
            return as_numbers
        raise Unevaluable("it gives one answer for a decimal as text and another for it as a number")

    def _holds(self, inputs: _Inputs) -> bool:
        try:
            verdict = self.condition.execute(inputs.context(self.variables))
        except KeyError as error:
            raise Unevaluable(f"there is no key {error}") from None
        except TypeError:
            raise Unevaluable("a value has the wrong type") from None
        except Exception as error:
            # The library's message may quote a value, and this text is stored unmasked.
            raise Unevaluable(f"it failed with {type(error).__name__}") from None
        if not isinstance(verdict, bool):
            raise Unevaluable("it gives neither true nor false")
        return verdict


@dataclass(frozen=True)
class Policy:
    version: int = 0
    rules: Sequence[Rule] = ()
    budget: Mapping[str, float] = field(default_factory=dict)
    limits: Sequence[Limit] = ()
    longest_grant: float = 24 * 3600  # Seconds.

    @property
    def watches_paths(self) -> bool:
        return any("paths" in rule.variables for rule in self.rules)

    @cached_property
    def watches_succeeded(self) -> bool:
        return any("succeeded" in rule.variables for rule in self.rules)

    def terms_for(self, subject: Subject, *, only_paths: bool = False) -> Terms:
        """The terms of the first rule that matches. One that cannot be evaluated may tighten them, never loosen them.

        A bare state change is no tool call, so with `only_paths` just the rules that speak of `paths` apply.
        """
        candidates, notes, inputs = [], [], _Inputs(subject)
        readings = ((each, *reading) for each in self.rules for reading in each.readings(inputs))
        for rule, named, decides in readings:
            try:
                if (not only_paths or "paths" in rule.variables) and rule.matches(named):
                    candidates.append(rule.terms)
                    if decides:
                        break
            except Unevaluable as cause:
                candidates.append(rule.terms)
                notes.append(f"The rule {rule.terms.rule!r} could not be evaluated: {cause}.")
        else:
            candidates.append(Terms())
        terms, deciding = strictest(*candidates), candidates[-1]
        if subject.bare_tool != subject.tool and terms.action == deciding.action == "review":
            terms = msgspec.structs.replace(terms, risk=min(terms.risk, deciding.risk, key=RISKS.index))
        note = " ".join([*dict.fromkeys(notes), "So the stricter outcome applies."]) if notes else None
        succeeded = fingerprint(sorted(subject.succeeded))[:16] if self.watches_succeeded else None
        return msgspec.structs.replace(terms, version=self.version, note=note, succeeded=succeeded)


def strictest(*candidates: Terms) -> Terms:
    """The strictest of these terms. Among equals, one that names a group wins, and then the first."""
    return max(candidates, key=lambda terms: (terms.strictness, terms.action == "review" and bool(terms.group)))


def paths_of(change: JsonObject | None, effects: Sequence[Change]) -> list[str]:
    """The pointers that a change names, and those of the values that it changes now, down to their leaves."""
    if change is None:
        return []
    paths = dict.fromkeys(pointers.join(keys) for keys in changes.touched(change) if keys)
    for effect in effects:
        paths[effect.path] = None
        for side in (effect.before, effect.after):
            if side is not MISSING:
                paths |= dict.fromkeys(effect.path + pointers.join(keys) for keys in changes.leaves(side))
    return list(paths)
