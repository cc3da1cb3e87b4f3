"""New cards on the inbox's socket, held against what the same person gets by fetching them."""

import asyncio
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from unittest import mock

import httpx
import pytest
from asgiref.testing import ApplicationCommunicator
from django.contrib.sessions.models import Session
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from accounts import access, visitors
from accounts.models import Membership, User
from approvals import arrivals, inbox
from config import asgi
from runs.live import threads
from tests.live import launcher
from tests.support.console import INBOX, ORDER, TWO_ABOVE_500, approval_url, current
from tests.support.wire import GUARD

ROUTE = "/ws/p/default/approvals/"
_TOKENS = re.compile(r'name="(csrfmiddlewaretoken|once)" value="(\w+)"')
_TRICK = '<script>x</script>\u202e<input type="hidden" name="csrfmiddlewaretoken" value="unset"><input x>'


@pytest.fixture(scope="module")
def server(seeded_site, tmp_path_factory):
    with launcher.serving(seeded_site, tmp_path_factory.mktemp("server"), launcher.NO_FALLBACK_TIMER) as server:
        policy = server.site.folder / "policy.toml"
        policy.write_text(TWO_ABOVE_500)
        server.site.run("policy", "set", policy)
        yield server


@contextmanager
def open_inbox(server, user, query, csrf=None):
    """A person's browser and its socket, past the first frame."""
    session = server.site.sessions[user]
    with httpx.Client(base_url=server.url, cookies={"foldline_session": session}, trust_env=False) as browser:
        browser.get(f"{INBOX}?{query}")
        csrf = browser.cookies.get("foldline_csrf") if csrf is None else csrf
        cookie = {"Cookie": f"foldline_session={session}; foldline_csrf={csrf}"}
        url = f"{server.ws_url}{ROUTE}?{query}"
        with connect(url, origin=server.url, additional_headers=cookie, proxy=None) as socket:
            assert "arrivals" not in news(socket)
            yield browser, socket


@contextmanager
def own_threads():
    """The usual threads would keep their connections, for later tests that may not use the database."""
    with ThreadPoolExecutor(2) as pool, mock.patch.object(threads, "_low_priority_pool", pool):
        yield


def news(socket):
    while "approvals" not in (frame := json.loads(socket.recv(GUARD)))["changed"]:
        pass
    return frame


def sent(socket):
    return [each["html"] for each in news(socket).get("arrivals", ()) if each["html"]]


def articles(html):
    return re.findall(r"<article .*?</article>", _TOKENS.sub(r"\1", html), re.DOTALL)


def test_each_person_is_sent_what_they_would_fetch(server):
    views = {
        ("approver", "run=same"): 3,
        ("admin", "run=same"): 3,  # Not in the group that large refunds need.
        ("viewer", "run=same"): 3,
        ("admin", "run=same&view=mine"): 2,
        ("approver", "run=same&view=mine"): 3,
        ("viewer", "run=same&view=mine"): 0,
        ("second", "run=same&risk=high"): 1,
        ("second", "run=same&tool=MAI"): 1,
        ("second", "run=same&cursor=1-0"): 2,
        ("second", "run=elsewhere"): 0,
    }
    asks = {"mail": {"text": _TRICK}, "refund": {"amount": 900}, "other": {}}
    events = [
        {"type": "approval.requested", "id": tool, "data": {"tool": tool, "args": args, "summary": _TRICK}}
        for tool, args in asks.items()
    ]
    with ExitStack() as stack:
        opened = {view: stack.enter_context(open_inbox(server, *view)) for view in views}
        server.api().append("same", ORDER, *events)

        for view, (browser, socket) in opened.items():
            cards = "".join(sent(socket))
            assert articles(cards) == articles(browser.get(f"{INBOX}updates/?{view[1]}").text), view
            assert len(articles(cards)) == views[view]
            assert "<script" not in cards


def test_a_card_that_was_sent_can_be_decided_by_its_own_browser_alone(server):
    with open_inbox(server, "approver", "run=mine") as one, open_inbox(server, "second", "run=mine") as other:
        asked = server.api().ask("mine", "a", tool="mail")
        own, theirs = (dict(_TOKENS.findall(*sent(socket))) for _, socket in (one, other))
        assert own["once"] != theirs["once"]

        url, form = f"{approval_url(asked)}answer/", {"action": "approve", "digest": asked["digest"]}
        assert one[0].post(url, data=form | theirs).status_code == 403
        one[0].post(url, data=form | own)
        assert current(server.api(), asked)["status"] == "approved"
        assert "arrivals" not in news(one[1])


