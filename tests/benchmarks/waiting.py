"""How soon news arrives, with 500 runtimes waiting, 100 page sockets open and an import running."""

import asyncio
import random
import statistics
import subprocess
import sys
import time
from collections import deque
from pathlib import Path

from tests.benchmarks import parties, workloads
from tests.benchmarks.tools import fresh_server, report
from tests.support.servers import ROOT, eventually
from tests.support.wire import await_waiters

WAITERS, SOCKETS = 500, 100
# Enough to outlast the first long polls, which all end and begin again together, and every reader's slow timer.
SAMPLES, CARDS = 300, 100
IMPORT_BYTES = 400 * 10**6
# An inbox lists the riskiest first, so only such a request gets past the 500 and onto its first page.
POLICY = '[[rule]]\nname = "drops"\ntool = "drop_table"\naction = "review"\nrisk = "high"\n'

_dice = random.Random(0)


def latency(options):
    with fresh_server() as server:
        path = server.site.folder / "log.jsonl"
        workloads.write_events(path, IMPORT_BYTES, size=500)
        line = [sys.executable, ROOT / "manage.py", "import", path, "--run", "import"]
        with subprocess.Popen(line, env=server.site.env, stdout=subprocess.DEVNULL) as importing:
            try:
                asked = _prepare(server)
                eventually(lambda: server.api().get("runs/import").status_code == 200, 600)
                asyncio.run(_measure(server, asked))
                assert importing.poll() is None, "The import ended before the measurement did."
            finally:
                importing.terminate()


def inboxes(options):
    """What it costs when the 100 sockets are those of inboxes, which are each sent every new card."""
    with fresh_server() as server:
        for pages, route in (("other pages", ""), ("inboxes", "approvals/")):
            asyncio.run(_measure_pages(server, pages, route))


async def _measure_pages(server, pages, route):
    requests, decisions = [], []
    async with (
        asyncio.timeout(600),
        parties.page_sockets(server, SOCKETS, route) as all_have_heard,
        parties.Caller.connect(server, "runtime") as runtime,
        parties.Caller.connect(server, "approver") as approver,
    ):
        await all_have_heard(0)
        for number in range(CARDS):
            began = time.time()
            approval, poll = _waiter(server, await _ask(runtime, f"{pages[0]}{number}", "send_refund"))
            requests.append(await all_have_heard(began) - began)

            began = await _pause(0.03, 0.05)
            await _approve(approver, approval)
            decisions.append(await poll - began)
            await all_have_heard(began)
    _report(f"Request to all {SOCKETS} {pages}", requests)
    _report(f"Decision to its runtime, with {pages}", decisions)


def _prepare(server):
    path = server.site.folder / "policy.toml"
    path.write_text(POLICY)
    server.site.run("policy", "set", path)
    return [server.api().ask(f"r{number}", "a", tool="send_refund") for number in range(WAITERS)]


async def _measure(server, asked):
    waiting = deque(_waiter(server, approval) for approval in asked)
    async with (
        asyncio.timeout(600),
        parties.page_sockets(server, SOCKETS) as all_have_heard,
        parties.Caller.connect(server, "runtime") as runtime,
        parties.Caller.connect(server, "approver") as approver,
    ):
        await asyncio.to_thread(await_waiters, server, WAITERS + SOCKETS)
        if (tasks := Path(f"/proc/{server.process.pid}/task")).exists():
            report(f"With {WAITERS + SOCKETS} waiting", threads=len(list(tasks.iterdir())))
        requests, decisions = [], []
        for number in range(SAMPLES):
            began = await _pause(0, 0.05)
            waiting.append(_waiter(server, await _ask(runtime, f"s{number}", "send_refund")))
            requests.append(await all_have_heard(began) - began)

            approval, poll = waiting.popleft()
            began = await _pause(0, 0.05)
            await _approve(approver, approval)
            decisions.append(await poll - began)
            await all_have_heard(began)
        _report("Decision to the waiting runtime", decisions)
        _report(f"Request to all {SOCKETS} sockets", requests)
        _report("Request to its card, drawn in Chromium", await _time_cards(server, runtime, approver))
    for _, poll in waiting:
        poll.cancel()


async def _time_cards(server, runtime, approver):
    taken = []
    async with parties.open_inbox(server) as (page, drawn):
        for number in range(CARDS):
            began = await _pause(0.1, 0.15)  # A page holds a change back while it follows another within 100 ms.
            approval = await _ask(runtime, f"c{number}", "drop_table")
            taken.append(await parties.next_after(drawn, began) - began)

            await _approve(approver, approval)
            card = await page.wait_for_selector(f".card[data-status=approved]:has([href$='/c{number}/a/'])")
            await card.evaluate("card => card.querySelector('[data-dismiss]').click()")
            await drawn.get()
    return taken


def _waiter(server, approval):
    return approval, asyncio.create_task(parties.wait_for_yes(server, approval))


async def _pause(least, most):
    """By chance, so that no sample falls in step with the import's transactions. Gives the time at its end."""
    await asyncio.sleep(_dice.uniform(least, most))
    return time.time()  # The clock that a browser can read too.


async def _ask(runtime, run, tool):
    return await runtime.call(f"runs/{run}/approvals", {"id": "a", "tool": tool})


async def _approve(approver, approval):
    decision = {"decision": "approve", "digest": approval["digest"]}
    await approver.call(f"runs/{approval['run']}/approvals/a/decision", decision)


def _report(what, taken):
    p99 = statistics.quantiles(taken, n=100, method="inclusive")[98]
    report(what, median_ms=1000 * statistics.median(taken), p99_ms=1000 * p99, slowest_ms=1000 * max(taken))
