"""The overview's page that compares two sets of runs."""

from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts.access import Principal
from accounts.decorators import page
from accounts.models import Project
from approvals.stats import comparison
from approvals.stats.comparison import Difference
from approvals.stats.selection import Selection, runs_with
from approvals.views import overview_scope
from approvals.views.overview import Row, row_of
from runs.core.problems import Problem
from runs.core.run_filters import Given
from runs.selectors import costs, run_list

ROWS = 8  # Of failure groups and of tools, before the rest fold away.


class Side(NamedTuple):
    letter: str
    own: list[tuple[str, str]]  # The filters that it adds to those of both.
    chosen: Selection
    total: Row


@page()
def compare_page(request: HttpRequest, who: Principal) -> HttpResponse:
    scope, template = overview_scope.scope_of(request, who.project, narrows=False), "approvals/overview/compare.html"
    texts = {name: request.GET.get(name, "").strip() for name in "ab"}
    form: dict[str, Any] = {"texts": texts, "suggestions": _suggestions(who.project), "is_comparing": True}
    try:
        givens = [comparison.side_of(name.upper(), text, scope.given, scope.now) for name, text in texts.items()]
    except Problem as problem:
        form["query_error"] = problem
    if "query_error" in form or not any(texts.values()):
        context = overview_scope.context(scope, [], ("a", "b"), {}) | form
        return render(request, template, context, status=422 if "query_error" in form else 200)
    a, b = map(scope.select, givens)
    behind = {"not_priced": costs.catch_up(runs_with(a.ids + b.ids), scope.seconds)}
    found = comparison.compare(a, b)
    sides = [
        Side(letter, _added(given, scope.given), chosen, row_of(chosen, total, {}))
        for letter, given, chosen, total in zip("AB", givens, (a, b), found.totals, strict=True)
    ]

    def linked(rows: list[Difference]) -> list[tuple[Difference, list[tuple[object, str]]]]:
        return [(each, [(each.a, a.query(each.link)), (each.b, b.query(each.link))]) for each in rows]

    context = overview_scope.context(scope, [a, b], ("a", "b"), behind) | form
    context |= {"sides": sides, "found": found, "measures": linked(found.measures), "rows": ROWS}
    context["kinds"] = [
        (name, title, linked(rows[:ROWS]), linked(rows[ROWS:]))
        for name, title, rows in (("failures", "Failure groups", found.failures), ("tools", "Tools", found.tools))
    ]
    return render(request, template, context)


def _added(given: Given, common: Given) -> list[tuple[str, str]]:
    return [(name, text) for name, texts in given.items() for text in texts if text not in common.get(name, ())]


def _suggestions(project: Project) -> list[str]:
    kinds = ("tag", "model", "agent")
    values = [urlencode({kind: value}, safe=":/") for kind in kinds for value in run_list.choices(project, kind)]
    return [*values, "since=7d", "since=14d&until=7d"]
