"""Says in plain words how sure a difference between two sets of runs, A and B, is."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from runs.core import significance
from runs.core.significance import Share
from runs.core.text import counted

_CLEAR, _LIKELY = 0.01, 0.05
_NOT_THE_SAME = "That does not show that they are the same"


class Evidence(NamedTuple):
    p: float
    lean: float  # Above zero if B is the higher.
    size: str  # What can be said of the gap.
    basis: str  # What was set against what.
    interval: tuple[float, float] | None = None


class Verdict(NamedTuple):
    level: str  # clear, likely, unclear, or none if there was nothing to compare.
    headline: str
    detail: str
    evidence: Evidence | None = None
    adjusted_p: float | None = None


_NOTHING = Verdict("none", "Nothing to compare", "One of the sets has no run that counts here.")


def of_rates(a: Share, b: Share) -> Evidence | None:
    if not (a.of and b.of):
        return None
    low, high = significance.gap_interval(a, b)
    size = f"B's true rate could be anywhere from {_points(math.floor(100 * low))} to {_points(math.ceil(100 * high))}."
    basis = f"{a.hits:,} of {a.of:,} against {b.hits:,} of {b.of:,}"
    return Evidence(significance.fisher(a, b), b.rate - a.rate, size, basis, (low, high))


def of_amounts(a: Sequence[float], b: Sequence[float]) -> Evidence | None:
    if not (a and b):
        return None
    p, larger = significance.mann_whitney(a, b)
    percent = round(100 * larger) if larger in (0, 1) else min(max(round(100 * larger), 1), 99)
    size = f"Take one run from each, and B's is the higher {percent}% of the time"
    size += ", if a tie counts half." if {*a} & {*b} else "."
    return Evidence(p, larger - 0.5, size, f"{counted(len(a), 'run')} against {len(b):,}")


def _points(gap: int) -> str:
    return f"{abs(gap)} point{'s' * (abs(gap) != 1)} {'lower' if gap < 0 else 'higher'}" if gap else "the same"


def verdicts(family: Sequence[Evidence | None]) -> list[Verdict]:
    """Judge some differences together: the more that are looked at, the likelier that one stands out by chance."""
    p_values = [each.p for each in family if each]
    adjusted = iter(significance.holm(p_values))
    return [_verdict(each, next(adjusted), len(p_values)) if each else _NOTHING for each in family]


def _verdict(evidence: Evidence, adjusted: float, among: int) -> Verdict:
    chance, size = f"Chance alone gives a gap this large {_how_often(evidence.p)}", evidence.size
    if adjusted < _LIKELY:
        level, word = ("clear", "Clearly") if adjusted < _CLEAR else ("likely", "Probably")
        headline = f"{word} {'higher' if evidence.lean > 0 else 'lower'} in B"
        return Verdict(level, headline, f"{chance}. {size}", evidence, adjusted)
    if evidence.p < _LIKELY:
        detail = f"{chance}, but among {among:,} comparisons one may well stand out. More runs would tell."
        return Verdict("unclear", "A hint, but it could be chance", detail, evidence, adjusted)
    said = f"{chance}." if evidence.lean else "These runs show no gap."
    return Verdict("unclear", "No clear difference", f"{said} {_NOT_THE_SAME}. {size}", evidence, adjusted)


def _how_often(p: float) -> str:
    if p < 0.001:
        return "less than 1 time in 1,000"
    return f"about 1 time in {float(f'{1 / p:.2g}'):.0f}" if p <= 0.55 else "more often than not"


def with_basis(verdict: Verdict) -> Verdict:
    """For sets that overlap, where what was tested is not what is shown beside it."""
    if not verdict.evidence:
        return verdict
    return verdict._replace(detail=f"With no run in both, it is {verdict.evidence.basis}. {verdict.detail}")


def apart(a: set[int], b: set[int]) -> tuple[set[int], set[int]]:
    """Two sets with no run in common, as the tests need. A set inside the other is tested against the rest of that."""
    return (a if a < b else a - b), (b if b < a else b - a)


def overlap(a: int, b: int, shared: int) -> str:
    """What `apart` did to sets of these sizes."""
    if not shared:
        return ""
    if shared == a == b:
        return "A and B are the same runs, so there is nothing to test."
    if shared in (a, b):
        inner, outer = "AB" if shared == a else "BA"
        rest = counted(max(a, b) - shared, "other run")
        return f"All of {inner} is also in {outer}. So the verdicts set {inner} against {outer}'s {rest}."
    rest = f"{a - shared:,} against {b - shared:,}"
    return f"The sets share {counted(shared, 'run')}. The verdicts leave those out, and rest on {rest}."
