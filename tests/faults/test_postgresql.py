"""Faults between servers and their PostgreSQL. `far` reaches it through a relay that fails, and `near` directly."""

import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest

from tests.live import launcher
from tests.support import postgres
from tests.support.api import refusal
from tests.support.relay import Relay
from tests.support.servers import Server, Site, eventually
from tests.support.wire import GUARD, await_waiters

pytestmark = [pytest.mark.once, pytest.mark.skipif(not postgres.programs(), reason="needs PostgreSQL's programs")]

PGBOUNCER = Path("/usr/sbin/pgbouncer")
FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
SECONDS = {"TICK": 0.1, "ANSWER": 1, "DOWN": 0.3, "READ_BACK": 1, "PING": 0.2, "SUSPECT": 0.8, "LOST": 1.5}
CONSTANTS = {
    **{f"runs.store.postgres.seconds.{name}": value for name, value in SECONDS.items()},
    **launcher.NO_FALLBACK_TIMER,
    "runs.store.database.LOCK_SECONDS": 3600,  # So that no wait ends just by timing out.
}


@pytest.fixture(scope="module")
def site(database, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("faults") / "data", database.url)
    site.program = launcher.program(CONSTANTS)
    return site.seed()


def url_of(site, port):
    return f"postgresql://postgres@127.0.0.1:{port}/{site.database}"


@pytest.fixture(scope="module")
def network(database, site):
    relay = Relay(database.port)
    servers = Server(site), Server(site, DATABASE_URL=url_of(site, relay.port))
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(Server.start, servers))
        yield relay, *servers
    finally:
        for server in servers:
            server.stop()
        relay.close()


@pytest.fixture
def relay(network):
    relay, _, far = network
    yield relay
    relay.mend()
    eventually(lambda: far.http.get("/healthz").status_code == 200)


@pytest.fixture
def near(network):
    server = network[1]
    return server if server.process.poll() is None else server.start()


@pytest.fixture
def far(network):
    return network[2]


@pytest.fixture
def pool():
    pool = ThreadPoolExecutor(40)
    yield pool
    pool.shutdown(wait=False)


def types(server, run):
    return [record["type"] for record in server.api().records(run)]


@pytest.mark.parametrize(("run", "last_heard"), [("idle", b"FOR UPDATE"), ("copying", b"COPY ")])
def test_the_run_of_a_vanished_server_is_freed_and_a_halt_waits_for_that(relay, near, far, pool, run, last_heard):
    def vanish(line, data, is_reply):
        if is_reply and line in asked:
            relay.refuses = True
            relay.go_silent()
        elif last_heard in data:
            asked.add(line)

    near.api().append(run, {"type": "before"})
    asked, relay.on_data = set(), vanish
    lost = pool.submit(far.api().post, f"runs/{run}/events", [{"type": "lost"}] * 10)
    eventually(lambda: relay.refuses)

    pool.submit(near.api("approver").send, f"runs/{run}/control", {"action": "halt"}).result(GUARD)

    relay.go_down()
    assert refusal(lost.result(GUARD)) == (503, "unavailable")
    assert types(near, run) == ["before", "console.halted"]


def test_nothing_else_waits_for_a_run_that_a_silent_server_holds(site, near, pool):
    api = near.api()
    api.ask("held", "a", tool="refund", expires_in=1)
    with psycopg.connect(site.env["DATABASE_URL"], application_name="foldline") as holder:
        holder.execute("SELECT FROM runs_run WHERE slug = 'held' FOR UPDATE")
        api.ask("free", "a", tool="refund", expires_in=1)
        appends = [pool.submit(api.post, "runs/held/events", {"type": "x"}) for _ in range(20)]

        assert {refusal(append.result(GUARD)) for append in appends} == {(503, "unavailable")}
        eventually(lambda: "approval.expired" in types(near, "free"))

    eventually(lambda: "approval.expired" in types(near, "held"))


def test_a_busy_process_and_a_slow_statement_are_not_taken_for_lost(site, near):
    near.api().append("busy", {"type": "before"})
    program = f"""
import time
from django.db import connection
from accounts.models import Project
from runs import log
from runs.core.events.event import Event
with log.writing(Project.objects.get(name="default"), "cli", "busy") as transaction:
    writer, until = transaction.open("busy"), time.monotonic() + {SECONDS["LOST"] + 1}
    while time.monotonic() < until:
        pass
    connection.cursor().execute("SELECT pg_sleep({SECONDS["ANSWER"] + 1})")
    writer.add(Event(type="after", data={{}}))
"""
    site.run("shell", "-c", program)
    assert types(near, "busy") == ["before", "after"]


