"""Whether reading slows down as a run, or a project, grows tenfold."""

import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.benchmarks import workloads
from tests.benchmarks.tools import command, compare, fresh_server, median_ms, pages, report
from tests.benchmarks.writing import send

REPEATS = 60


def depth(options):
    """A random step of 10,000, and of 100,000."""
    with fresh_server() as server:
        api, page, dice = server.api(), pages(server), random.Random(0)
        for count in (10_000, 100_000):
            send(server, count, workloads.batches(count))
        reads = {
            "Diff": lambda run, seq: api.read(f"runs/{run}/diff", to=seq),
            "State": lambda run, seq: api.read(f"runs/{run}/state", at=seq, path="/state"),
            "Run page": lambda run, seq: page(f"runs/{run}/", at=seq),
            "Run page, state tab": lambda run, seq: page(f"runs/{run}/", at=seq, tab="state"),
            "Run page, calls tab": lambda run, seq: page(f"runs/{run}/", at=seq, tab="calls"),
            "Run page, a filter that matches nothing": lambda run, seq: page(f"runs/{run}/", at=seq, errors=1),
        }
        for what, read in reads.items():
            # Steps with a change, which are the dearest.
            steps = {run: [4 * dice.randint(200, run // 4) for _ in range(REPEATS)] for run in (10_000, 100_000)}
            compare(what, *(median_ms(partial(read, run, seq) for seq in steps[run]) for run in steps))


def breadth(options):
    """1,000 runs of 100 events, then 10,000. One run in twenty has a request, and fifty of those are pending."""
    bodies = [workloads.batches(100, seed=seed) for seed in range(200)]
    dice, timings = random.Random(0), []
    with fresh_server() as server, ThreadPoolExecutor(2) as pool:
        api, page, site = server.api(), pages(server), server.site

        def fill(number):
            send(server, f"r{number}", bodies[number % 200])
            if number % 20 == 0:
                asked = api.ask(f"r{number}", "a", tool="send_refund", args={"amount": number})
                if number >= 1000:
                    server.api("approver").decide(asked)

        reads = {
            "Run list": lambda: page("runs/"),
            "Run list by tool and status": lambda: page("runs/", tool="send_refund", status="waiting"),
            "Inbox": lambda: page("approvals/"),
            "Search": lambda: page("runs/", q=" ".join(workloads.text(dice, 40).split()[:2])),
            "Blame": lambda: api.read(f"runs/r{dice.randrange(1000)}/blame", path="/state/turn"),
            "Audit page": lambda: page("audit/"),
        }
        for first, last in ((0, 1000), (1000, 10_000)):
            list(pool.map(fill, range(first, last)))
            timings.append([median_ms([read] * 25) for read in reads.values()])
            records, output = f"{last * 100:,} records", site.folder.with_name("export")
            report(f"Export {records} as CSV", **command(site, "export", "--format", "csv", "--output", output))
            report(
                f"Export {records} as JSON Lines", **command(site, "export", "--format", "jsonl", "--output", output)
            )
            report(f"Verify that export of {records}", **command(site, "verify", output))
            if options.thorough:
                report(f"Verify the database of {records}", **command(site, "verify"))
    for what, small, large in zip(reads, *timings, strict=True):
        compare(what, small, large)
