"""How long a decision takes while another project keeps the server busy."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, islice

from tests.benchmarks import workloads
from tests.benchmarks.tools import fresh_server, report, seconds
from tests.support.api import Api

EVENTS, AGENTS = 110_000, 50
MOST_DECISIONS, GAP_SECONDS = 300, 0.15


def crowding(options):
    with fresh_server() as server:
        site, ids = server.site, count()
        other = Api(site.run("key", "add", "bulk", "--project", "other").stdout.strip(), server.http)
        server.http.timeout = 600

        def decide(approval):
            server.api("approver").decide(approval).raise_for_status()

        def meanwhile(what, work):
            waiting = [server.api().ask(f"r{n}", "a", tool="refund") for n in islice(ids, MOST_DECISIONS)]
            with ThreadPoolExecutor(1) as thread:
                busy, taken = thread.submit(seconds, work), []
                while waiting and not busy.done():
                    taken.append(1000 * seconds(partial(decide, waiting.pop())))
                    time.sleep(GAP_SECONDS)
            figures = {"decisions": len(taken), "median_ms": statistics.median(taken), "slowest_ms": max(taken)}
            report(what, seconds=busy.result(), **figures)

        def send_together(body):
            with ThreadPoolExecutor(AGENTS) as agents:
                list(agents.map(lambda n: other.send(f"runs/agent{n}/events", body), range(AGENTS)))

        (ordinary,) = workloads.batches(500)
        huge = json.dumps([*workloads.events(EVENTS), {"type": "run.completed"}])
        meanwhile("Nothing else", lambda: time.sleep(3))
        meanwhile(f"{AGENTS} batches of 500 events at once", lambda: send_together(ordinary))
        meanwhile(f"One batch of {len(huge) / 1e6:.0f} MB", lambda: other.send("runs/big/events", huge))
        meanwhile(f"A fork of {EVENTS:,} events", lambda: other.send("runs/big/fork", {"at": EVENTS}))
        meanwhile("A rebuild of them", lambda: site.run("rebuild", "big", "--project", "other"))
        meanwhile("Their removal", lambda: site.run("retention", "--days", "0", "--project", "other"))
