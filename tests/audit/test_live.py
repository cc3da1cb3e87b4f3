"""Backups, restores and checks, as real processes beside a real server."""

import itertools
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from tests.audit.helpers import body, notes, rows
from tests.support import postgres
from tests.support.api import refusal
from tests.support.servers import Site

KEY = "sk-" + "Zq8Lm" * 8
MASKED = {"id": "m", "type": "x", "data": {"key": KEY}}


@contextmanager
def busy(api):
    """Append batches of ten for as long as the block lasts."""
    done = Event()

    def write():
        for _ in itertools.islice(iter(lambda: done.wait(0.02), True), 2000):
            api.append("busy", *notes(10))

    api.append("busy", *notes(10))
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            yield
        finally:
            done.set()
        writer.result()


def back_up_and_restore(site, restored, path):
    if not site.cluster_url:
        site.run("backup", path)
        assert path.stat().st_mode & 0o077 == 0
        assert "has a database" in site.run("restore", path, check=False).stderr
        return restored.run("restore", path).stdout
    assert "pg_dump" in site.run("backup", path, check=False).stderr
    programs = postgres.programs()
    subprocess.run([programs / "pg_dump", "--format=custom", "--file", path, site.env["DATABASE_URL"]], check=True)
    restore = [programs / "pg_restore", "--no-owner", "--single-transaction", "--dbname", restored.env["DATABASE_URL"]]
    subprocess.run([*restore, path], check=True)
    restored.env["FOLDLINE_SECRET"] = (site.folder / "secret").read_text()
    return restored.run("restore", "--in-place").stdout


@pytest.fixture
def empty(site, tmp_path):
    empty = Site(tmp_path / "restored", site.cluster_url)
    empty.keys = site.keys
    yield empty
    empty.drop()


def test_a_restored_backup_arms_nothing(site, empty, serve, tmp_path):
    server = serve(site)
    runtime, approver = server.api(), server.api("approver")
    for id in ("unclaimed", "claimed"):
        approver.decide(runtime.ask("r", id, tool="refund"))
    runtime.send("runs/r/approvals/claimed/claim", {"claimant": "c" * 32})
    runtime.ask("r", "pending", tool="refund")
    runtime.append("done", MASKED, {"type": "run.completed"})
    (tmp_path / "earlier.zip").write_bytes(body(approver.get("evidence.zip")))

    with busy(runtime):
        said = back_up_and_restore(site, empty, tmp_path / "backup")
        assert "default: intact" in site.run("verify").stdout
    server.stop()

    assert "Expired 2 unclaimed approvals and paused 2 open runs" in said
    assert "signed by this server's key" in empty.run("verify", "--seal", tmp_path / "earlier.zip").stdout
    server = serve(empty)
    runtime = server.api()
    statuses = {run["run"]: run["status"] for run in runtime.read("runs")["runs"]}
    assert statuses == {"r": "paused", "busy": "paused", "done": "completed"}
    assert runtime.read("runs/busy")["last_seq"] % 10 == 1
    assert refusal(runtime.post("runs/r/approvals/unclaimed/claim", {"claimant": "d" * 32})) == (409, "expired")
    assert runtime.read("runs/r/approvals/pending")["status"] == "expired"
    assert runtime.append("done", MASKED)["duplicates"] == 1
    assert len(rows(server.api("viewer"), type="project.backup.restored")) == 1


def test_processes_that_all_retire_remove_each_run_once(site, tmp_path):
    events = [{"run": f"r{n}", "type": "run.completed"} for n in range(20)]
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, events)))
    site.run("import", tmp_path / "runs.jsonl")

    with ThreadPoolExecutor(2) as pool:
        said = list(pool.map(lambda _: site.run("retention", "--days", 0, "--archive").stdout, range(2)))

    assert sum(int(text.split()[-2]) for text in said) == 20
    assert len(list((site.folder / "archive/default").iterdir())) == 20
    assert "0 runs, 20 tombstones" in site.run("verify").stdout


@pytest.mark.once
def test_what_needs_no_database_makes_no_data_folder(site, empty, tmp_path):
    site.run("export", "--output", tmp_path / "e.zip")

    assert "Intact" in empty.run("verify", tmp_path / "e.zip").stdout
    assert "not from `foldline backup`" in empty.run("restore", tmp_path / "e.zip", check=False).stderr
    assert "There is no database" in empty.run("backup", tmp_path / "b.zip", check=False).stderr
    assert not empty.folder.exists()
