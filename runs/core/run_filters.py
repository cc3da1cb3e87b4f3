"""The run list's filters, parsed from a URL's query."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from urllib.parse import urlencode

from runs.core import facets
from runs.core.failures.failure import check_group_id
from runs.core.fold.findings.kinds import KINDS
from runs.core.fold.lifecycle import STATUSES
from runs.core.periods import MINUTE, parse_bound
from runs.core.problems import Problem
from runs.core.state_search import question
from runs.core.state_search.looked import Looked
from runs.core.state_search.question import Question
from runs.core.text import label

QUIET_AFTER = 5 * MINUTE
STATUS_CHOICES = (STATUSES[0], "quiet", "unfinished", *STATUSES[1:])
ERROR_CHOICES = {"any": "With errors", "none": "Without errors"}

_LONGEST_SEARCH = 2000
_MOST_FACETS = 20

Given = dict[str, list[str]]  # Filters as a URL gives them: the texts of each parameter.


@dataclass(frozen=True)
class RunFilters:
    now: int
    q: str = ""
    status: str = ""
    having: tuple[tuple[str, str], ...] = ()  # Kinds and values: see `runs.core.facets`.
    without: tuple[str, ...] = ()  # Kinds of which they have no value.
    asked: str = ""  # "any", for those that asked for an approval.
    unpriced: str = ""  # "any", for those with a model call that has no price.
    finding: str = ""
    failure: tuple[str, ...] = ()  # The ids of failure groups.
    failed_of: tuple[str, ...] = ()  # The same, for the runs that failed of one.
    origin: str = ""  # The run that they were forked from, or are children of.
    since: int | None = None
    until: int | None = None
    active_since: int | None = None
    errors: str = ""
    state: Question | None = None
    # Set by `run_list.look`: the filters as they were then, and what it found.
    look: "tuple[RunFilters, Looked] | None" = None

    @property
    def looked(self) -> Looked | None:
        """How far `run_list.look` got. With any filter replaced since, that no longer says which runs pass."""
        return self.look[1] if self.look and self.look[0] == replace(self, look=None) else None


_NOT_IN_URLS = ("now", "having", "state", "look")
NAMES = (*facets.KINDS, *(each.name for each in fields(RunFilters) if each.name not in _NOT_IN_URLS), *question.NAMES)


def given(query: Mapping[str, object]) -> Given:
    """The filters in a query, which may be a QueryDict. Links are built from these, since some may be repeated."""
    found = {}
    for name, value in getattr(query, "lists", query.items)():
        texts = [str(each) for each in (value if isinstance(value, list) else [value]) if each]
        if texts and is_filter(name):
            found[name] = list(dict.fromkeys(texts)) if _may_repeat(name) or name in question.NAMES else texts[-1:]
    return found


def is_filter(name: str) -> bool:
    return name in NAMES or name.startswith(facets.METADATA)


def _may_repeat(name: str) -> bool:
    return name in ("without", "failure", "failed_of") or facets.is_kind(name)


def joined(filters: Given, more: Given) -> Given:
    """Both sets of filters. Of one that cannot be repeated, the second stands."""
    return given({name: filters.get(name, []) + more.get(name, []) for name in filters | more})


def encode(filters: Given) -> str:
    return urlencode(filters, doseq=True)


def parse(query: Mapping[str, object], now: int) -> RunFilters:
    found = given(query)
    text = {name: found.get(name, [""])[-1] for name in NAMES}
    if len(text["q"]) > _LONGEST_SEARCH:
        raise Problem("bad_parameter", f"q may hold {_LONGEST_SEARCH:,} characters at most. Search for fewer words.")
    for name, allowed in (("status", STATUS_CHOICES), ("finding", ("any", *KINDS)), ("errors", ERROR_CHOICES)):
        if text[name] and text[name] not in allowed:
            raise Problem("bad_parameter", f"{name} must be one of: {', '.join(allowed)}.")
    for name in ("asked", "unpriced"):
        if text[name] not in ("", "any"):
            raise Problem("bad_parameter", f"{name} must be any, or be left out.")
    since, until, active_since = (
        parse_bound(name, text[name].strip(), now) for name in ("since", "until", "active_since")
    )
    if since is not None and until is not None and since > until:
        raise Problem("bad_parameter", "since is later than until. Swap them, or leave one out.")
    if repeated := next((name for name in question.NAMES if len(found.get(name, ())) > 1), None):
        raise Problem("bad_parameter", f"Give {repeated} only once.")
    having = _having(found)
    without = tuple(facets.checked("without", kind) for kind in found.get("without", ()))
    if len(having) + len(without) > _MOST_FACETS:
        raise Problem("bad_parameter", f"Filter by {_MOST_FACETS} tags, tools, models, agents and keys at most.")
    return RunFilters(
        now,
        text["q"].strip(),
        text["status"],
        finding=text["finding"],
        failure=_groups(found, "failure"),
        failed_of=_groups(found, "failed_of"),
        errors=text["errors"],
        since=since,
        until=until,
        active_since=active_since,
        origin=label(text["origin"]) or "",
        having=having,
        without=without,
        asked=text["asked"],
        unpriced=text["unpriced"],
        state=question.parse(*(text[name] for name in question.NAMES)),
    )


def _groups(found: Given, name: str) -> tuple[str, ...]:
    if len(ids := found.get(name, [])) > _MOST_FACETS:
        raise Problem("bad_parameter", f"Give {name} {_MOST_FACETS} times at most.")
    return tuple(check_group_id(name, each) for each in ids)


def _having(found: Given) -> tuple[tuple[str, str], ...]:
    if facets.METADATA in found:
        raise Problem("bad_parameter", f"Name the key, as in {facets.METADATA}prompt_version=2.")
    kinds = [*(name for name in found if name.startswith(facets.METADATA)), *facets.KINDS]
    values = ((kind, label(text)) for kind in kinds for text in found.get(kind, ()))
    return tuple((facets.as_stored(kind), value) for kind, value in values if value)
