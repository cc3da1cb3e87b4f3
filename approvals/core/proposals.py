"""Proposes rules where people have always decided alike. Each is narrower than the rule that asked them."""

import glob
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from approvals.core import decimals, policy_file
from approvals.core.policy import Policy, Rule, Subject
from runs.core.json.values import Json, JsonObject, fingerprint
from runs.core.text import clip
from runs.core.toml_files import TomlFile

LEAST_DECISIONS = 10
_MOST_TRIED = 20
_LONGEST_CONDITION = 1000
# An argument with such a name says which thing is acted on, and differs each time.
_ID = re.compile(r"(?:.*_)?id|.*[a-z]Id|order|ticket|invoice|issue")
_PLAIN_KEY = re.compile(r"[a-z][a-z0-9]*(?:_[a-z0-9]+)+|[a-z]{4,}")
_RESERVED = ("true", "false", "null")


class Decided(NamedTuple):
    """A request that people were asked about, as it was asked."""

    subject: Subject
    verdict: str  # "allow" if they approved it as it was, "deny" if they rejected it, else "mixed".
    wait: int  # Microseconds.
    may_be_allowed: bool  # What no grant may cover, no proposal allows.


class Proposal(NamedTuple):
    narrows: str | None  # The rule that asks now. None where no rule matches.
    action: str
    rule: str  # As TOML.
    draft: str  # The whole policy with it.
    saved: int  # Decisions.
    saved_wait: int
    unchecked: list[str]  # The arguments that may hold anything.
    has_range: bool

    @property
    def id(self) -> str:
        return fingerprint(self.rule)[:12]


def proposed(text: str, decided: Sequence[Decided]) -> list[Proposal]:
    """What to add to the policy with this text, the most saving first."""
    policy = policy_file.parse(text)
    asked: dict[tuple[str | None, str], list[Decided]] = defaultdict(list)
    for case in decided:
        if (terms := policy.terms_for(case.subject)).action == "review" and not terms.note:
            is_routine = terms.risk != "high" and terms.approvers == 1
            asked[terms.rule, case.subject.tool].append(
                case._replace(may_be_allowed=case.may_be_allowed and is_routine)
            )
    candidates = [(rule, agreed, cases) for (rule, _), cases in asked.items() for agreed in _agreements(cases)]
    candidates.sort(key=lambda each: -len(each[1]))
    found = (_checked(text, policy, *each) for each in candidates[:_MOST_TRIED])
    return sorted(filter(None, found), key=lambda each: -each.saved)


def _agreements(cases: Sequence[Decided]) -> Iterator[list[Decided]]:
    """Sets of requests that differ only in ids and numbers, and were all decided alike."""
    alike = defaultdict(list)
    for case in cases:
        if case.subject.tool and isinstance(case.subject.args, dict):
            args = _args_of(case)
            fixed = {key: ["number"] if _is_number(value) else [value, 0] for key, value in args.items()}
            alike[fingerprint([case.subject.by, fixed | dict.fromkeys(_unchecked(args))])].append(case)
    for same in alike.values():
        for verdict in ("allow", "deny"):
            if len(agreed := _agreed(same, verdict)) >= LEAST_DECISIONS:
                yield agreed


def _agreed(cases: Sequence[Decided], verdict: str) -> list[Decided]:
    """Those with this verdict. If there are others, only those that one number sets apart from them all."""
    fitting = [case for case in cases if _supports(case, verdict)]
    if not (others := [_args_of(case) for case in cases if not _supports(case, verdict)]):
        return fitting
    parts: list[list[Decided]] = [[]]
    for key in (key for key, value in others[0].items() if _is_number(value) and key not in _unchecked(others[0])):
        low, high = min(args[key] for args in others), max(args[key] for args in others)
        parts += [[case for case in fitting if _args_of(case)[key] < low]]
        parts += [[case for case in fitting if _args_of(case)[key] > high]] * (verdict == "deny")
    return max(parts, key=len)


