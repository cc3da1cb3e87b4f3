"""Which steps of two runs correspond."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from runs.core.events import REPORTED, Event
from runs.core.values import JsonObject, fingerprint

# These differ between any two runs, however alike they went.
_INCIDENTAL = frozenset(
    {
        *("span", "extra", "preceded_by", "seen_in", "linked_run", "run_name", "duration_ms", "usage"),
        *("id", "idempotency_key", "approval", "digest", "claimant", "expires_at", "checkpoint_id"),
    }
)
_LABELS_OF_A_RUN = ("name", "tags", "metadata", "parent_run")


class Likeness(NamedTuple):
    shape: Hashable  # What sort of step it is.
    content: Hashable  # All that it said and did.


class Pair(NamedTuple):
    a: int | None  # An index into each side, or None where only the other has the step.
    b: int | None
    is_same: bool


def substance(event: Event) -> JsonObject:
    """What a step said and did, without its ids, times and costs."""
    name = event.type.removeprefix(REPORTED)
    left_out = _INCIDENTAL.union(_LABELS_OF_A_RUN) if name == "run.started" else _INCIDENTAL
    data = {key: value for key, value in event.data.items() if key not in left_out}
    return {"type": name, "actor": event.actor, "data": data, "change": event.change}


def likeness(event: Event, name: str | None) -> Likeness:
    return Likeness((event.type.removeprefix(REPORTED), name), fingerprint(substance(event)))


def align(a: Sequence[Likeness], b: Sequence[Likeness]) -> list[Pair]:
    """Every step once and in order: as many equal pairs as can be, then pairs of one shape between those."""
    pairs: list[Pair] = []
    for gap_a, gap_b, match in _common([step.content for step in a], [step.content for step in b]):
        shapes = [a[at].shape for at in gap_a], [b[at].shape for at in gap_b]
        for only_a, only_b, alike in _common(*shapes):
            pairs += [
                Pair(*each, False) for each in zip_longest((gap_a[i] for i in only_a), (gap_b[j] for j in only_b))
            ]
            if alike:
                pairs.append(Pair(gap_a[alike[0]], gap_b[alike[1]], False))
        if match:
            pairs.append(Pair(*match, True))
    return pairs


def _common(a: Sequence[Hashable], b: Sequence[Hashable]) -> Iterator[tuple[range, range, tuple[int, int] | None]]:
    """A longest common subsequence: each match, after the unmatched indexes that come before it.

    An agent's log repeats itself, and there difflib takes cubic time and may pair steps a whole loop apart.
    """
    rows = _lengths(a, b)

    def longest(i: int, j: int) -> int:
        return len(b) - j - (rows[len(a) - i] & ((1 << len(b) - j) - 1)).bit_count()

    i = j = done_a = done_b = 0
    while i < len(a) and j < len(b):
        if a[i] == b[j]:
            yield range(done_a, i), range(done_b, j), (i, j)
            i, j = done_a, done_b = i + 1, j + 1
        else:
            best = longest(i, j)
            i, j = next(move for move in ((i + 1, j + 1), (i + 1, j), (i, j + 1)) if longest(*move) == best)
    yield range(done_a, len(a)), range(done_b, len(b)), None


def _lengths(a: Sequence[Hashable], b: Sequence[Hashable]) -> list[int]:
    """The usual table, a row to an integer: in row n, the zeros among the low m bits count what the last n items
    of `a` have in common with the last m of `b`."""
    places: dict[Hashable, int] = {}
    for bit, item in enumerate(reversed(b)):
        places[item] = places.get(item, 0) | 1 << bit
    rows = [everything := (1 << len(b)) - 1]
    for item in reversed(a):
        matched = rows[-1] & places.get(item, 0)
        rows.append((rows[-1] + matched | rows[-1] - matched) & everything)
    return rows
