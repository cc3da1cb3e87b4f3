"""The paths and patterns that an admin asks to have masked."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import re2

from runs.core.escapes import unescape
from runs.core.json import pointers
from runs.core.masking.credentials import TextRange
from runs.core.problems import Problem

# The first keys of pointers into a record and into the view. A rule copied from either should work as it is.
_ROOTS = ("data", "state")


class Rules:
    """An admin's rules. A path matches the end of a value's path, in any case, with `*` for any key: `/args/*/pin`."""

    def __init__(self, paths: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        self._paths = [split_path(path) for path in paths]
        self._paths += [keys[1:] for keys in self._paths if keys[0] in _ROOTS and set(keys[1:]) - {"*"}]
        self._patterns = [compile_pattern(pattern) for pattern in patterns]

    def __bool__(self) -> bool:
        return bool(self._paths or self._patterns)

    def hides(self, keys: Sequence[str]) -> bool:
        return any(
            len(path) <= len(keys) and all(map(fnmatchcase, map(str.lower, keys[-len(path) :]), path))
            for path in self._paths
        )

    def find(self, text: str) -> Iterator[TextRange]:
        """The matches in a text, and in any JSON inside it as that reads: pages show `M\\u00fcller` as Müller."""
        yield from self._matches(text)
        if self._patterns and "\\" in text:
            read, place_of = unescape(text)
            yield from ((place_of(start), place_of(end)) for start, end in self._matches(read) if end > start)

    def _matches(self, text: str) -> Iterator[TextRange]:
        for pattern in self._patterns:
            group = pattern.groupindex.get("secret", 0)
            yield from (found.span(group) for found in pattern.finditer(text))


def split_path(path: str) -> list[str]:
    keys = pointers.split(path.lower())
    if not all(keys) or not any(key.strip("*") for key in keys):
        raise Problem("bad_mask", "A path needs a key to match and no empty part, as in /password or /cards/*/number.")
    return [key.replace("[", "[[]").replace("?", "[?]") for key in keys]


@lru_cache(maxsize=512)
def compile_pattern(pattern: str) -> Any:
    """Compile a pattern with RE2, which takes linear time, so that no pattern can stall an append."""
    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise Problem("bad_mask", f"RE2 refuses this ({cause}). It has no lookaround and no backreferences.") from None
    if compiled.search("") or "\\C" in pattern.replace("\\\\", ""):
        raise Problem("bad_mask", "A pattern must match at least one whole character. Use + in place of *.")
    return compiled
