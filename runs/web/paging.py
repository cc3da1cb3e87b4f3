"""Keyset paging, newest first, and the byte budget of every paged reply."""

from collections.abc import Iterable
from typing import TypeVar

import msgspec
from django.db.models import Model, QuerySet

from runs.core import limits
from runs.core.json.values import Json, dumps
from runs.core.problems import Problem

M = TypeVar("M", bound=Model)
MAX_LIMIT = 1000
_AROUND_THE_ITEMS = 256  # Bytes that are left for the rest of a reply.


def within_budget(items: Iterable[Json]) -> list[msgspec.Raw]:
    """As JSON, the first items that fit in one reply, and the very first whatever its size."""
    page, size = list[msgspec.Raw](), _AROUND_THE_ITEMS
    for encoded in map(dumps, items):
        if (size := size + len(encoded) + 1) > limits.PAGE_BYTES and page:
            break
        page.append(msgspec.Raw(encoded))
    return page


def position_of(cursor: str) -> int:
    if not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 19):
        raise Problem("bad_parameter", "cursor must be the `next` of an earlier page.")
    return int(cursor)


def page_of(rows: QuerySet[M], cursor: str, limit: int) -> tuple[list[M], str | None]:
    """One page, and the cursor of the next if there is one."""
    if cursor:
        rows = rows.filter(pk__lt=position_of(cursor))
    limit = min(limit, MAX_LIMIT)
    page = list(rows.order_by("-pk")[: limit + 1])
    return page[:limit], str(page[limit - 1].pk) if len(page) > limit else None
