"""The page that compares two runs side by side."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.vary import vary_on_headers

from accounts import clock
from accounts.access import Principal
from accounts.decorators import HtmxHttpRequest, page
from accounts.models import Project
from runs.core import run_alignment, run_filters, times
from runs.core.derived.model import ROOT
from runs.core.events.records import decode
from runs.core.json.diff import Change, diff
from runs.core.problems import Problem
from runs.display import costs, units
from runs.models import Run
from runs.selectors import comparison, derived, derived_page, run_list
from runs.selectors.comparison import Line, SeqPair
from runs.selectors.derived_page import Derived
from runs.selectors.records import line_at
from runs.selectors.run_summaries import RunSummary, summaries_of
from runs.selectors.run_view import state_at
from runs.selectors.runs import check_seq, get_run
from runs.views import folding_time
from runs.web import parameters
from runs.web.replies import reply

_MAX_CHOICES = 20

Context = dict[str, Any]


@page()
@vary_on_headers("HX-Request")
def compare(request: HtmxHttpRequest, who: Principal) -> HttpResponse:
    query, now = request.GET, times.micros(clock.now())
    runs = [get_run(who.project, query[side]) for side in "ab" if query.get(side)]
    if len(runs) < 2:
        return render(request, "runs/compare/picker.html", _picker(who.project, runs[0] if runs else None, query, now))
    a, b = runs
    at = _seq_pair(query, "at", a, b)
    context: Context = {"a": a, "b": b, "base_url": "?" + urlencode({"a": a.slug, "b": b.slug})}
    context |= _differences(a, b, at)
    context["download_url"] = f"{context['base_url']}&at={context['seqs']}&format=json"
    if query.get("format") == "json":
        if parameters.choice(query, "of", ("state", "derived")) != "derived":
            return _download(context["changes"], "state")
        seqs = context["seqs"]
        return _download(diff(derived.state_at(a, seqs.a), derived.state_at(b, seqs.b), ROOT), "derived")
    left, right = (derived_page.read(run, folding_time.seconds(request) / 2) for run in runs)
    context |= _derived_differences(left, right, context["seqs"])
    if request.htmx:
        return render(request, "runs/compare/detail.html", context)
    summaries = {summary.run: summary for summary in summaries_of(who.project, runs, now)}
    context |= _aligned_records(left, right, query) | {
        "sides": [summaries[a], summaries[b]],
        "totals": _totals(summaries[a], summaries[b]),
    }
    return render(request, "runs/compare/page.html", context)


def _seq_pair(query: QueryDict, name: str, a: Run, b: Run) -> SeqPair | None:
    if not (text := query.get(name)):
        return None
    seqs = text.split(".")
    if len(seqs) != 2 or not all(seq.isascii() and seq.isdecimal() and len(seq) < 12 for seq in seqs):
        raise Problem("bad_parameter", f"{name} must be a step of each run, such as 12.14, not {text[:40]!r}.")
    return SeqPair(
        *(check_seq(run, int(seq), f"{name}, for {run.slug},") for run, seq in zip((a, b), seqs, strict=True))
    )


def _aligned_records(left: Derived, right: Derived, query: QueryDict) -> Context:
    a, b = left.run, right.run
    asked = _seq_pair(query, "from", a, b)
    start, is_same = (asked, False) if asked else comparison.opening(a, b)
    found = comparison.stretch(a, b, start, expand=asked is not None and "unfold" in query)
    lines = comparison.with_notes(found.lines, left, right)
    first: Line | None = None if asked else next((line for line in lines if not line.is_same), None)
    kept = {name: query[name] for name in ("a", "b", "from", "unfold") if name in query}
    return {
        "lines": lines,
        "next": found.next,
        "start": start,
        "first": first,
        "is_same": is_same,
        "is_opening": asked is None,
        "page_url": "?" + urlencode(kept),
    }


def _differences(a: Run, b: Run, at: SeqPair | None) -> Context:
    seqs = at or SeqPair(a.last_seq, b.last_seq)
    changes = diff(state_at(a, seqs.a), state_at(b, seqs.b), "/state")
    context: Context = {"at": at, "seqs": seqs, "changes": changes}
    if at and at.a and at.b:
        left, right = (
            run_alignment.comparable_content(decode(line_at(a, at.a))),
            run_alignment.comparable_content(decode(line_at(b, at.b))),
        )
        context["record_changes"] = diff(left, right) if left["type"] == right["type"] else None
    return context


def _derived_differences(left: Derived, right: Derived, seqs: SeqPair) -> Context:
    if left.is_pending or right.is_pending:
        return {"is_pending": True}
    before, after = left.state_at(seqs.a), right.state_at(seqs.b)
    return {
        "has_derived": bool(before or after),
        "derived_changes": diff(before, after, ROOT),
        "failures": left.failures(seqs.a) + right.failures(seqs.b),
    }


def _download(changes: list[Change], name: str) -> HttpResponse:
    response = reply({"changes": [change.as_json() for change in changes]})
    response["Content-Disposition"] = f'attachment; filename="{name}-diff.json"'
    return response


def _totals(a: RunSummary, b: RunSummary) -> list[tuple[str, str, str, str]]:
    """Each total's name, both values, and how far the second is from the first."""
    measures: tuple[tuple[str, int, int, Callable[[int], str]], ...] = (
        ("Steps", a.run.last_seq, b.run.last_seq, "{:,}".format),
        ("Calls", a.run.calls, b.run.calls, "{:,}".format),
        ("Errors", a.run.errors, b.run.errors, "{:,}".format),
        ("Findings", sum(each.times for each in a.findings), sum(each.times for each in b.findings), "{:,}".format),
        ("Tokens", a.tokens, b.tokens, units.tokens),
        ("Cache reads", a.spending.parts.cache_read_tokens, b.spending.parts.cache_read_tokens, units.tokens),
        ("Cache writes", a.spending.parts.cache_write_tokens, b.spending.parts.cache_write_tokens, units.tokens),
        ("Reasoning", a.spending.parts.reasoning_tokens, b.spending.parts.reasoning_tokens, units.tokens),
        ("Duration", a.duration, b.duration, units.duration),
    )
    rows = [
        (
            name,
            format_value(left),
            format_value(right),
            "" if left == right else "+−"[right < left] + format_value(abs(right - left)),
        )
        for name, left, right, format_value in measures
        if left or right
    ]
    first, second = a.spending.cost, b.spending.cost
    if costs.text(first) or costs.text(second):
        rows.append(
            ("Cost", costs.html(first) or "none", costs.html(second) or "none", costs.difference(first, second))
        )
    return rows


def _picker(project: Project, a: Run | None, query: QueryDict, now: int) -> Context:
    wanted = run_filters.parse({"q": query.get("q")}, now)
    groups = {}
    if a and not wanted.q:
        runs = Run.objects.filter(project=project).order_by("-pk")
        groups["Its origin"] = list(runs.filter(slug=a.forked_from or ""))
        groups["Its forks"] = list(runs.filter(forked_from=a.slug)[:_MAX_CHOICES])
        groups["Other forks of its origin"] = list(runs.filter(forked_from=a.forked_from or "")[:_MAX_CHOICES])
    seen = {a, *(run for group in groups.values() for run in group)}
    others = [run for run in run_list.full_page(project, wanted, run_list.NEWEST, _MAX_CHOICES).runs if run not in seen]
    groups["Runs that match" if wanted.q else "Newest runs"] = others
    choices = {
        title: [(run, run_list.is_quiet(run, now), run_list.last_activity(run)) for run in group if run != a]
        for title, group in groups.items()
    }
    return {"a": a, "q": wanted.q, "groups": [(title, group) for title, group in choices.items() if group]}
