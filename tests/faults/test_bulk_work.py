"""A real server under bulk work: its worker processes, the threads kept for decisions, and a kill halfway."""

import fcntl
import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle
from pathlib import Path

import httpx
import psycopg
import pytest

from config import environment
from tests.benchmarks import workloads
from tests.support.api import refusal
from tests.support.servers import Site, eventually

SECRET = "sk-ant-api03-" + "x1Y" * 30


def workers_of(server):
    tasks = Path(f"/proc/{server.process.pid}/task")
    return [int(pid) for task in tasks.iterdir() for pid in (task / "children").read_text().split()]


def bytes_written(pid):
    return int(Path(f"/proc/{pid}/io").read_text().split("wchar: ")[1].split()[0])


def with_a_ready_worker(server):
    """Send batches until a worker has answered one, and return its process id."""
    if (os.cpu_count() or 1) < 2:
        pytest.skip("A server with one core starts no worker")

    def has_helped():
        server.api().send("runs/warm/events", workloads.batches(100)[0])
        return [pid for pid in workers_of(server) if bytes_written(pid) > 40_000]

    return eventually(has_helped)[0]


def send_spans(server, body, key="runtime"):
    headers = server.api(key).headers | {"Content-Type": "application/x-protobuf"}
    return server.http.post("/v1/traces", content=body, headers=headers)


def content(api, run):
    ignored = ("run", "recorded_at", "prev", "hash")
    return [{key: value for key, value in record.items() if key not in ignored} for record in api.records(run)]


def test_a_worker_gives_the_records_masks_and_errors_that_the_server_itself_does(site, serve):
    server = serve(site)
    api, events = server.api(), list(workloads.events(200))
    events[150]["data"] |= {"note": f"Москва {SECRET}", "big": 2**70, "half": 0.5}
    assert not workers_of(server)
    api.append("alone", *events)
    worker = with_a_ready_worker(server)
    before = bytes_written(worker)

    api.append("helped", *events)
    (body,), trace = workloads.otlp_requests(1, 200, "spans")
    assert send_spans(server, body).status_code == 200

    assert bytes_written(worker) > before + 200_000
    assert content(api, "helped") == content(api, "alone")
    assert SECRET not in str(api.records("helped"))
    assert {hit["run"] for hit in api.read("search", q="москва")["hits"]} == {"alone", "helped"}
    assert api.read(f"runs/{trace}")["status"] == "completed"
    assert api.append("helped", *events)["duplicates"] == 200
    bad = api.post("runs/bad/events", workloads.batches(200)[0] + b'\n{"type": 7}')
    assert (refusal(bad)[0], bad.json()["line"]) == (422, 201)
    assert api.get("runs/bad").status_code == 404
    assert send_spans(server, body[:-9]).status_code == 400
    site.run("verify")


@pytest.mark.once
def test_a_worker_that_dies_costs_one_retry_and_none_outlives_its_server(site, serve):
    server = serve(site)
    first, (body,) = with_a_ready_worker(server), workloads.batches(100)
    os.kill(first, signal.SIGSTOP)
    before = bytes_written(server.process.pid)
    with ThreadPoolExecutor(1) as thread:
        sent = thread.submit(server.api().post, "runs/r/events", body)
        eventually(lambda: bytes_written(server.process.pid) > before + len(body))
        os.kill(first, signal.SIGKILL)

    assert refusal(sent.result()) == (503, "unavailable")
    assert server.api().send("runs/r/events", body)["appended"] == 100
    second = with_a_ready_worker(server)
    assert second != first
    server.stop(signal.SIGKILL)
    stat = Path(f"/proc/{second}/stat")
    eventually(lambda: not stat.exists() or ") Z" in stat.read_text())


