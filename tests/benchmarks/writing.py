"""Starting, appending and importing."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.benchmarks import workloads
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
