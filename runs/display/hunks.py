"""Line and word diffs of two texts, with bounds on the time that any input can take."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain, compress, count, groupby
from operator import ne
from typing import NamedTuple

from runs.core.masking.masker import MASK
from runs.display.line_alignment import Shared, shared_lines

_CONTEXT = 3
# difflib's time grows with the words and with the pairs of equal ones. Past these limits, a range counts as replaced.
_MAX_ITEMS = 4000
_MAX_EQUAL_PAIRS = 20_000
_MAX_LINES_AT_EACH_END = 20_000
_MAX_WORD_DIFFS = 100
_LONGEST_WORD_DIFF = 20_000
_WORD = re.compile(rf"{MASK.pattern}|\w+|\s+|.", re.DOTALL)

Piece = tuple[str, bool]  # Some text, and whether it is what differs within its line.
_Opcode = tuple[str, int, int, int, int]


class DiffLine(NamedTuple):
    sign: str  # "-", "+" or " "; for lines that are left out, "=" if they are unchanged and "…" if they changed.
    number: int
    pieces: Sequence[Piece] = ()
    repeats: int = 1  # How many lines it stands for: a run of blank ones is one row.

    @property
    def is_changed(self) -> bool:
        return self.sign not in " ="


def _common_prefix_length(left: Sequence[str], right: Sequence[str]) -> int:
    return next(compress(count(), map(ne, left, right)), min(len(left), len(right)))


def _opcodes(
    left: list[str], right: list[str], align: Callable[[list[str], list[str]], Iterable[Shared]]
) -> list[_Opcode]:
    head = _common_prefix_length(left, right)
    tail = _common_prefix_length(left[head:][::-1], right[head:][::-1])
    old_end, new_end = len(left) - tail, len(right) - tail
    old, new = left[head:old_end], right[head:new_end]
    middle = ((a + head, c + head, length) for a, c, length in (align(old, new) if old and new else ()))
    codes: list[_Opcode] = []
    b = d = 0
    for a, c, length in chain([(0, 0, head)], middle, [(old_end, new_end, tail)]):
        if (a, c) != (b, d):
            codes.append(("replace", b, a, d, c))
        b, d = a + length, c + length
        if length and codes and codes[-1][0] == "equal":
            _, a, _, c, _ = codes.pop()
        if length:
            codes.append(("equal", a, b, c, d))
    return codes


def _shared_words(old: list[str], new: list[str]) -> list[Shared]:
    if len(old) + len(new) > _MAX_ITEMS:
        return []
    counts = Counter(new)
    common = {item for item, times in Counter(old).items() if times * counts[item] > _MAX_EQUAL_PAIRS // 20}
    if sum(counts[item] for item in old if item not in common) > _MAX_EQUAL_PAIRS:
        return []
    return [
        Shared(*block) for block in SequenceMatcher(common.__contains__, old, new, False).get_matching_blocks()[:-1]
    ]


def diff_words(before: str, after: str) -> tuple[list[Piece], list[Piece]]:
    """Split both lines into equal and differing pieces. Lines with little in common stay whole and unmarked."""
    if len(before) + len(after) > _LONGEST_WORD_DIFF:
        head = _common_prefix_length(before, after)
        tail = _common_prefix_length(before[head:][::-1], after[head:][::-1])
        left, right = ([s[:head], s[head : len(s) - tail], s[len(s) - tail :]] for s in (before, after))
    else:
        left, right = ([found[0] for found in _WORD.finditer(side)] for side in (before, after))
    codes = _opcodes(left, right, _shared_words)
    old = [("".join(left[a:b]), tag != "equal") for tag, a, b, _, _ in codes]
    new = [("".join(right[c:d]), tag != "equal") for tag, _, _, c, d in codes]
    if sum(len(piece) for piece, differs in old if not differs) * 3 < min(len(before), len(after)):
        return [(before, False)], [(after, False)]
    return _merge_pieces(old), _merge_pieces(new)


def _merge_pieces(pieces: list[Piece]) -> list[Piece]:
    """Merge neighbouring pieces of one kind. A lone space between two changed words is marked with them."""
    marked = [
        (text, differs or (text == " " and 0 < at < len(pieces) - 1)) for at, (text, differs) in enumerate(pieces)
    ]
    groups = groupby((piece for piece in marked if piece[0]), key=lambda piece: piece[1])
    return [("".join(text for text, _ in group), differs) for differs, group in groups]


def _unmarked(sign: str, lines: list[str], start: int, end: int) -> Iterator[DiffLine]:
    if end - start > 2 * _MAX_LINES_AT_EACH_END:
        yield from _unmarked(sign, lines, start, start + _MAX_LINES_AT_EACH_END)
        yield DiffLine(
            "=" if sign == " " else "…",
            start + _MAX_LINES_AT_EACH_END + 1,
            (),
            end - start - 2 * _MAX_LINES_AT_EACH_END,
        )
        yield from _unmarked(sign, lines, end - _MAX_LINES_AT_EACH_END, end)
        return
    for is_blank, group in groupby(range(start, end), key=lambda at: not lines[at].strip(" \t\r")):
        indexes = list(group)
        if is_blank and len(indexes) > _CONTEXT:
            yield DiffLine(sign, indexes[0] + 1, (), len(indexes))
        else:
            yield from (DiffLine(sign, at + 1, ((lines[at], False),)) for at in indexes)


def diff_lines(before: str | None, after: str | None) -> Iterator[DiffLine]:
    """The lines of a unified diff. None stands for a side that does not exist."""
    if before is None or after is None:
        lines = (before or after or "").removesuffix("\n").split("\n")
        yield from _unmarked("+" if before is None else "-", lines, 0, len(lines))
        return
    if before.endswith("\n") and after.endswith("\n"):
        before, after = before[:-1], after[:-1]
    old, new = before.split("\n"), after.split("\n")
    word_diffs = _MAX_WORD_DIFFS
    for tag, a, b, c, d in _opcodes(old, new, shared_lines):
        if tag == "equal":
            head, tail = _CONTEXT * (a + c > 0), _CONTEXT * (b < len(old) or d < len(new))
            if d - c > head + tail + 1:
                yield from _unmarked(" ", new, c, c + head)
                yield DiffLine("=", c + head + 1, (), d - c - head - tail)
                c = d - tail
            yield from _unmarked(" ", new, c, d)
            continue
        paired = min(b - a, d - c, word_diffs)
        pairs = [diff_words(old[a + at], new[c + at]) for at in range(paired)]
        word_diffs -= paired
        yield from (DiffLine("-", a + at + 1, pair[0]) for at, pair in enumerate(pairs))
        yield from _unmarked("-", old, a + paired, b)
        yield from (DiffLine("+", c + at + 1, pair[1]) for at, pair in enumerate(pairs))
        yield from _unmarked("+", new, c + paired, d)
