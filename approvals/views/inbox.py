"""The inbox, its history, and the routes for live card updates and browser notifications."""

import re
from urllib.parse import parse_qs

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render

from accounts import clock
from accounts.access import Principal
from accounts.decorators import page
from approvals import inbox, policies
from approvals.cards import Card, cards_of
from approvals.core.model import STATUSES
from approvals.core.terms import RISKS
from approvals.inbox import InboxFilters
from approvals.views.decisions import Draft
from runs.core import run_filters, times
from runs.core.fold import outcomes
from runs.core.periods import parse_bound
from runs.display import text
from runs.web.parameters import choice, number
from runs.web.replies import reply

_CLOSED = (*(status for status in STATUSES if status != "pending"), "decided")
_HELD = re.compile(r"([0-9]{1,18})-([0-9a-f]+)")
_MAX_HELD = 200


def filters_of(query: QueryDict) -> InboxFilters:
    now = times.micros(clock.now())
    run_filters.parse(parse_qs(query.get("runs", "")), now)  # So that a bad one is refused before a socket shares it.
    return InboxFilters(
        view=choice(query, "view", ("mine", "history")),
        risk=choice(query, "risk", RISKS),
        status=choice(query, "status", _CLOSED),
        by=choice(query, "by", ("people", "policy", "grant")),
        outcome=choice(query, "outcome", outcomes.CHOICES),
        only_tool=query.get("only_tool", ""),
        since=parse_bound("since", query.get("since", "").strip(), now),
        until=parse_bound("until", query.get("until", "").strip(), now),
        after=number(query, "after"),
        **{name: query.get(name, "").strip() for name in ("tool", "run", "only_run", "runs", "cursor")},
    )


@page()
def inbox_page(request: HttpRequest, who: Principal) -> HttpResponse:
    filters = filters_of(request.GET)
    context = {"filters": filters, "risks": RISKS, "statuses": _CLOSED, "outcomes": outcomes.CHOICES}
    if filters.view == "history":
        rows, following = inbox.history(who, filters)
        closed = [Card(row, who, clock.now()) for row in rows]
        return render(request, "approvals/history.html", {**context, "cards": closed, "following": following})
    rows, following = inbox.pending(who, filters)
    shown = {"cards": cards_of(who, rows), "following": following, "policy": policies.latest(who.project)}
    blank = {"shape": "", "draft": Draft()}  # A template is slow to find that a name is missing.
    api = request.build_absolute_uri("../../../api")
    return render(request, "approvals/inbox.html", {**context, **shown, **blank, "api": api})


@page()
def updates(request: HttpRequest, who: Principal) -> HttpResponse:
    """Render the cards that a page lacks, or holds in an old version.

    `held` lists its cards as NUMBER-VERSION. `shape` is "compact" on a run's page, and "alone" on an approval's own.
    """
    shape = choice(request.GET, "shape", ("compact", "alone"))
    held = {int(pk): version for pk, version in _HELD.findall(request.GET.get("held", ""))[-_MAX_HELD:]}
    listed, following = inbox.InboxPage([], None) if shape == "alone" else inbox.pending(who, filters_of(request.GET))
    rows = listed + inbox.numbered(who, list(held.keys() - {row.pk for row in listed}))
    context = {
        "cards": cards_of(who, rows, held),
        "gone": held.keys() - {row.pk for row in rows},
        "following": following,
        "shape": shape,
        "draft": Draft(),
    }
    return render(request, "approvals/updates.html", context)


@page()
def alerts(request: HttpRequest, who: Principal) -> HttpResponse:
    """Pending requests as JSON. The browser notifies once for each `tag`: a request, escalation or new quorum."""
    cards = [Card(row, who, clock.now()) for row in inbox.newest_awaiting(who)]
    return reply([_alert(card) for card in cards])


def _alert(card: Card) -> dict[str, str]:
    approval, run = card.approval, text.plain(str(card.row.run))
    is_question = approval.request.is_question
    opening = "Question" if is_question else "Still waiting" if approval.escalated else "Approval needed"
    return {
        "tag": f"{card.url}{'#escalated' * approval.escalated}{f'#{approval.needed}' * approval.edited}",
        "title": f"{opening}: {text.plain(card.title)}",
        "body": f"In {run}" if is_question else f"{approval.terms.risk.capitalize()} risk, in {run}",
        "url": card.url,
    }