def _supports(case: Decided, verdict: str) -> bool:
    return case.verdict == verdict and (verdict == "deny" or case.may_be_allowed)


def _args_of(case: Decided) -> JsonObject:
    subject = case.subject
    args: JsonObject = decimals.as_numbers(subject.args, decimals.named_by(subject.decimal_args, subject.args))
    return args


def _is_number(value: Json) -> bool:
    return type(value) in (int, float)


def _unchecked(args: JsonObject) -> list[str]:
    """The ids, and the model's own note on a shell command, which does not run."""
    return [key for key in args if _ID.fullmatch(key) or (key == "description" and "command" in args)]


def _checked(
    text: str, policy: Policy, name: str | None, agreed: list[Decided], asked: list[Decided]
) -> Proposal | None:
    """The proposal for an agreement, if the policy with it would settle no request against what people decided."""
    place = next((place for place, rule in enumerate(policy.rules) if rule.terms.rule == name), None)
    action, seen = agreed[0].verdict, [_args_of(case) for case in agreed]
    free = [key for key in _unchecked(seen[0]) if any(args[key] != seen[0][key] for args in seen)]
    condition = _condition(None if place is None else policy.rules[place], agreed[0].subject.by, seen, free)
    if action == "allow":  # Nobody approved a change to the state with it.
        condition = f"size(paths) == 0\n  && {condition}"
    if len(condition) > _LONGEST_CONDITION or not condition.replace("\n", "").isprintable():
        return None
    tool = agreed[0].subject.tool
    title = f"{clip(tool, 60)}, always {'approved' if action == 'allow' else 'rejected'} ({fingerprint(condition)[:4]})"
    fields = {"name": title, "tool": glob.escape(tool), "when": condition, "action": action}
    rule = "\n".join(["[[rule]]", *(f"{key} = {_toml(value)}" for key, value in fields.items()), ""])
    draft = _inserted(text, rule, place)
    try:
        drafted = policy_file.parse(draft)
    except policy_file.BadPolicy:
        return None
    settled = [case for case in asked if drafted.terms_for(case.subject).action != "review"]
    if len(settled) < LEAST_DECISIONS or not all(_supports(case, action) for case in settled):
        return None
    has_range = any(args[key] != seen[0][key] for args in seen for key in args if key not in free)
    return Proposal(name, action, rule, draft, len(settled), sum(case.wait for case in settled), free, has_range)


def _condition(wider: Rule | None, by: str, seen: list[JsonObject], free: list[str]) -> str:
    """Each key is tested for before it is read: a condition that cannot be evaluated would tighten other requests."""
    parts = [f"by == {_cel(by)}", f"size(args) == {len(seen[0])}"]
    for key, first in seen[0].items():
        value = f"args.{key}" if _PLAIN_KEY.fullmatch(key) and key not in _RESERVED else f"args[{_cel(key)}]"
        part = f"{_cel(key)} in args"
        if key not in free:
            low, high = (pick(args[key] for args in seen) if _is_number(first) else first for pick in (min, max))
            part += f" && {value} == {_cel(low)}" if low == high else f" && {value} >= {low} && {value} <= {high}"
        parts.append(part)
    if wider and wider.condition:
        parts.append(f"({wider.condition.source.strip()})")
    return "\n  && ".join(parts)


def _cel(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)


def _toml(text: str) -> str:
    return f"'''\n  {text}\n'''" if "\n" in text and "'''" not in text else json.dumps(text, ensure_ascii=False)


def _inserted(text: str, rule: str, place: int | None) -> str:
    """The policy with a rule just above the one at this place and its comments, or else at the end."""
    if place is None:
        return f"{text.rstrip()}\n\n{rule}".lstrip()
    lines, at = text.split("\n"), TomlFile(text, "rule", "A policy").start_of(place) - 1
    while at and lines[at - 1].lstrip().startswith("#"):
        at -= 1
    return "\n".join([*lines[:at], rule, *lines[at:]])