def decide_and_lose_the_commit(relay, far, pool, run, lose, *, of_reply):
    """Call `lose(line)` at a decision's COMMIT. Return the approver's response, and the runtime's poll."""

    def watch(line, data, is_reply):
        if b"approval.approved" in data:
            deciding.add(line)
        elif line in deciding and b"COMMIT" in data and is_reply == of_reply:
            relay.mend()
            lose(line)

    approval = far.api().ask(run, "a", tool="refund")
    poll = pool.submit(far.api().get, f"runs/{run}/approvals/a", wait=60)
    await_waiters(far, 1)
    deciding, relay.on_data = set(), watch
    response = far.api("approver").decide(approval)
    assert relay.on_data is not watch
    return response, poll


def test_a_commit_whose_reply_is_lost_is_read_back(relay, far, pool):
    response, poll = decide_and_lose_the_commit(relay, far, pool, "read", lambda line: line.drop(), of_reply=True)
    assert response.json()["status"] == poll.result(GUARD).json()["status"] == "approved"


def test_a_commit_that_never_arrives_changes_nothing(relay, far, pool):
    def swallow(line):
        line.is_silent = True

    response, poll = decide_and_lose_the_commit(relay, far, pool, "never", swallow, of_reply=False)

    assert refusal(response) == (503, "unavailable")
    far.api("approver").decide(far.api().read("runs/never/approvals/a"), "reject")
    assert poll.result(GUARD).json()["status"] == "rejected"


def test_a_commit_that_cannot_be_read_back_is_called_unknown(relay, near, far, pool):
    response, poll = decide_and_lose_the_commit(relay, far, pool, "unknown", lambda _: relay.go_down(), of_reply=True)

    assert refusal(response) == (503, "outcome_unknown")
    assert near.api().read("runs/unknown/approvals/a")["status"] == "approved"
    assert poll.result(GUARD).status_code == 503  # It was woken, and its runtime asks again.


def test_polls_end_while_the_database_is_down(relay, far, pool):
    far.api().ask("down", "a", tool="refund")
    polls = [pool.submit(far.api().get, "runs/down/approvals/a", wait=2) for _ in range(30)]
    await_waiters(far, 30)

    relay.go_down()

    eventually(lambda: all(poll.done() for poll in polls))
    assert {refusal(poll.result()) for poll in polls} == {(503, "unavailable")}


@pytest.mark.skipif(not FAKETIME, reason="needs libfaketime")
def test_a_server_with_a_slow_clock_goes_by_the_databases(site, near, serve):
    only_the_wall_clock = {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_FORCE_MONOTONIC_FIX": "0"}
    slow = serve(site, LD_PRELOAD=str(FAKETIME), FAKETIME="-300", **only_the_wall_clock)
    late = near.api().ask("clock", "late", tool="refund", expires_in=2)
    near.api("approver").decide(late).raise_for_status()
    slow.api().ask("clock", "open", tool="refund", expires_in=120)
    eventually(lambda: datetime.now(UTC) > datetime.fromisoformat(late["expires_at"]))

    assert slow.api().post("runs/clock/approvals/late/claim", {"claimant": "c"}).status_code == 409
    assert near.api().read("runs/clock/approvals/open")["status"] == "pending"


@contextmanager
def pgbouncer(database, mode):
    port, file = postgres.free_port(), database.folder / f"{mode}.ini"
    file.write_text(
        f"[databases]\n* = host=127.0.0.1 port={database.port} user=postgres\n[pgbouncer]\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = {mode}\n"
    )

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([PGBOUNCER, "--quiet", file], user="postgres" if os.geteuid() == 0 else None) as process:
        try:
            eventually(listens)
            yield port
        finally:
            process.kill()


@pytest.mark.skipif(not PGBOUNCER.exists(), reason="needs PgBouncer")
@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_a_pooler_must_be_in_session_mode(database, site, monkeypatch, mode):
    with pgbouncer(database, mode) as port:
        monkeypatch.setitem(site.env, "DATABASE_URL", url_of(site, port))
        done = site.run("key", "list", check=False)
    assert (done.returncode, "pool_mode = session" in done.stderr) == ((0, False) if mode == "session" else (1, True))


def test_silent_connections_hang_no_request_no_job_and_no_wake_up(relay, near, far, pool):
    approval = far.api().ask("silent", "a", tool="refund")
    poll = pool.submit(far.api().read, "runs/silent/approvals/a", wait=60)
    await_waiters(far, 1)

    relay.go_silent()

    near.api("approver").decide(approval)
    assert poll.result(GUARD)["status"] == "approved"
    near.stop()  # Only the jobs of `far` are left to expire a request.
    pool.submit(far.api().ask, "silent", "b", tool="refund", expires_in=1).result(GUARD)
    eventually(lambda: "approval.expired" in types(far, "silent"))
