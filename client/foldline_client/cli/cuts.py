"""Shortens text without cutting through a secret, since the server masks only a secret that it sees whole.

A cut falls between lines, and never inside a private key. What lies between there and the limit is left out too.
"""

from __future__ import annotations

import re

_LINE_END = re.compile(rb"[\r\n]|\Z")
_KEY_EDGE = re.compile(rb"-----(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
_KEY_LINE = re.compile(rb"\s*[A-Za-z0-9+/=]+\s*")
# The server looks this far for a key's end. Keep as much before a text's end, to see whether that starts in a key.
KEY_BYTES = 20_100


def start_of(text: bytes) -> bytes:
    """The part to keep of `text`, which is the start of something longer."""
    lines = text[: max(text.rfind(b"\n"), text.rfind(b"\r")) + 1]
    return lines[: _open_key(lines)]


def end_of(text: bytes, size: int) -> bytes:
    """The part to keep of the last `size` bytes of `text`, which is the end of something longer."""
    start = _next_line(text, max(len(text) - size, 0))
    while (key := _open_key(text[:start])) is not None and start < len(text):
        edge = _KEY_EDGE.search(text, start, key + KEY_BYTES)
        start = _next_line(text, edge.end() if edge else key + KEY_BYTES)
    return text[start:]


def gap(size: int) -> bytes:
    return f"\n[{size} bytes left out]\n".encode()


class KeyLines:
    """Finds a private key among lines that are sent one by one, where the server cannot see its first line."""

    def __init__(self) -> None:
        self._inside = False

    def is_secret(self, line: bytes) -> bool:
        if edges := _KEY_EDGE.findall(line):
            self._inside = edges[-1] == b"BEGIN"
        return self._inside and _KEY_LINE.fullmatch(line) is not None


def _next_line(text: bytes, after: int) -> int:
    return next(_LINE_END.finditer(text, min(after, len(text)))).end()


def _open_key(text: bytes) -> int | None:
    """Where the private key begins that `text` ends in."""
    edges = list(_KEY_EDGE.finditer(text, max(len(text) - KEY_BYTES + 1, 0)))
    return edges[-1].start() if edges and edges[-1][1] == b"BEGIN" else None
