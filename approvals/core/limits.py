"""Limits: running totals across requests. One that a request would pass makes its terms stricter, and never looser."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from approvals.core import decimals
from approvals.core.request import Request
from approvals.core.terms import Terms
from runs.core.json.values import Json, fingerprint

SCOPES = ("project", "key", "run")
SCALE = 10**6  # Amounts are whole numbers of this fraction, so that totals are exact.
LARGEST = 9 * 10**12  # What a database column holds, at that scale.


@dataclass(frozen=True)
class Limit:
    name: str
    max: int  # Scaled.
    within: float  # Seconds.
    tools: tuple[str, ...] = ()
    sum: Any = None  # A compiled CEL program. With none, calls are counted.
    per: str = "project"
    action: str = "review"

    @cached_property
    def meter(self) -> str:
        """What it adds up. Renaming a limit, or changing its size, keeps its total."""
        return fingerprint([sorted(self.tools), self.sum and self.sum.source.strip()])[:16]

    def applies_to(self, request: Request) -> bool:
        """A limit only tightens, so either of a tool's names will do."""
        tool = request.tool or ""
        names = (tool, tool.removeprefix(f"{request.namespace}."))
        is_named = any(fnmatchcase(name, glob) for name in names for glob in self.tools)
        return not request.is_question and (is_named or not self.tools)

    def whose(self, by: str, run: str) -> str:
        """Equal for requests that share a total."""
        return {"project": "", "key": by, "run": run}[self.per]

    def amount_of(self, request: Request, args: Json) -> int | None:
        """What a request with these arguments adds, scaled. None if that is negative or cannot be read."""
        if self.sum is None:
            return SCALE
        import cel

        numbers = decimals.as_numbers(args, decimals.named_by(request.decimal_args, args))
        try:
            amount = self.sum.execute(cel.Context({"args": numbers}))
        except Exception:
            return None
        return scaled(amount) if type(amount) in (int, float) and 0 <= amount < math.inf else None


def scaled(amount: float) -> int:
    return math.ceil(Decimal(repr(min(amount, LARGEST + 1))) * SCALE)


def as_text(amount: int) -> str:
    return f"over {LARGEST:,}" if amount > LARGEST * SCALE else f"{Decimal(amount) / SCALE:,f}"


class Standing(NamedTuple):
    """Where a request stands against one limit."""

    limit: Limit
    total: int | None  # Without this request. None if it could not be read just now.
    amount: int | None

    @property
    def is_over(self) -> bool:
        return self.total is None or self.amount is None or self.total + self.amount > self.limit.max

    @property
    def share(self) -> float:
        """How much of the limit is used so far, from 0 to 1."""
        return min((self.total or 0) / self.limit.max, 1) if self.limit.max else 1

    @property
    def action(self) -> str:
        return "review" if self.total is None else self.limit.action

    @property
    def reason(self) -> str:
        name = self.limit.name
        if self.total is None:
            return f"The limit {name!r} could not be checked, since the request came in a very large batch."
        if self.amount is None:
            return f"The limit {name!r} takes an amount that is negative, masked or unreadable to be over it."
        so_far, amount, most = map(as_text, (self.total, self.amount, self.limit.max))
        return f"The limit {name!r} is {most}, with {so_far} used, and this would add {amount}."


class Past(NamedTuple):
    """A request as `replayed` takes it."""

    request: Request
    args: Json
    by: str
    run: str
    time: float  # Seconds.
    was_approved: bool  # And not given back.
    terms: Terms | None  # What the rules make of it. None for one that only counts towards later ones.


def replayed(limits: Sequence[Limit], requests: Sequence[Past]) -> list[Terms]:
    """The terms of requests, given oldest first, had these limits been in force. People decide as they did."""
    counted: dict[tuple[str, str], list[tuple[float, int]]] = defaultdict(list)
    found = []
    for past in requests:
        applying = [
            (each, counted[each.name, each.whose(past.by, past.run)])
            for each in limits
            if each.applies_to(past.request)
        ]
        amounts = [limit.amount_of(past.request, past.args) for limit, _ in applying]
        counts = past.was_approved
        if past.terms:
            standings = [
                Standing(limit, sum(each for time, each in earlier if time > past.time - limit.within), amount)
                for (limit, earlier), amount in zip(applying, amounts, strict=True)
            ]
            found.append(past.terms if past.terms.action == "deny" else tightened(past.terms, standings))
            counts = {"allow": True, "review": past.was_approved, "deny": False}[found[-1].action]
        for (_, earlier), amount in zip(applying, amounts, strict=True) if counts else ():
            earlier.append((past.time, amount or 0))
    return found


def tightened(terms: Terms, standings: Sequence[Standing]) -> Terms:
    """The terms once the limits have had their say."""
    over = sorted((each for each in standings if each.is_over), key=lambda each: each.action != "deny")
    if not over:
        return terms
    note = " ".join(each.reason for each in over)
    terms = replace(terms, over=tuple(each.limit.name for each in over), over_note=note)
    if over[0].action == "deny" or terms.action == "allow":
        return replace(terms, rule=over[0].limit.name, action=over[0].action)
    return terms
