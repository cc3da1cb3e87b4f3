"""The run list's filters, parsed from a URL's query."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from runs.core.fold.findings.kinds import KINDS
from runs.core.fold.lifecycle import STATUSES
from runs.core.periods import MINUTE, parse_bound
from runs.core.problems import Problem
from runs.core.text import label

QUIET_AFTER = 5 * MINUTE
STATUS_CHOICES = (STATUSES[0], "quiet", "unfinished", *STATUSES[1:])
ERROR_CHOICES = {"any": "With errors", "none": "Without errors"}
FACETS = ("tag", "tool", "agent")

_LONGEST_SEARCH = 2000


@dataclass(frozen=True)
class RunFilters:
    now: int
    q: str = ""
    status: str = ""
    agent: str = ""
    tool: str = ""
    tag: str = ""
    finding: str = ""
    origin: str = ""  # The run that they were forked from, or are children of.
    since: int | None = None
    until: int | None = None
    active_since: int | None = None
    errors: str = ""


NAMES = tuple(field.name for field in fields(RunFilters))[1:]


def parse(query: Mapping[str, object], now: int) -> RunFilters:
    text = {name: str(query.get(name) or "") for name in NAMES}
    if len(text["q"]) > _LONGEST_SEARCH:
        raise Problem("bad_parameter", f"q may hold {_LONGEST_SEARCH:,} characters at most. Search for fewer words.")
    for name, allowed in (("status", STATUS_CHOICES), ("finding", ("any", *KINDS)), ("errors", ERROR_CHOICES)):
        if text[name] and text[name] not in allowed:
            raise Problem("bad_parameter", f"{name} must be one of: {', '.join(allowed)}.")
    since, until, active_since = (
        parse_bound(name, text[name].strip(), now) for name in ("since", "until", "active_since")
    )
    if since is not None and until is not None and since > until:
        raise Problem("bad_parameter", "since is later than until. Swap them, or leave one out.")
    labels = {name: label(text[name]) or "" for name in (*FACETS, "origin")}
    return RunFilters(
        now,
        text["q"].strip(),
        text["status"],
        finding=text["finding"],
        errors=text["errors"],
        since=since,
        until=until,
        active_since=active_since,
        **labels,
    )
