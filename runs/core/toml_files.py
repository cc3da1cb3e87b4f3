"""What the TOML files that admins write have in common: lists of tables, and mistakes that are reported by line."""

import re
import tomllib
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any

from runs.core.problems import Problem

_LONGEST_TEXT = 200_000
_ANY_HEADER = re.compile(r"\s*\[\[\s*\w+\s*\]\]")


class TomlFile:
    """A file of `[[name]]` tables. `title` starts a sentence about it. Raises a Problem if it is not TOML."""

    def __init__(self, text: str, name: str, title: str) -> None:
        text = text.removeprefix("\ufeff")
        if len(text) > _LONGEST_TEXT:
            raise Problem("bad_toml", f"{title} may have {_LONGEST_TEXT:,} characters at most.", line=1)
        self.document, self._lines = _load(text), text.split("\n")
        self._header = re.compile(rf"\s*\[\[\s*{name}\s*\]\]")
        self._starts = [number for number, line in enumerate(self._lines) if self._header.match(line)]

    def start_of(self, table: int) -> int:
        """The line of a table's header."""
        return self._starts[table] + 1 if table < len(self._starts) else 1

    def line_of(self, key: str, table: int | None = None) -> int:
        """Where a key stands in the file or in one of its tables, else that table's own line."""
        has_header = table is not None and table < len(self._starts)
        start = self._starts[table or 0] if has_header else 0
        setting = re.compile(rf"\s*\[*\s*[\"']?{re.escape(key)}[\"']?\s*[=\].]")
        for number in range(start, len(self._lines)):
            if setting.match(self._lines[number]):
                return number + 1
            if has_header and number > start and _ANY_HEADER.match(self._lines[number]):
                break
        return start + 1


def _load(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        where = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)", str(error))
        line = int(where[1]) if where and where[1] else text.rstrip().count("\n") + 1
        detail = f"Not valid TOML: {str(error)[: where.start() if where else 100]}."
        raise Problem("bad_toml", detail, line=line) from None


def read_table(
    table: dict[str, Any], readers: Mapping[str, Callable[[Any], Any]], noun: str
) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    """The values that could be read, and each other key with its mistake. Readers raise ValueError."""
    values, mistakes = {}, []
    for key, value in table.items():
        if key not in readers:
            near = get_close_matches(key, readers, 1)
            hint = f"Did you mean {near[0]!r}?" if near else f"A {noun} takes: {', '.join(readers)}."
            mistakes.append((key, f"Unknown key {key!r}. {hint}"))
            continue
        try:
            values[key] = readers[key](value)
        except ValueError as cause:
            mistakes.append((key, f"{key} {cause}"))
    return values, mistakes


def globs(value: Any) -> tuple[str, ...]:
    found = value if isinstance(value, list) else [value]
    if not found or not all(isinstance(glob, str) and glob for glob in found):
        raise ValueError('must be a glob such as "refund*", or a list of them.')
    return tuple(found)
