"""Real servers bring the database that format version 1 wrote up to date, also across kills and two at once."""

import json
import signal
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from tests.stored.test_stored import assert_same_views, old_site  # noqa: F401
from tests.support.api import refusal
from tests.support.servers import ROOT, eventually

EVERY_PROJECTION = "run entries snapshots findings facets search approvals"
RECORDS = "SELECT run_id, seq, key, line FROM runs_record"
APPROVALS = "SELECT id, run_id, slug, status, outcome FROM approvals_approval"
FACETS = "SELECT run_id, kind, value FROM runs_facet"
DOCUMENTS = "SELECT id, document FROM approvals_approval"


def select(site, query):
    url = site.env.get("DATABASE_URL")
    with closing(psycopg.connect(url) if url else sqlite3.connect(site.folder / "foldline.sqlite3")) as connection:
        return sorted(connection.execute(query).fetchall(), key=repr)


def install_next_release(site, raised):
    site.program = (sys.executable, ROOT / "tests/support/next_release.py")
    site.env["RAISED"] = raised


def await_caught_up(api):
    eventually(lambda: "catching_up" not in api.read("runs"), 60)


def details(api):
    return [found["detail"] for found in api.read("runs/onboarding/findings")["findings"]]


def test_a_refold_keeps_what_version_1_stored(old_site):  # noqa: F811
    name = "NULLIF(name, 'resumption')"  # Version 1 did not mark a run's second start.
    entries = f"run_id, seq, type, {name}, ref, parent, approval, tokens, begin_seq, end_seq, outcome, call"
    runs = "id, slug, head, status, control, calls, errors, input_tokens, output_tokens, first_time, last_time"
    tables = [RECORDS, APPROVALS, f"SELECT {entries} FROM runs_entry", f"SELECT {runs} FROM runs_run"]
    tables += ["SELECT * FROM runs_finding"]
    facets = set(select(old_site, FACETS))
    before = [select(old_site, query) for query in tables]
    documents = select(old_site, DOCUMENTS)

    old_site.run("retention", "--days", 36_000)  # It catches up first. A server would also expire old requests.

    for query, rows in zip(tables, before, strict=True):
        assert select(old_site, query) == rows
    assert facets < set(select(old_site, FACETS))  # Runs are now found by more, such as their models.
    for (_, then), (_, now) in zip(documents, select(old_site, DOCUMENTS), strict=True):
        then, now = json.loads(then), json.loads(now)
        for part in ("request", "terms"):
            assert now.pop(part).items() >= then.pop(part).items()
        assert {key: now[key] for key in then} == then
    assert "out of date" not in old_site.run("verify", "--project", "default").stdout


@pytest.mark.once
def test_a_reworded_finding_is_out_of_date_only_once_its_version_is_raised(old_site, serve):  # noqa: F811
    assert "out of date in" in old_site.run("verify").stdout
    server = serve(old_site)
    await_caught_up(server.api())  # In the background, since lists refold nothing.
    server.stop()
    install_next_release(old_site, "")
    assert "runs_finding at seq" in old_site.run("verify", check=False).stderr

    install_next_release(old_site, "findings")
    assert "and so not compared: findings." in old_site.run("verify").stdout
    api = serve(old_site).api()

    assert {detail.partition(" ")[0] for detail in details(api)} == {"Reworded:"}
    await_caught_up(api)
    assert "out of date" not in old_site.run("verify").stdout


def test_kills_lose_nothing_and_no_request_goes_back(old_site, serve):  # noqa: F811
    server = serve(old_site)
    pending = server.api().ask("long", "waits", tool="refund", args={"amount": 900})
    eventually(lambda: select(old_site, "SELECT slug FROM approvals_approval WHERE status = 'pending'") == [("waits",)])
    server.stop()
    records, approvals = select(old_site, RECORDS), select(old_site, APPROVALS)
    install_next_release(old_site, EVERY_PROJECTION)

    progress = set()
    for _ in range(4):
        old_site.env["KILL_AT"] = "5"
        assert old_site.run("retention", "--days", 36_000, check=False).returncode == -signal.SIGKILL
        assert (select(old_site, RECORDS), select(old_site, APPROVALS)) == (records, approvals)
        progress.add(repr(select(old_site, "SELECT * FROM runs_refold")))
    assert len(progress) == 4
    assert "out of date" in old_site.run("verify").stdout

    del old_site.env["KILL_AT"]
    api = serve(old_site).api()
    assert api.read("runs/long/approvals/waits") == pending
    assert refusal(api.post("runs/migration/approvals/second-try/claim", {"claimant": "x"})) == (409, "already_claimed")
    await_caught_up(api)
    assert_same_views(api)
    assert (select(old_site, RECORDS), select(old_site, APPROVALS)) == (records, approvals)
    assert "out of date" not in old_site.run("verify").stdout


def test_two_servers_share_the_work_while_agents_go_on(old_site, serve):  # noqa: F811
    old_site.run("rebuild")
    install_next_release(old_site, EVERY_PROJECTION)
    [(last_seq,)] = select(old_site, "SELECT last_seq FROM runs_run WHERE slug = 'long'")

    def start_and_append(name):
        api = serve(old_site).api()
        for number in range(5):
            api.append("long", {"id": f"{name}{number}", "type": "message"})
        return api

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(start_and_append, "ab")

    await_caught_up(first)
    assert first.read("runs/long")["last_seq"] == last_seq + 10
    assert details(first) == details(second)
    assert "out of date" not in old_site.run("verify").stdout


def test_a_database_whose_tables_are_of_a_later_release_is_refused(site):
    url = site.env.get("DATABASE_URL")
    with psycopg.connect(url) if url else sqlite3.connect(site.folder / "foldline.sqlite3") as connection:
        connection.execute("INSERT INTO django_migrations (app, name, applied) VALUES ('runs', '9999', '2027-01-01')")

    assert "A newer Foldline has changed" in site.run("verify", check=False).stderr
