"""`foldline serve --workers N`: several processes that act as one server."""

import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import httpx
import pytest
from django.core.management import CommandError
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed

from config import jobs, metrics
from config.server import ports, supervisor, tuning
from config.server.worker_metrics import AllWorkers
from tests.support import postgres
from tests.support.servers import Server, Site, eventually
from tests.support.wire import GUARD, begin, follow

pytestmark = [pytest.mark.once, pytest.mark.skipif(not postgres.programs(), reason="needs PostgreSQL's programs")]


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """Two workers that began on an empty database, which was seeded afterwards."""
    with postgres.Cluster() as cluster:
        server = Server(Site(tmp_path_factory.mktemp("workers") / "data", cluster.url), workers=2)
        try:
            server.start().site.seed()
            yield server
        finally:
            server.stop()


@pytest.fixture
def server(started):
    if started.process.poll() is not None:
        started.start()
    eventually(lambda: len(figures(started, "foldline_waiters")) == 2)
    return started


def figures(server, name, **labels):
    """A metric's value for each worker."""
    families = text_string_to_metric_families(server.api().get("/metrics").text)
    samples = [one for family in families for one in family.samples if one.name == name]
    return {one.labels["worker"]: one.value for one in samples if labels.items() <= one.labels.items()}


def processes(*options):
    listed = subprocess.run(["ps", "-o", "pid=,ppid=,stat=", *options], capture_output=True, text=True).stdout
    return [(int(pid), int(parent)) for pid, parent, state in map(str.split, listed.splitlines()) if state[0] != "Z"]


def workers_of(server):
    return {pid for pid, parent in processes("-A") if parent == server.process.pid}


def any_alive(pids):
    return bool(processes("-p", ",".join(map(str, pids))))


def fresh_get(server, path):
    """On a connection of its own."""
    return httpx.get(server.url + path, trust_env=False, timeout=GUARD)


def is_refused(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.port)) != 0


def test_they_greet_once_and_the_link_names_their_port(server):
    log = server.log.read_text()
    assert log.count(f"Foldline is running at {server.url}/") == 1
    assert re.findall(r"(\S+)/accounts/link/", log) == [server.url]
    assert len(workers_of(server)) == 2


def test_connections_are_spread_evenly_and_any_scrape_reports_every_worker(server):
    with ExitStack() as stack:
        sockets = [stack.enter_context(follow(server, "spread")) for _ in range(6)]
        eventually(lambda: figures(server, "foldline_waiters") == {"1": 3, "2": 3})
        server.api().append("spread", {"type": "news"})
        assert [json.loads(each.recv(GUARD))["type"] for each in sockets] == ["news"] * 6

    assert [fresh_get(server, "/api/v1/runs").status_code for _ in range(4)] == [401] * 4
    eventually(lambda: figures(server, "foldline_requests_total", status="401") == {"1": 2, "2": 2})
    assert 'foldline_records{project="default"} 1.0' in server.api().get("/metrics").text


def test_a_port_that_is_taken_is_refused(server):
    done = server.site.run("serve", "--workers=2", f"--port={server.port}", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f"Cannot listen on 127.0.0.1:{server.port}")


def test_a_dead_worker_is_replaced_and_the_connections_that_it_had_not_read_go_to_another(server):
    victim, survivor = workers_of(server)
    os.kill(victim, signal.SIGSTOP)
    try:
        callers = [begin(server, "GET /healthz") for _ in range(2)]
        eventually(lambda: len(select.select(callers, [], [], 0)[0]) == 1)
    finally:
        os.kill(victim, signal.SIGKILL)

    for caller in callers:
        with caller:
            assert caller.recv(12) == b"HTTP/1.1 200"
    eventually(lambda: len(workers_of(server) - {victim, survivor}) == 1)
    assert survivor in workers_of(server)
    assert re.search(r"Worker \d was killed by signal 9. Another starts in 0.25 s", server.log.read_text())
    assert server.log.read_text().count("Foldline is running") == 1


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_whatever_ends_the_parent_ends_every_worker_gracefully(server, how):
    workers, run = workers_of(server), f"stop-{how.name}"
    server.api().ask(run, "a", tool="refund")
    with ThreadPoolExecutor() as pool, follow(server, "quiet") as one, follow(server, "quiet") as other:
        poll = pool.submit(server.api().read, f"runs/{run}/approvals/a", wait=60)
        eventually(lambda: sum(figures(server, "foldline_waiters").values()) == 3)

        server.process.send_signal(how)

        assert poll.result(GUARD)["status"] == "pending"
        for each in (one, other):
            with pytest.raises(ConnectionClosed, match="4503"):
                each.recv(GUARD)
    assert is_refused(server)
    assert server.process.wait(GUARD) == (-how if how == signal.SIGKILL else 0)
    if how == signal.SIGKILL:
        eventually(lambda: not any_alive(workers))
    assert not any_alive(workers)
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize(("count", "reason"), [(2, "SQLite takes one writer at a time"), (0, "must be from 1 to 64")])
def test_a_count_that_cannot_work_is_refused_before_anything_is_made(tmp_path, count, reason):
    site = Site(tmp_path / "data")
    done = site.run("serve", "--workers", count, "--port=0", check=False)
    assert done.returncode == 1
    assert reason in done.stderr
    assert not site.folder.exists()


def test_a_worker_that_cannot_start_fails_the_command():
    greetings = []
    with ports.listen("127.0.0.1", 0) as listener, pytest.raises(CommandError, match="ended with status 3"):
        supervisor.Supervisor(listener, [sys.executable, "-c", "exit(3)"], 1, lambda: greetings.append(1)).run()
    assert greetings == []


def test_sigterm_stops_the_parent_once_its_workers_have_ended():
    worker = "import socket, sys; s = socket.socket(fileno=int(sys.argv[1].split(',')[1])); s.send(b'.'); s.recv(1)"
    before = set(processes("-A"))
    with ports.listen("127.0.0.1", 0) as listener:
        stop = partial(os.kill, os.getpid(), signal.SIGTERM)
        supervisor.Supervisor(listener, [sys.executable, "-c", worker], 2, stop).run()
    assert len([pid for pid, parent in set(processes("-A")) - before if parent == os.getpid()]) == 1  # `ps` itself


def test_a_healthy_worker_reports_the_stuck_job_of_another(db, client, monkeypatch):
    with tempfile.TemporaryFile() as one, tempfile.TemporaryFile() as other:
        files = [one.fileno(), other.fileno()]
        monkeypatch.setattr(metrics, "of_server", AllWorkers(1, files))
        with monkeypatch.context() as in_the_other:
            in_the_other.setattr(jobs, "stuck", lambda: ["sweep"])
            AllWorkers(2, files).collect()
        reply = client.get("/healthz")
        assert (reply.status_code, "worker 2" in reply.text) == (503, True)

        AllWorkers(2, files).collect()
        assert client.get("/healthz").status_code == 200


def test_the_pause_doubles_while_replacements_die_young():
    pauses = [0.0]
    for lifetime in (*[1] * 9, 3600):
        pauses.append(supervisor.next_pause(pauses[-1], lifetime))
    assert pauses[1:] == [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30, 0.25]


def test_workers_share_the_cores_out_among_their_parsing_processes():
    machines = [(1, 1), (2, 1), (2, 2), (2, 8), (8, 2), (8, 3), (64, 2)]
    assert [tuning.most_helpers(cores, servers) for cores, servers in machines] == [0, 1, 0, 0, 3, 1, 4]