def test_only_new_cards_of_the_first_page_are_sent_with_its_order(server):
    for number in range(inbox.CARDS_A_PAGE):
        server.api().ask("full", f"a{number}", tool="other")
    with open_inbox(server, "approver", "run=full") as (browser, socket):
        server.api().ask("full", "low", tool="mail")
        assert "arrivals" not in news(socket)

        server.api().ask("full", "high", tool="refund", args={"amount": 900})
        listed = news(socket)["arrivals"]
        page = browser.get(f"{INBOX}?run=full").text
        assert [each["id"] for each in listed] == re.findall(r'<article id="([^"]+)"', page)
        assert [bool(each["html"]) for each in listed] == [True] + [False] * 19


@pytest.mark.parametrize("csrf", ["", "not-a-token"])
def test_without_a_csrf_cookie_the_page_is_left_to_fetch(server, csrf):
    with open_inbox(server, "approver", "run=bare", csrf) as (_, socket):
        server.api().ask("bare", f"a{csrf}", tool="mail")
        assert "arrivals" not in news(socket)


@pytest.mark.parametrize("query", ["risk=huge", "cursor=x", "since=never"])
def test_a_bad_filter_is_refused_by_name(server, query):
    with pytest.raises(InvalidStatus) as refusal, open_inbox(server, "approver", query, ""):
        pass
    assert query.partition("=")[0] in json.loads(refusal.value.response.body)["detail"]


def test_a_session_that_has_ended_is_sent_no_card(server):
    with open_inbox(server, "viewer", "run=ended") as (_, socket):
        forget = "from django.contrib.sessions.models import Session; Session.objects.filter(pk='{}').delete()"
        server.site.run("shell", "-c", forget.format(server.site.sessions["viewer"]))
        server.api().ask("ended", "a", tool="mail")
        assert "arrivals" not in news(socket)


@pytest.mark.parametrize(
    ("table", "change"),
    [
        (Session, {"expire_date": datetime(2001, 1, 1, tzinfo=UTC)}),
        (User, {"password": "another"}),
        (User, {"is_active": False}),
        (Membership, {"role": "viewer"}),
        (Membership, {"groups": []}),
        (Membership, None),
    ],
)
def test_any_change_to_a_persons_access_counts_at_once(approver, second, table, change, django_assert_num_queries):
    changed, other = (
        visitors.Visitor(each.pages.cookies["foldline_session"].value, access.for_member(each.user.pk, "default"))
        for each in (approver, second)
    )
    assert visitors.unchanged([changed, other]) == [changed, other]

    own = {Session: {"pk": changed.session_key}, User: {"pk": approver.user.pk}, Membership: {"user": approver.user}}
    rows = table.objects.filter(**own[table])
    rows.update(**change) if change else rows.delete()

    with django_assert_num_queries(2):
        assert visitors.unchanged([changed, other]) == [other]


@pytest.mark.once
@pytest.mark.django_db(transaction=True)
def test_many_inboxes_share_one_reading_and_a_rendering_for_each_kind_of_viewer(runtime, approver, second, viewer):
    async def open_socket(person):
        cookie = f"foldline_session={person.pages.cookies['foldline_session'].value}; foldline_csrf={'a' * 32}"
        headers = [(b"host", b"localhost"), (b"origin", b"http://localhost"), (b"cookie", cookie.encode())]
        scope = {"type": "websocket", "path": ROUTE, "query_string": b"", "headers": headers}
        socket = ApplicationCommunicator(asgi._routes, scope)
        await socket.send_input({"type": "websocket.connect"})
        for _ in ("accept", "first frame"):
            await socket.receive_output(GUARD)
        return socket

    async def frames():
        sockets = [await open_socket(person) for person in [approver, second, viewer] * 10]
        await threads.in_low_priority_pool(lambda: runtime.ask("many", "a", tool="mail"))
        return [json.loads((await socket.receive_output(GUARD))["text"]) for socket in sockets]

    with (
        own_threads(),
        mock.patch.object(inbox, "pending", wraps=inbox.pending) as reading,
        mock.patch.object(arrivals, "render_to_string", wraps=arrivals.render_to_string) as rendering,
    ):
        received = asyncio.run(frames())

    assert ['value="approve"' in frame["arrivals"][0]["html"] for frame in received] == [True, True, False] * 10
    assert (reading.call_count, rendering.call_count) == (1, 2)


def test_work_that_has_begun_is_not_shared_with_a_later_caller():
    calls, has_begun, may_end = [], threading.Event(), threading.Event()

    def work():
        calls.append(mine := len(calls))
        has_begun.set()
        may_end.wait(GUARD)
        return mine

    async def answers():
        early = asyncio.gather(threads.once_for_all(work), threads.once_for_all(work))
        await asyncio.to_thread(has_begun.wait, GUARD)
        late = asyncio.ensure_future(threads.once_for_all(work))
        await asyncio.sleep(0)
        may_end.set()
        return [*await early, await late]

    assert asyncio.run(answers()) == [0, 0, 1]
