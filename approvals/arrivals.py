"""The cards that are new in an inbox, read and rendered once for all who see the same."""

import threading
from dataclasses import replace

from django.template.loader import render_to_string

from accounts.access import Principal
from approvals import inbox
from approvals.cards import Card, cards_of
from approvals.views.decisions import Draft


class Arrivals:
    def __init__(self, reader: Principal, filters: inbox.InboxFilters, numbers: range) -> None:
        """The page that `reader` gets with these filters. The requests with these numbers are new."""
        self._rows = inbox.pending(reader, filters).rows
        self.cards = cards_of(reader, [row for row in self._rows if row.pk in numbers])
        self._rendered: dict[tuple[int, str, str, bool], str] = {}
        self._lock = threading.Lock()

    def listed_for(self, who: Principal) -> list[tuple[int, str]]:
        """Each request on the page, with its card if it is new. The forms' tokens have yet to be filled in."""
        html = {card.row.pk: self._render(card, who) for card in self.cards}
        return [(row.pk, html.get(row.pk, "")) for row in self._rows]

    def _render(self, read: Card, who: Principal) -> str:
        card = replace(read, who=who)
        card.approval = read.approval
        key = (card.row.pk, *card.personal)
        with self._lock:
            if key not in self._rendered:
                # With no request in the context, a card cannot show anything else of the person.
                context = {"card": card, "project": who.project, "shape": "", "draft": Draft(), "csrf_token": "unset"}
                self._rendered[key] = render_to_string("approvals/card.html", context)
            return self._rendered[key]
