"""The inbox's socket, which sends a new card with the news of it, so that the page need not ask before it draws.

The page still fetches its updates afterwards. So a card that is not sent here, for whatever reason, only comes later.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any

from django.conf import settings
from django.db import Error
from django.http import HttpRequest, HttpResponse, QueryDict
from django.middleware.csrf import CsrfViewMiddleware, get_token
from django.urls import set_script_prefix

from accounts.access import Principal
from accounts.visitors import Visitor, unchanged
from approvals import inbox
from approvals.arrivals import Arrivals
from approvals.views.inbox import filters_of
from config.forms.tags import with_tokens_for
from runs.live import hub
from runs.live.sockets import PageSocket
from runs.live.threads import once_for_all


class InboxSocket(PageSocket):
    """Its query string is that of the inbox. `arrivals` lists the page's cards, with the HTML of the new ones."""

    turn = hub.Turn.INBOX
    _newest: int | None = None
    _who: Principal  # As last checked.

    def identify(self) -> Principal:
        self._who = super().identify()
        if cursor := filters_of(QueryDict(self.scope["query_string"])).cursor:
            inbox.place_of(cursor)
        return self._who

    async def frame(self, who: Principal, changed: list[str]) -> dict[str, Any]:
        frame = await super().frame(who, changed)
        with suppress(Error):
            if "approvals" in changed and (token := self._csrf_token) and (listed := await self._listed()):
                cards = [{"id": f"card-{pk}", "html": html and with_tokens_for(html, token)} for pk, html in listed]
                frame["arrivals"] = cards
        return frame

    async def _listed(self) -> list[tuple[int, str]]:
        """The first step is shared by the inboxes of a project, and the others by those that show the same page."""
        reader, query, before = self._who, self.scope["query_string"], self._newest
        newest = await once_for_all(inbox.newest_pending, reader.project)
        self._newest = max(newest, before or 0)
        if before is None or newest <= before:
            return []
        is_personal = QueryDict(query).get("view") == "mine"
        anyone = Principal(reader.project, "")
        shared = await once_for_all(_Delivery, reader if is_personal else anyone, query, range(before + 1, newest + 1))
        if not shared.arrivals.cards:
            return []
        visitor = Visitor(self.cookies[settings.SESSION_COOKIE_NAME], reader)
        shared.visitors.add(visitor)
        return (await once_for_all(shared.show)).get(visitor, [])

    @cached_property
    def _csrf_token(self) -> str | None:
        """None without a valid cookie, since only a reply over HTTP can set one."""
        request = HttpRequest()
        request.COOKIES = self.cookies
        CsrfViewMiddleware(lambda _: HttpResponse()).process_request(request)
        cookie = self.cookies.get(settings.CSRF_COOKIE_NAME)
        return get_token(request) if cookie and request.META["CSRF_COOKIE"] == cookie else None


class _Delivery:
    """New cards, and the people whose sockets wait for them."""

    def __init__(self, reader: Principal, query: bytes, numbers: range) -> None:
        self.arrivals = Arrivals(reader, filters_of(QueryDict(query)), numbers)
        self.visitors: set[Visitor] = set()

    def show(self) -> dict[Visitor, list[tuple[int, str]]]:
        """Access is checked for every card, since a session that ends wakes no socket."""
        set_script_prefix(settings.FORCE_SCRIPT_NAME or "/")
        return {visitor: self.arrivals.listed_for(visitor.who) for visitor in unchanged(list(self.visitors))}