@pytest.mark.once
def test_a_decision_is_taken_while_every_thread_for_batches_waits(cluster, tmp_path, serve):
    site = Site(tmp_path / "data", cluster.url).seed()
    server = serve(site)
    api, runs = server.api(), [f"r{n}" for n in range(environment.WORKER_THREADS + 12)]
    approval = api.ask("refund", "a", tool="refund")
    for run in runs:
        api.append(run, {"type": "note"})
    with ThreadPoolExecutor(len(runs)) as threads, psycopg.connect(site.env["DATABASE_URL"]) as holder:
        holder.execute("SELECT 1 FROM runs_run WHERE slug = ANY(%s) FOR UPDATE", [runs])
        sent = [threads.submit(api.post, f"runs/{run}/events", workloads.batches(100)[0]) for run in runs]
        eventually(lambda: holder.execute("SELECT count(*) > 1 FROM pg_locks WHERE NOT granted").fetchone()[0])

        assert server.api("approver").decide(approval).status_code == 200
        assert api.post("runs/refund/approvals/a/claim", {"claimant": "mine"}).status_code == 200
        assert server.http.get("/healthz").status_code == 200
        assert api.get("runs/refund").status_code == 200
        assert not any(each.done() for each in sent)
    assert {each.result().status_code for each in sent} == {200}


def held_on_either_database(site, run):
    """A block in which a run is as busy as under another server's long batch."""
    return held_on_postgresql(site, run) if site.cluster_url else held_on_sqlite(site, run)


@contextmanager
def held_on_postgresql(site, run):
    with psycopg.connect(site.env["DATABASE_URL"]) as holder:
        holder.execute("SELECT 1 FROM runs_run WHERE slug = %s FOR UPDATE", [run])
        yield


@contextmanager
def held_on_sqlite(site, run):
    with closing(sqlite3.connect(site.folder / "foldline.sqlite3", isolation_level=None)) as database:
        row = database.execute("SELECT id, project_id, slug, last_seq FROM runs_run WHERE slug = ?", [run]).fetchone()
        with (site.folder / f"writing-{row[0]}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            database.execute("INSERT INTO runs_hiddenrows (run_id, project_id, slug, after) VALUES (?, ?, ?, ?)", row)
            yield


def test_writes_that_wait_for_one_busy_run_hold_nothing_else_up(site, serve):
    server = serve(site)
    api, people = server.api(), [server.api(name) for name in ("admin", "approver", "second")]
    cards = [api.ask("busy", f"a{n}", tool="refund") for n in range(9)]
    other = api.ask("other", "a", tool="refund")
    with ThreadPoolExecutor(30) as threads, held_on_either_database(site, "busy"):
        sent = [threads.submit(api.post, "runs/busy/events", {"type": "note"}) for _ in range(20)]
        sent += [threads.submit(person.decide, card) for person, card in zip(cycle(people), cards)]
        rebuilt = threads.submit(site.run, "rebuild", "busy")
        for _ in range(30):  # Long enough for all of those to arrive.
            assert api.read("runs/other/approvals/a")["status"] == "pending"
            assert server.http.get("/healthz").status_code == 200
        assert people[0].decide(other).status_code == 200
        malformed = b'{"type": "note"}\n' * 2000 + b"{}"
        assert refusal(api.post("runs/busy/events", malformed))[0] == 422
        assert not any(each.done() for each in [*sent, rebuilt])
    assert {each.result().status_code for each in sent} == {200}
    assert "Rebuilt 1 run" in rebuilt.result().stdout


@pytest.mark.once
def test_a_fork_that_is_killed_halfway_never_shows_and_its_rows_are_deleted(site, serve):
    def count(table):
        with closing(sqlite3.connect(site.folder / "foldline.sqlite3")) as database:
            return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    server = serve(site)
    server.api().append("big", *({"type": "note", "data": {"text": "zebra"}} for _ in range(15_000)))
    before = count("runs_record")
    with ThreadPoolExecutor(1) as thread:
        forking = thread.submit(server.api().post, "runs/big/fork", {"run": "copy"})
        eventually(lambda: count("runs_record") > before)
        server.stop(signal.SIGKILL)
    assert isinstance(forking.exception(), httpx.TransportError)
    assert count("runs_hiddenrows") == 1

    api = serve(site).api()

    assert api.get("runs/copy").status_code == 404
    assert [run["run"] for run in api.read("runs")["runs"]] == ["big"]
    eventually(lambda: not count("runs_hiddenrows"), 40)
    assert count("runs_record") == before
    assert not list(site.folder.glob("writing-*"))
    assert api.send("runs/big/fork", {"run": "copy", "at": 200})["last_seq"] == 201
