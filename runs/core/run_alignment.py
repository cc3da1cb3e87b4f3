"""Aligns the records of two runs, for comparing them."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from runs.core.events.event import Event
from runs.core.events.types import REPORTED
from runs.core.json.values import Json, JsonObject, fingerprint, same

# These differ between any two runs, however alike they went.
_INCIDENTAL = frozenset(
    {
        *("span", "extra", "preceded_by", "seen_in", "linked_run", "run_name", "duration_ms", "usage"),
        *("id", "idempotency_key", "approval", "digest", "claimant", "expires_at", "checkpoint_id"),
        *("response_id", "message_id", "parent_checkpoint_id"),
    }
)
# So do these keys of a chat message, wherever a framework keeps it, and the ids of the items of these lists.
_OF_A_MESSAGE = frozenset({"id", "tool_call_id", "response_metadata", "usage_metadata"})
_ROLES = ("user", "human", "assistant", "ai", "system", "tool")
_LISTS_WITH_IDS = ("tool_calls", "interrupts")
_LABELS = frozenset({"model", "name", "ok"})
_LABELS_OF_A_RUN = ("name", "tags", "metadata", "parent_run")


class RecordKey(NamedTuple):
    shape: Hashable  # The record's type and name.
    content: Hashable  # A hash of its `comparable_content`.
    is_bare: bool = False  # It holds only a name or a model, so an equal one far away is no sign of a match.


class Pair(NamedTuple):
    a: int | None  # An index into each side, or None where only the other has the record.
    b: int | None
    is_same: bool


def comparable_content(event: Event) -> JsonObject:
    """A record's content without its ids, times and costs."""
    name = event.type.removeprefix(REPORTED)
    left_out = _INCIDENTAL.union(_LABELS_OF_A_RUN) if name == "run.started" else _INCIDENTAL
    data = {key: value for key, value in event.data.items() if key not in left_out}
    return {"type": name, "actor": event.actor, "data": _without_ids(data), "change": _without_ids(event.change)}


def _without_ids(value: Json, holder: str = "") -> Json:
    """A value without the ids that providers and frameworks make up. Any other id, such as an order's, is content."""
    if isinstance(value, list):
        return [_without_ids(item, holder) for item in value]
    if not isinstance(value, dict) or holder == "args":
        return value
    is_message = "content" in value and (value.get("role") or value.get("type")) in _ROLES
    left_out = _OF_A_MESSAGE if is_message else {"id"} if holder in _LISTS_WITH_IDS else {}
    return {key: _without_ids(item, key) for key, item in value.items() if key not in left_out}


def are_alike(a: Event, b: Event) -> bool:
    """Whether two records have the same `comparable_content`. Most that do are equal as they stand, which is quick."""
    is_equal = same([a.type, a.actor, a.data, a.change], [b.type, b.actor, b.data, b.change])
    return is_equal or same(comparable_content(a), comparable_content(b))


def record_key(event: Event, name: str | None) -> RecordKey:
    content = comparable_content(event)
    is_bare = event.change is None and _LABELS.issuperset(content["data"])
    return RecordKey((content["type"], name), fingerprint(content), is_bare)


def align(a: Sequence[RecordKey], b: Sequence[RecordKey]) -> list[Pair]:
    """Pair every record once and in order: as many equal pairs as can be, then pairs of one shape between those."""
    places: list[tuple[int | None, int | None]] = []
    anchors = ([object() if key.is_bare else key.content for key in side] for side in (a, b))
    for gap_a, gap_b, match in _common(*anchors):
        for only_a, only_b, alike in _common([a[at].shape for at in gap_a], [b[at].shape for at in gap_b]):
            places += zip_longest((gap_a[at] for at in only_a), (gap_b[at] for at in only_b))
            if alike:
                places.append((gap_a[alike[0]], gap_b[alike[1]]))
        if match:
            places.append(match)
    return [Pair(i, j, i is not None and j is not None and a[i].content == b[j].content) for i, j in places]


def _common(a: Sequence[Hashable], b: Sequence[Hashable]) -> Iterator[tuple[range, range, tuple[int, int] | None]]:
    """A longest common subsequence: each match, after the unmatched indexes that come before it.

    An agent's log repeats itself, and there difflib takes cubic time and may pair records a whole loop apart.
    """
    places: dict[Hashable, int] = {}
    for bit, item in enumerate(reversed(b)):
        places[item] = places.get(item, 0) | 1 << bit
    rows = _lengths([places.get(item, 0) for item in a], len(b))

    def ahead(bits: int, j: int) -> int:
        return bits & (1 << len(b) - j) - 1

    def longest(i: int, j: int) -> int:
        return len(b) - j - ahead(rows[len(a) - i], j).bit_count()

    def nearest(i: int, j: int, best: int) -> tuple[int, int]:
        """Of the matches that lose none of the later ones, the one that skips the fewest records."""
        found, x = (len(a), len(b)), i
        while x < len(a) and x + j < sum(found):
            y = len(b) - ahead(places.get(a[x], 0), j).bit_length()
            if y < len(b) and x + y < sum(found) and longest(x + 1, y + 1) == best - 1:
                found = x, y
            x += 1
        return found

    i = j = 0
    while best := longest(i, j):
        x, y = nearest(i, j, best)
        yield range(i, x), range(j, y), (x, y)
        i, j = x + 1, y + 1
    yield range(i, len(a)), range(j, len(b)), None


def _lengths(matches: list[int], width: int) -> list[int]:
    """The usual table of lengths, with an integer for each row and a bit for each item of `b`, last item lowest.

    In row n, the zeros among the low m bits count what the last n items of `a` share with the last m of `b`.
    """
    rows = [everything := (1 << width) - 1]
    for bits in reversed(matches):
        matched = rows[-1] & bits
        rows.append(((rows[-1] + matched) | (rows[-1] - matched)) & everything)
    return rows
