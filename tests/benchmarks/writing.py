"""Starting, appending and importing."""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx

from tests.benchmarks import viewers, workloads
from tests.benchmarks.tools import command, fresh_server, fresh_site, report, seconds, serving, stored_bytes
from tests.support.wire import memory


def start(options):
    with fresh_site(seeded=False) as site:
        for what in ("First start, which migrates", "Later start"):
            began = time.perf_counter()
            with serving(site) as server:
                taken = time.perf_counter() - began
                time.sleep(2)
                report(what, seconds=taken, idle_MB=memory(server) * 1.048576)


def send(server, run, bodies):
    for body in bodies:
        server.api().send(f"runs/{run}/events", body)


def events(options):
    bodies = workloads.batches(100_000)
    with fresh_site() as site:
        empty = stored_bytes(site)
        with serving(site) as server:
            taken = seconds(lambda: send(server, "long", bodies))
        ratio = (stored_bytes(site) - empty) / sum(map(len, bodies))
        report("100,000 events in batches of 500", per_second=100_000 / taken, disk_to_JSON=ratio)
    with fresh_server() as server:
        singles = workloads.batches(1000, size=1)
        report("1,000 events one at a time", per_second=1000 / seconds(lambda: send(server, "slow", singles)))


def servers(options):
    """Four writers, each with a run of its own, on one server and on two."""
    bodies = workloads.batches(20_000)
    for count in (1, 2):
        with fresh_site() as site, ExitStack() as stack, ThreadPoolExecutor(4) as pool:
            started = [stack.enter_context(serving(site)) for _ in range(count)]
            began = time.perf_counter()
            list(pool.map(send, started * (4 // count), "abcd", [bodies] * 4))
            report(f"Four writers, servers: {count}", per_second=80_000 / (time.perf_counter() - began))


def workers(options):
    """Four senders on one port, with one worker and with two in turn. Each figure is the median of three rounds."""
    if not os.environ.get("DATABASE_URL"):
        print("Workers need PostgreSQL, so that part is left out.")
        return
    bodies, rates = workloads.batches(10_000), {}
    with ExitStack() as stack:
        started = {count: stack.enter_context(serving(stack.enter_context(fresh_site()), count)) for count in (1, 2)}
        for turn in range(4):
            events = [(f"/api/v1/runs/{sender}{turn}/events", bodies, {}) for sender in "abcd"]
            traces = [workloads.otlp_requests(50, 50, f"{sender}{turn}")[0] for sender in "abcd"]
            spans = [("/v1/traces", requests, viewers.PROTOBUF) for requests in traces]
            for count, server in started.items():
                found = rates.setdefault(count, {"events_a_second": [], "spans_a_second": []})
                found["events_a_second"].append(40_000 / _send_together(server, events))
                found["spans_a_second"].append(10_000 / _send_together(server, spans))
    for count, found in rates.items():  # The first round only warms up.
        report(f"Four senders, workers: {count}", **{name: statistics.median(each[1:]) for name, each in found.items()})


def _send_together(server, senders):
    """The seconds until all are done. Each keeps one connection, as an agent does."""

    def post_all(http, route, bodies, headers):
        for body in bodies:
            http.post(route, content=body, headers=headers).raise_for_status()

    with ExitStack() as stack, ThreadPoolExecutor(len(senders)) as pool:
        settings = {"base_url": server.url, "headers": server.api().headers, "trust_env": False, "timeout": 120}
        clients = [stack.enter_context(httpx.Client(**settings)) for _ in senders]
        return seconds(lambda: list(pool.map(lambda http, sender: post_all(http, *sender), clients, senders)))


def imports(options):
    for total in (10**8, 10**9):
        with fresh_site() as site:
            workloads.write_events(site.folder / "log.jsonl", total, size=2000)
            report(f"Import {total // 10**6:,} MB of 2 KB events", **command(site, "import", site.folder / "log.jsonl"))


def langgraph(options):
    for steps in (500, 1000):
        with fresh_site() as site:
            path, empty = site.folder / "history.jsonl", stored_bytes(site)
            workloads.write_langgraph(path, steps)
            site.run("import", path)
            report(
                f"LangGraph history, {steps:,} steps",
                file_MB=path.stat().st_size / 1e6,
                disk_MB=(stored_bytes(site) - empty) / 1e6,
            )
