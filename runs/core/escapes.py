"""Reads the escapes of JSON that sits inside a string, such as a result that came from `json.dumps`."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache

# Each level of nesting doubles the backslash. A character beyond U+FFFF is a pair of escapes.
_UNICODE = r"u[dD][89abAB][0-9a-fA-F]{2}\\+u[dD][c-fC-F][0-9a-fA-F]{2}|u(?![dD][89a-fA-F])[0-9a-fA-F]{4}"
UNICODE_ESCAPE = re.compile(rf"(?<!\\)\\++(?:{_UNICODE})")
_ANY_ESCAPE = re.compile(rf'(?<!\\)\\++(?:{_UNICODE}|[nrtbf/"])')
_BACKSLASHES = re.compile(r"\\+")


@lru_cache(maxsize=8192)
def character_of(escape: str) -> str:
    return str(json.loads('"' + _BACKSLASHES.sub(r"\\", escape) + '"'))


def unescape(text: str) -> tuple[str, Callable[[int], int]]:
    """The text with its escapes read, and a function from a position in that to the position in `text`."""
    ends, shifts = [0], [0]

    def read(found: re.Match[str]) -> str:
        shifts.append(shifts[-1] + len(found[0]) - 1)
        ends.append(found.end() - shifts[-1])
        return character_of(found[0])

    return _ANY_ESCAPE.sub(read, text), lambda at: at + shifts[bisect_right(ends, at) - 1]
