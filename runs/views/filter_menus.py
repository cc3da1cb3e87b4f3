"""The menus and chips with which a page shows the run filters: see `templates/runs/list/menus.html`."""

from typing import Any, NamedTuple

from accounts.models import Project
from runs.core import run_filters
from runs.core.fold.findings.kinds import KINDS
from runs.core.run_filters import Given, RunFilters
from runs.selectors import run_list

_AGES = {"1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days"}


class Menu(NamedTuple):
    name: str
    title: str
    options: dict[str, str]
    chosen: str


class Chip(NamedTuple):
    name: str
    text: str
    without: str  # The URL that drops it.


def context(project: Project, kept: Given, chosen: RunFilters) -> dict[str, Any]:
    menus = _menus(project, {name: texts[0] for name, texts in kept.items()})
    return {"filters": chosen, "is_filtered": bool(kept), "menus": menus, "chips": _chips(kept, menus)}


def _menus(project: Project, first: dict[str, str]) -> list[Menu]:
    def menu(name: str, title: str, options: dict[str, str]) -> Menu:
        return Menu(name, title, options, first.get(name, ""))

    def facet(kind: str) -> Menu:
        values = run_list.choices(project, kind) + ([first[kind]] if kind in first else [])
        return menu(kind, kind.capitalize(), {each: each for each in values})

    since = first.get("since", "")
    return [
        menu("status", "Status", {status: status.capitalize() for status in run_filters.STATUS_CHOICES}),
        menu("errors", "Errors", run_filters.ERROR_CHOICES),
        menu("finding", "Finding", {"any": "Any finding", **KINDS}),
        *map(facet, ("agent", "model", "tool", "tag")),
        menu("since", "Started", _AGES | ({since: f"Since {since}"} if since and since not in _AGES else {})),
    ]


def _chips(kept: Given, menus: list[Menu]) -> list[Chip]:
    """The filters that links set, and that neither a menu nor the search box shows."""
    shown = {(menu.name, menu.chosen) for menu in menus}
    return [
        Chip(name, text, "?" + run_filters.encode(_without(kept, name, text)))
        for name, texts in kept.items()
        for text in texts
        if name != "q" and (name, text) not in shown
    ]


def _without(kept: Given, name: str, text: str) -> Given:
    rest = kept | {name: [other for other in kept[name] if other != text]}
    return rest | {"state_value": []} if name == "state_path" else rest
