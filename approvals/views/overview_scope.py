"""What the overview's pages share: their period, their filters, and how far they have looked."""

from typing import Any, NamedTuple

from django.http import HttpRequest

from accounts import clock
from accounts.models import Project
from approvals import overview
from approvals.stats.selection import Selection, period, select
from runs.core import run_filters, times
from runs.core.periods import DAY, HOUR
from runs.core.run_filters import Given
from runs.views import filter_menus, folding_time, state_filters
from runs.views.filter_menus import Chip
from runs.web import parameters

REACH = 2000  # The runs that a page reads before it first answers.
MOST_UNASKED = 50_000  # Up to this many more, it then fetches the whole figures by itself.
_MOST_FILL_INS = 30

WINDOWS = {
    "1h": ("Hour", "in the last hour", HOUR),
    "24h": ("Day", "in the last 24 hours", DAY),
    "7d": ("Week", "in the last 7 days", 7 * DAY),
    "30d": ("Month", "in the last 30 days", 30 * DAY),
    "all": ("All", "in the project's history", None),
}


class Scope(NamedTuple):
    request: HttpRequest
    project: Project
    now: int
    kept: Given  # The filters in the URL.
    window: str  # Empty if those have a period of their own.
    is_whole: bool

    @property
    def given(self) -> Given:
        length = WINDOWS[self.window][2] if self.window else None
        return self.kept | (period(self.now - length, self.now) if length else {})

    @property
    def seconds(self) -> float:
        """For each kind of catching up."""
        return folding_time.seconds(self.request)

    def select(self, given: Given) -> Selection:
        return select(self.project, given, self.now, None if self.is_whole else REACH)


def scope_of(request: HttpRequest, project: Project, *, narrows: bool) -> Scope:
    """With `narrows`, a page that is given no filter picks a recent period."""
    now, kept = times.micros(clock.now()), state_filters.with_quotes(run_filters.given(request.GET))
    window = parameters.choice(request.GET, "window", tuple(WINDOWS))
    if "since" in kept or "until" in kept:
        window = ""
    elif not window:
        window = _recent_window(project, now) if narrows and not kept else "all"
    return Scope(request, project, now, kept, window, bool(parameters.choice(request.GET, "reach", ("all",))))


def _recent_window(project: Project, now: int) -> str:
    """The shortest window that holds all of the last week's runs, or "all" if there are only older ones."""
    if (earliest := overview.earliest_start(project, now - 7 * DAY, now)) is None:
        return "all"
    return next(name for name, (*_, length) in WINDOWS.items() if length and now - length <= earliest)


def context(scope: Scope, selections: list[Selection], own: tuple[str, ...], behind: dict[str, int]) -> dict[str, Any]:
    """`own` are the page's other parameters, and `behind` how many runs each kind of catching up has left."""
    query = scope.request.GET
    window = {"window": [scope.window]} if scope.window else {}
    settings = window | {name: [query[name]] for name in own if query.get(name)}
    left_out = sum(each.left_out for each in selections)
    is_behind = any(behind.values()) or any(each.looked and each.looked.untried for each in selections)
    fill_ins = scope.request.headers.get("X-Fill-In", "")[:3]
    done = int(fill_ins) if fill_ins.isascii() and fill_ins.isdecimal() else 0
    goes_on = 0 < left_out <= MOST_UNASKED
    return (
        _filter_bar(scope, settings)
        | behind
        | {
            "windows": {name: title for name, (title, *_) in WINDOWS.items()},
            "window": scope.window,
            "covers": WINDOWS[scope.window][1] if scope.window else "in this period",
            "shared": scope.kept | window,
            "shared_query": run_filters.encode(scope.kept | window),
            "left_out": left_out,
            "is_filling_in": (goes_on or is_behind) and done < _MOST_FILL_INS,
            "fill_ins": done + 1,
            "reach": "all" if goes_on or scope.is_whole else None,
        }
    )


def _filter_bar(scope: Scope, settings: Given) -> dict[str, Any]:
    """The list's menus. The period has a switch of its own here, and there is no search box."""
    bar = filter_menus.context(scope.project, scope.kept, run_filters.parse(scope.kept, scope.now))
    chips = bar["chips"] + [
        Chip(name, scope.kept[name][0], f"?{run_filters.encode(scope.kept | {name: []})}")
        for name in ("q", "since")
        if name in scope.kept
    ]
    return bar | {
        "menus": [menu for menu in bar["menus"] if menu.name != "since"],
        "chips": [chip._replace(without=f"{chip.without}&{run_filters.encode(settings)}") for chip in chips],
        "settings": settings,
        "clear_query": run_filters.encode(settings),
    }
