"""Whether a callback's URL is under a prefix. Only a URL that every parser reads alike is under any."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from runs.core.json.values import Json
from runs.core.problems import Problem

_LONGEST = 2000
_CHARACTER = r"(?:[a-z0-9._~!$&'()*+,;=:@-]|%[0-9a-f]{2})"
_URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[a-z0-9_](?:[a-z0-9._-]*[a-z0-9])?|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?"
    rf"(?P<path>(?:/{_CHARACTER}*)*)(?P<query>\?(?:{_CHARACTER}|[/?])*)?",
    re.ASCII | re.IGNORECASE,
)
# A server that decodes a path, once or twice, could take such a segment for a way out of the prefix.
_LEAVES = re.compile(r"[/\\%\x00-\x1f]|^\s*\.\.?\s*(?:;|$)")


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    segments: tuple[str, ...]
    has_query: bool

    def is_under(self, prefix: "Address") -> bool:
        return self[:3] == prefix[:3] and self.segments[: len(prefix.segments)] == prefix.segments


def parse(url: Json) -> Address:
    if not isinstance(url, str) or len(url) > _LONGEST or not (found := _URL.fullmatch(url)):
        detail = (
            f"starts with https:// or http://, has up to {_LONGEST:,} plain ASCII characters, and has no user or #."
        )
        raise bad(f"A callback's URL {detail}")
    scheme, segments = found["scheme"].lower(), tuple(found["path"].removesuffix("/").split("/")[1:])
    if not 0 < (port := int(found["port"] or (443 if scheme == "https" else 80))) < 65536:
        raise bad("A callback's port must be a number from 1 to 65535.")
    if any(_LEAVES.search(unquote(segment)) for segment in segments):
        raise bad("A callback's path may not hold . or .. as a segment, or an encoded slash or %. Use its query.")
    return Address(scheme, found["host"].lower().strip("[]"), port, segments, bool(found["query"]))


def bad(detail: str) -> Problem:
    return Problem("bad_callback", detail)
