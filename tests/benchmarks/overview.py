"""Whether the pages and routes that read across runs slow down as a project grows tenfold."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.benchmarks import workloads
from tests.benchmarks.tools import compare, fresh_server, median_ms, pages, report, seconds

REPEATS = 7
_MODELS = ("gpt-4o", "gpt-4o-mini", "claude-sonnet-4-5")
_ERRORS = ("Order {} was not found", "Timed out after {}ms", "No template at /srv/mail/{}.txt")


def _ticket(number, steps):
    """100 events. One run in five fails, and a thousand take about three days."""
    began, version, fails = 1772357400 + 250 * number, 1 + number % 2, number % 5 == 0
    about = {"tags": [f"v{version}"], "metadata": {"prompt": version, "ticket": number}}
    events = [{"type": "run.started", "time": began, "data": about}]
    for at, step in enumerate(steps):
        model = {"model": _MODELS[number % 3]} if step["type"] == "model.responded" else {}
        events.append(step | {"time": began + at * (1 + number * at % 97 / 970), "data": step["data"] | model})
    outcome = {"ok": False, "error": _ERRORS[number % 3].format(number)} if fails else {"ok": True}
    order = {"merge": {"order": {"status": "open" if number % 4 else "refunded", "total": number}}}
    last = {"time": began + 120, "correlation_id": "last"}
    events += [
        last | {"type": "tool.called", "data": {"tool": "close_ticket", "args": {}}},
        last | {"type": "tool.result", "data": outcome, "change": order},
        last | {"type": "run.failed" if fails else "run.completed", "data": outcome},
    ]
    return "\n".join(map(json.dumps, events))


def questions(options):
    """`--runs` runs of 100 events, after a tenth as many. One in twenty has a decided request."""
    steps, timings = [list(workloads.events(96, seed=seed)) for seed in range(50)], []
    with fresh_server() as server, ThreadPoolExecutor(2) as pool:
        api, page = server.api(), pages(server)

        def fill(number):
            server.api().send(f"runs/r{number}/events", _ticket(number, steps[number % 50]))
            if number % 20 == 0:
                server.api("approver").decide(api.ask(f"r{number}", "a", tool="send_refund", args={"amount": number}))

        def get(route, **query):
            return api.get(route, **query).raise_for_status()

        def is_behind():
            return (
                "X-Fill-In" in page("overview/", **whole).text or api.get("stats.csv", **refunded, group="tag").is_error
            )

        whole, sets = {"window": "all", "reach": "all"}, {"a": "tag=v1", "b": "tag=v2"}
        refunded = {"state_path": "/order/status", "state_value": '"refunded"'}
        for first, last in ((0, options.runs // 10), (options.runs // 10, options.runs)):
            list(pool.map(fill, range(first, last)))
            first_ms = median_ms([partial(page, "overview/", window="all")])
            until_whole = seconds(lambda: next(None for _ in range(5000) if not is_behind()))
            report(f"After writing {last:,} runs", first_overview_ms=first_ms, seconds_until_whole=until_whole)
            group = api.read("failures")["failures"][0]["id"]
            reads = {
                "Overview": partial(page, "overview/", window="all"),
                **{
                    f"Overview by {name}": partial(page, "overview/", window="all", group=name)
                    for name in ("model", "tool", "day", "metadata.ticket")
                },
                "Overview of one tag's failed runs": partial(page, "overview/", tag="v1", status="failed"),
                "Overview, whole": partial(page, "overview/", **whole),
                "Two sets": partial(page, "overview/compare/", **sets),
                "Two sets, whole": partial(page, "overview/compare/", **sets, **whole),
                "Failures": partial(page, "failures/"),
                "One failure group": partial(page, f"failures/{group}/"),
                "Run list": partial(page, "runs/"),
                "Run list by model and metadata": partial(page, "runs/", model="gpt-4o", **{"metadata.prompt": 2}),
                "Run list by failure group": partial(page, "runs/", failure=group),
                "Run list by state": partial(page, "runs/", **refunded),
                "Run list by a state that no run has": partial(page, "runs/", state_path="/order/none"),
                "Run list by a path written": partial(page, "runs/", wrote="/order/total"),
                "GET stats by tag": partial(get, "stats", group="tag"),
                "GET stats.csv by tool": partial(get, "stats.csv", group="tool"),
                "GET stats/compare": partial(get, "stats/compare", **sets),
                "GET failures": partial(get, "failures"),
                "GET runs by state": partial(get, "runs", **refunded),
                "GET runs by a path written": partial(get, "runs", wrote="/order/total"),
            }
            timings.append({what: median_ms([read] * REPEATS) for what, read in reads.items()})
        for what, read in reads.items():
            is_cut = (
                any(f'id="{name}"' in read().text for name in ("reach", "looked")) or "Look further back" in read().text
            )
            compare(f"{what}{' (says how far)' * is_cut}", *(each[what] for each in timings))
