"""Splits text into words for search, here and not in the database, so that both databases find the same."""

import re
import unicodedata
from collections.abc import Iterator

from runs.core import escapes

_LONGEST = 40
_WORD_BYTES = bytes(byte if byte > 127 or byte == 10 or chr(byte).isalnum() else 32 for byte in range(256)).lower()
_ESCAPE = re.compile(rb"\\(?:[nrtbf]|u00[01][0-9a-f])")
# Scripts that put no space between words are indexed a character at a time.
_UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ACCENTS = re.compile("[\u0300-\u036f]")


def plain(text: str) -> str:
    """The text without case or accents."""
    return text.lower() if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))


def with_letters(text: str) -> str:
    """The text with the letters that JSON inside it spells as escapes: `M\\u00fcller` is Müller."""
    return escapes.UNICODE_ESCAPE.sub(_letter, text) if "\\u" in text else text


def _letter(escape: re.Match[str]) -> str:
    character = escapes.character_of(escape[0])
    return character if character.isalnum() or not character.isascii() else " "


def of_text(text: str) -> list[str]:
    return [word[:_LONGEST] for word in _WORD.findall(plain(text))]


def places(text: str) -> Iterator[tuple[int, int, str]]:
    """Where each word starts and ends in `text`, and its form in the index."""
    for found in _WORD.finditer(text):
        yield found.start(), found.end(), plain(found[0])[:_LONGEST]


def of_json(encoded: bytes) -> set[str]:
    """The distinct words in JSON. Give large input as JSON Lines, which is quicker: it is split a line at a time."""
    if b"\\" in encoded:
        if b"\\\\u" in encoded:
            encoded = with_letters(encoded.decode()).encode()
        # In C:\\new the n is a letter; in JSON inside a string it is a newline. Take both.
        readings = [encoded, encoded.replace(b"\\\\", b" ")] if b"\\\\" in encoded else [encoded]
        encoded = _ESCAPE.sub(b" ", b" ".join(readings))
    text = encoded.translate(_WORD_BYTES).decode()
    found: set[str] = set()
    for line in text.split("\n"):
        found.update(line.split())
    if text.isascii() and max(map(len, found), default=0) <= _LONGEST:
        return found
    # Only long and non-ASCII words need the slow normalising.
    odd = [word for word in found if len(word) > _LONGEST or not word.isascii()]
    return found.difference(odd).union(of_text(" ".join(odd)))
