"""What one step costs beside a state, a run, a policy or a queue of requests that is ten times as large."""

import gzip
import json
import random
import statistics
from functools import partial
from itertools import count

from tests.benchmarks import workloads
from tests.benchmarks.tools import compare, fresh_server, pages, report, seconds
from tests.benchmarks.writing import send
from tests.support.wire import memory

REPEATS = 5
_dice, _numbers = random.Random(0), count()


def scaling(options):
    for measure in (_grown_state, _pending, _rules, _blame, _rare_rows, _too_many_events):
        with fresh_server() as server:
            measure(server)


def _change(**change):
    return {"type": "state.changed", "change": change}


def _add(path, value):
    return _change(patch=[{"op": "add", "path": path, "value": value}])


def _unrelated():
    return _change(merge={"step": next(_numbers)})


def _timed(work, before=lambda: None):
    """The median milliseconds of `work`. `before` is not timed."""
    timings = []
    for _ in range(REPEATS):
        before()
        timings.append(seconds(work))
    return 1000 * statistics.median(timings)


def _grown_state(server):
    """Four fifths of the items come in one snapshot, and the rest one to an event."""
    api, timings = server.api(), []

    def item():
        return {"title": workloads.text(_dice, 150), "ok": True}

    def grow():
        return _add(f"/seen/page-{next(_numbers)}", item())

    def restart():
        server.stop()
        server.start()
        api.append("warm-up", _unrelated())

    for size in (5000, 50_000):
        run, other = f"crawl{size}", f"docs{size}"
        api.append(run, _change(snapshot={"seen": {f"first-{number}": item() for number in range(size * 4 // 5)}}))
        api.append(other, _change(snapshot={"docs": [workloads.text(_dice, 2400) for _ in range(size // 10)]}))
        for _ in range(size // 5 // 500):
            api.append(run, *(grow() for _ in range(500)))

        def append(run=run):
            api.append(run, grow())

        timings.append(
            {
                "Last step's diff": _timed(partial(api.read, f"runs/{run}/diff")),
                "Append": _timed(append),
                "Append after another large state's": _timed(
                    append, lambda other=other: api.append(other, _unrelated())
                ),
                "Append after a 409": _timed(append, partial(api.post, f"runs/{run}/events", grow(), expect_seq=1)),
                "First append after a restart": _timed(append, restart),
            }
        )
    for what in timings[0]:
        compare(what, *(each[what] for each in timings))


def _pending(server):
    api, timings = server.api(), []
    for size in (200, 2000):
        requests = ({"tool": "refund", "depends_on": [f"/orders/{number}"]} for number in range(size))
        api.append(size, _change(snapshot={"orders": dict.fromkeys(range(size), "open")}))
        api.append(
            size, *({"id": f"a{next(_numbers)}", "type": "approval.requested", "data": each} for each in requests)
        )
        timings.append(_timed(lambda size=size: api.append(size, _unrelated())))
    compare("A change beside pending requests", *timings)


def _rules(server):
    args = {"amount": 1, "rows": [{"id": number, "name": workloads.text(_dice, 30)} for number in range(2000)]}
    call = partial(server.api().append, "r", {"type": "tool.called", "data": {"tool": "write", "args": args}})
    path, timings = server.site.folder.with_name("policy.toml"), []
    for size in (20, 200):
        rule = '[[rule]]\nname = "r{0}"\nwhen = "has(args.amount) && args.amount > {0}"\naction = "review"\n'
        path.write_text("".join(map(rule.format, range(1000, 1000 + size))))
        server.site.run("policy", "set", path)
        timings.append(_timed(call))
    compare("A call with 100 KB of arguments under rules", *timings)


def _blame(server):
    api, timings = server.api(), []
    for size in (100, 1000):
        messages = ({"role": "user", "content": workloads.text(_dice, 1000)} for _ in range(size))
        api.append(size, _change(snapshot={"messages": []}), *(_add("/messages/-", each) for each in messages))
        blame = partial(api.get, f"runs/{size}/blame", path="/state/messages")
        timings.append(_timed(blame))
    compare("Blame of a list of messages", *timings)
    report("The larger one", reply_MB=len(blame().raise_for_status().content) / 1e6, peak_MB=memory(server))


def _rare_rows(server):
    """Each filter matches only the first records of a run."""
    api, page = server.api(), pages(server)
    call = {"type": "tool.called", "actor": "rare", "correlation_id": "rare", "data": {"tool": "rare"}}
    for size in (10_000, 100_000):
        api.append(size, call, {"type": "tool.result", "correlation_id": "rare", "data": {"ok": False}})
        send(server, size, workloads.batches(size))
    for name, value in {"tab": "calls", "errors": 1, "actor": "rare", "tool": "rare", "kind": "approval"}.items():
        timings = (_timed(partial(page, f"runs/{size}/", **{name: value})) for size in (10_000, 100_000))
        compare(f"Run page with {name}={value}", *timings)


def _too_many_events(server):
    event = json.dumps({"type": "token", "data": {"t": "the"}}, separators=(",", ":"))
    for form, text in {
        "as lines": f"{event}\n" * 1_860_000,
        "in an array": f"[{f'{event},' * 1_860_000}{event}]",
    }.items():
        body = gzip.compress(text.encode(), 1)

        def refuse(body=body):
            assert server.api().post("runs/r/events", body).status_code == 413

        report(f"Refuse 1,860,000 events {form}", seconds=seconds(refuse), peak_MB=memory(server))
