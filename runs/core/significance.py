"""How likely it is that chance alone made two sets of runs differ. Every test is two-sided."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_Z = 1.959963984540054  # For 95%.


class Share(NamedTuple):
    hits: int
    of: int

    @property
    def rate(self) -> float:
        return self.hits / self.of


class Ranking(NamedTuple):
    p: float
    larger: float  # The share of all pairs in which the second set's value is the larger. A tie counts half.


def fisher(a: Share, b: Share) -> float:
    """The p-value of Fisher's exact test: the chance of all tables that are no likelier than this one."""
    hits, total = a.hits + b.hits, a.of + b.of

    def chance(in_a: int) -> float:
        return math.exp(_log_choose(a.of, in_a) + _log_choose(b.of, hits - in_a) - _log_choose(total, hits))

    # Tables further than this from the mean add nothing that a float can hold beside 1.
    mean, reach = hits * a.of // total, 5 * math.isqrt(min(hits, total - hits, a.of, b.of)) + 20
    tables = range(max(0, hits - b.of, mean - reach), min(a.of, hits, mean + reach) + 1)
    seen = chance(a.hits)
    return min(1.0, max(seen, sum(each for each in map(chance, tables) if each <= seen * (1 + 1e-7))))


def _log_choose(count: int, chosen: int) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)


def gap_interval(a: Share, b: Share) -> tuple[float, float]:
    """The 95% interval of B's rate less A's, by Newcombe's hybrid score method with continuity correction."""
    (a_low, a_high), (b_low, b_high), gap = _wilson(a), _wilson(b), b.rate - a.rate
    return gap - math.hypot(b.rate - b_low, a_high - a.rate), gap + math.hypot(b_high - b.rate, a.rate - a_low)


def _wilson(share: Share) -> tuple[float, float]:
    def bound(hits: float, sign: int) -> float:
        spread = _Z * math.sqrt(hits * (share.of - hits) / share.of + _Z**2 / 4)
        return (hits + _Z**2 / 2 + sign * spread) / (share.of + _Z**2)

    hits = share.hits
    return bound(hits - 0.5, -1) if hits else 0.0, bound(hits + 0.5, 1) if hits < share.of else 1.0


def mann_whitney(a: Sequence[float], b: Sequence[float]) -> Ranking:
    """The rank test, by the normal approximation with corrections for ties and continuity."""
    in_a, in_b, total, pairs = Counter(a), Counter(b), len(a) + len(b), len(a) * len(b)
    wins, below, ties = 0.0, 0, 0
    for value in sorted(in_a.keys() | in_b.keys()):
        wins += in_b[value] * (below + in_a[value] / 2)
        below += in_a[value]
        ties += (count := in_a[value] + in_b[value]) ** 3 - count
    variance = pairs * (total**3 - total - ties) / (12 * total * (total - 1))
    p = math.erfc(max(abs(wins - pairs / 2) - 0.5, 0) / math.sqrt(2 * variance)) if variance else 1.0
    # With few runs or many ties the approximation is too sure. So the chance of these very sets is a floor.
    ways = sum(_log_choose(count + in_b[value], count) for value, count in in_a.items())
    return Ranking(min(1.0, max(p, 2 * math.exp(ways - _log_choose(total, len(a))))), wins / pairs)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, raised by Holm's method to allow for how many there are."""
    adjusted, highest = list(p_values), 0.0
    for done, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[at] = highest = max(highest, min(1.0, (len(p_values) - done) * p_values[at]))
    return adjusted
