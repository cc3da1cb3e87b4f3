"""Two servers that share only a PostgreSQL and a secret. Their fallback timers are off."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.live import launcher
from tests.support import postgres
from tests.support.api import refusal
from tests.support.servers import Server, Site, eventually
from tests.support.wire import GUARD, await_waiters, follow, watch

pytestmark = [pytest.mark.once, pytest.mark.skipif(not postgres.programs(), reason="needs PostgreSQL's programs")]


@pytest.fixture(scope="module")
def pair(database, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    site = Site(folder / "data", database.url)
    site.program = launcher.program(launcher.NO_FALLBACK_TIMER)
    site.env["FOLDLINE_SECRET"] = "0123456789abcdef" * 4
    servers = [Server(site.seed(), FOLDLINE_DATA=str(folder / "one")), Server(site, FOLDLINE_DATA=str(folder / "two"))]
    try:
        yield [server.start() for server in servers]
    finally:
        for server in servers:
            server.stop()


def test_a_decision_on_one_wakes_a_runtime_and_a_page_on_the_other(pair):
    one, two = pair
    approval = one.api().ask("wake", "a", tool="refund")
    with ThreadPoolExecutor() as pool, watch(two, "viewer") as page:
        page.recv(GUARD)
        poll = pool.submit(two.api().read, "runs/wake/approvals/a", wait=60)
        await_waiters(two, 2)

        assert one.api("approver").decide(approval).status_code == 200

        assert poll.result(GUARD)["decided_by"] == "user:approver"
        assert "approvals" in page.recv(GUARD)


def test_fifty_refunds_at_once_never_pass_a_limit_and_a_grant_keeps_its_count(pair, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text(
        '[[rule]]\nname = "small"\ntool = "pay"\naction = "allow"\n'
        '[[limit]]\nname = "daily"\ntool = "pay*"\nsum = "args.amount"\nmax = 1980\nwithin = "24h"\naction = "deny"'
    )
    pair[0].site.run("policy", "set", policy)
    pair[0].api("approver").decide(pair[0].api().ask("granted", "a", tool="test"), grant={"scope": "key", "times": 7})

    def pay(number):
        """Half are allowed by the rule, and half are approved by a person. Each is claimed on the other server."""
        here, there = pair[number % 2], pair[1 - number % 2]
        asked = here.api().ask(f"pay{number}", "a", tool="pay" if number % 4 < 2 else "pay_out", args={"amount": 99})
        if asked["status"] == "pending":
            assert there.api("approver").decide(asked).status_code in (200, 403)
        return there.api().post(f"runs/pay{number}/approvals/a/claim", {"claimant": "x"}).status_code

    with ThreadPoolExecutor(50) as pool:
        assert sorted(pool.map(pay, range(50))) == [200] * 20 + [409] * 30
        tests = pool.map(lambda number: pair[number % 2].api().ask(f"test{number}", "a", tool="test"), range(20))
        assert sorted(each["status"] for each in tests) == ["approved"] * 7 + ["pending"] * 13


def test_of_two_people_on_two_servers_one_decides(pair):
    with ThreadPoolExecutor() as pool:
        for number in range(10):
            approval = pair[0].api().ask("race", f"a{number}", tool="refund")
            tries = [
                pool.submit(it.api(name).decide, approval)
                for it, name in zip(pair, ("approver", "second"), strict=True)
            ]
            assert sorted(attempt.result().status_code for attempt in tries) == [200, 409]


def test_a_request_expires_once(pair):
    api = pair[0].api()
    for number in range(10):
        api.ask("late", f"a{number}", tool="refund", expires_in=1)
    eventually(lambda: api.read("runs/late")["status"] != "waiting")
    assert [record["type"] for record in api.records("late")].count("approval.expired") == 10


def test_guesses_at_a_password_are_counted_across_servers(pair):
    def guess(server):
        with httpx.Client(base_url=server.url, trust_env=False) as browser:
            token = re.search(r'csrfmiddlewaretoken" value="(\w+)', browser.get("/accounts/login/").text)[1]
            form = {"csrfmiddlewaretoken": token, "login": "second", "password": "guess"}
            return "Too many failed attempts" in browser.post("/accounts/login/", data=form).text

    assert [guess(server) for server in pair * 3] == [False] * 5 + [True]


def test_a_server_with_another_secret_does_not_start(pair, monkeypatch):
    site = pair[0].site
    monkeypatch.delitem(site.env, "FOLDLINE_SECRET")
    done = site.run("serve", "--port", 0, check=False)
    assert done.returncode == 1
    assert "Set FOLDLINE_SECRET to the same value" in done.stderr


def test_both_recover_by_themselves_when_the_database_restarts(pair, database):
    one, two = pair
    one.api().append("restart", {"type": "before"})
    with follow(two, "restart") as socket:
        assert json.loads(socket.recv(GUARD))["type"] == "before"

        database.stop()
        try:
            with ThreadPoolExecutor() as pool:
                writes = [pool.submit(it.api().post, "runs/restart/events", {"type": "lost"}) for it in pair]
                health = pool.submit(one.http.get, "/healthz")
                page = pool.submit(
                    two.http.get, "/", headers={"Cookie": f"foldline_session={two.site.sessions['admin']}"}
                )
        finally:
            database.start()
        for response in (*writes, health):
            assert refusal(response.result()) == (503, "unavailable")
            assert response.result().headers["Retry-After"]
        assert page.result().status_code == 503

        eventually(lambda: all(it.http.get("/healthz").status_code == 200 for it in pair), 60)
        for kind in ("after", "and after that"):
            one.api().append("restart", {"type": kind})
            assert json.loads(socket.recv(GUARD))["type"] == kind


def test_a_form_that_reaches_both_at_once_does_its_work_once(pair):
    csrf = "c" * 32
    cookies = f"foldline_session={pair[0].site.sessions['admin']}; foldline_csrf={csrf}"
    form = {"name": "omar", "role": "viewer", "once": "t", "csrfmiddlewaretoken": csrf}

    def send(server):
        return httpx.post(
            f"{server.url}/p/default/settings/members/",
            data=form,
            headers={"Cookie": cookies},
            timeout=GUARD,
            trust_env=False,
        )

    with ThreadPoolExecutor(8) as pool:
        [link] = {re.search(r"/accounts/link/[^<]+", response.text)[0] for response in pool.map(send, pair * 4)}

    assert pair[1].http.get(link).status_code == 200
