"""SIGKILL in the middle of appends and decisions."""

import itertools
import random
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from tests.support.servers import eventually

ROUNDS = 20
BATCH = 7
RUNS = ("left", "right")


def append_until_killed(server, run, prefix, acknowledged):
    with suppress(httpx.TransportError):
        for number in itertools.count():
            batch = f"{prefix}-{number}"
            events = [{"id": f"{batch}/{n}", "type": "work", "change": {"merge": {"n": n}}} for n in range(BATCH)]
            server.api().append(run, *events)
            acknowledged.append(batch)


def decide_until_killed(server, run, prefix, acknowledged):
    with suppress(httpx.TransportError):
        for number in itertools.count():
            approval = server.api().ask(run, f"{prefix}-{number}", tool="refund")
            assert server.api("approver").decide(approval).status_code == 200
            acknowledged.append((run, approval["id"]))


def work_and_kill(server, round, batches, decisions):
    goal = len(batches) + random.Random(round).randint(1, 12), len(decisions) + 1
    with ThreadPoolExecutor(6) as pool:
        work = [
            pool.submit(append_until_killed, server, run, f"{round}{run}{n}", batches) for run in RUNS for n in "ab"
        ]
        work += [pool.submit(decide_until_killed, server, run, f"r{round}", decisions) for run in RUNS]
        try:
            eventually(lambda: len(batches) >= goal[0] and len(decisions) >= goal[1])
        finally:
            server.stop(signal.SIGKILL)
    for worker in work:
        worker.result()


def test_what_was_acknowledged_is_there_once_and_no_batch_is_half_stored(site, serve):
    batches, decisions = [], []
    for round in range(ROUNDS):
        work_and_kill(serve(site), round, batches, decisions)

    api = serve(site).api()
    records = [record for run in RUNS for record in api.records(run)]
    stored = Counter(record["id"].partition("/")[0] for record in records if record["type"] == "work")
    assert set(stored.values()) == {BATCH}
    assert stored.keys() >= set(batches)
    approved = Counter((it["run"], it["data"]["approval"]) for it in records if it["type"] == "approval.approved")
    assert set(approved.values()) == {1}
    assert approved.keys() >= set(decisions)
    site.run("verify")
