"""How soon news arrives, with 500 runtimes waiting, 100 page sockets open and an import running."""

import asyncio
import statistics
import subprocess
import sys
import time
from pathlib import Path

from websockets.asyncio.client import connect

from tests.benchmarks import workloads
from tests.benchmarks.tools import fresh_server, report
from tests.support.servers import ROOT, eventually
from tests.support.wire import await_waiters

WAITERS, SOCKETS, SAMPLES = 500, 100, 200


def latency(options):
    with fresh_server() as server:
        path = server.site.folder / "log.jsonl"
        workloads.write_events(path, 150 * 10**6, size=500)
        asked = [server.api().ask(f"r{number}", "a", tool="send_refund") for number in range(WAITERS + SAMPLES)]
        line = [sys.executable, ROOT / "manage.py", "import", path, "--run", "import"]
        with subprocess.Popen(line, env=server.site.env, stdout=subprocess.DEVNULL) as importing:
            try:
                eventually(lambda: server.api().get("runs/import").status_code == 200, 300)
                asyncio.run(_measure(server, asked))
                assert importing.poll() is None, "The import ended before the measurement did."
            finally:
                importing.terminate()


async def _wait_for_decision(server, run):
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    head = f"GET /api/v1/runs/{run}/approvals/a?wait=60 HTTP/1.1\r\nHost: 127.0.0.1\r\n"
    try:
        while True:
            writer.write(f"{head}Authorization: Bearer {server.site.keys['runtime']}\r\n\r\n".encode())
            if b'"status":"approved"' in await reader.readuntil(b'"outcome"'):
                return time.perf_counter()
    finally:
        writer.close()


async def _listen(server, heard):
    cookie = {"Cookie": f"foldline_session={server.site.sessions['approver']}"}
    url = f"{server.ws_url}/ws/p/default/"
    async with connect(url, origin=server.url, additional_headers=cookie, proxy=None) as socket:
        async for frame in socket:
            if "approvals" in frame:
                heard.put_nowait(time.perf_counter())


async def _measure(server, asked):
    heard = asyncio.Queue()
    sockets = [asyncio.create_task(_listen(server, heard)) for _ in range(SOCKETS)]
    polls = [asyncio.create_task(_wait_for_decision(server, approval["run"])) for approval in asked]
    await asyncio.to_thread(await_waiters, server, SOCKETS + len(polls))
    if (tasks := Path(f"/proc/{server.process.pid}/task")).exists():
        report(f"With {len(polls) + SOCKETS} waiting", threads=len(list(tasks.iterdir())))

    async def all_have_heard():
        return max([await heard.get() for _ in sockets])

    await all_have_heard()
    decisions, requests = [], []
    for approval, poll in zip(asked[:SAMPLES], polls, strict=False):
        began = time.perf_counter()
        await asyncio.to_thread(server.api("approver").decide, approval)
        decisions.append(await poll - began)
        await all_have_heard()
        while not heard.empty():
            heard.get_nowait()

        began = time.perf_counter()
        await asyncio.to_thread(server.api().ask, approval["run"], "b", tool="send_refund")
        requests.append(await all_have_heard() - began)
    for what, taken in (("Decision to the waiting runtime", decisions), ("Request to all 100 sockets", requests)):
        report(what, median_ms=1000 * statistics.median(taken), p99_ms=1000 * statistics.quantiles(taken, n=100)[98])
    for task in sockets + polls:
        task.cancel()
    await asyncio.gather(*sockets, *polls, return_exceptions=True)
