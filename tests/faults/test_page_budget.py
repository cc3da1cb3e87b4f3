"""Every paged reply ends at the byte budget or after one item, and its `next` leads through all the rest."""

import pytest

from runs.core import limits

BUDGET = 5000
SIZES = (10, 1200, 1200, 1200, 6000, 10, 1200, 1200, 1200, 1200, 10)


@pytest.fixture
def check(runtime, monkeypatch):
    """Read a route whole, and then in small pages. Return its items."""

    def read(route, lists, parameter, **query):
        whole, pages = runtime.read(route, **query), []
        assert whole.get("next") is None
        with monkeypatch.context() as patched:
            patched.setattr(limits, "PAGE_BYTES", BUDGET)
            while not pages or pages[-1].get("next"):
                response = runtime.get(route, **query | ({parameter: pages[-1]["next"]} if pages else {}))
                pages.append(response.json())
                count = sum(len(pages[-1][name]) for name in lists)
                assert count == 1 or (count and len(response.content) <= BUDGET)
        assert len(pages) > 2
        for name in lists:
            assert [item for page in pages for item in page[name]] == whole[name]
        return whole

    return read


def test_events(runtime, check):
    runtime.append("r", *({"type": "message", "content": "é" * size} for size in SIZES))
    assert len(check("runs/r/events", ["events"], "after")["events"]) == len(SIZES)


def test_approvals(runtime, check):
    for number, size in enumerate(SIZES):
        runtime.ask("r", f"a{number}", tool="write", args={"text": "é" * (size // 4)})
    assert len(check("approvals", ["approvals"], "cursor")["approvals"]) == len(SIZES)


def test_runs(runtime, check):
    for number, size in enumerate(SIZES):
        runtime.append(f"r{number}", {"type": "run.started", "tags": [f"{tag:0100}" for tag in range(size // 100)]})
    assert len(check("runs", ["runs"], "cursor")["runs"]) == len(SIZES)


def test_search(runtime, check):
    runtime.append("r", *({"type": "message", "actor": "é" * 150, "content": "kettle " * size} for size in SIZES))
    assert len(check("search", ["hits"], "cursor", q="kettle")["hits"]) == len(SIZES)


def test_blame_of_a_value_that_moves(runtime, check):
    for number, size in enumerate(SIZES):
        move = {"patch": [{"op": "move", "from": f"/k{number}", "path": f"/k{number + 1}"}]}
        write = {"merge": {f"k{number}": f"{number:0{size}}"}}
        runtime.append("r", {"type": "x", "change": write}, {"type": "x", "change": move})

    whole = check("runs/r/blame", ["writes", "moves"], "at", path=f"/state/k{len(SIZES)}")

    assert len(whole["writes"]) == len(whole["moves"]) == len(SIZES)


def test_blame_of_a_thousand_messages(runtime):
    add = {"type": "x", "change": {"patch": [{"op": "add", "path": "/messages/-", "value": "x" * 1000}]}}
    runtime.append("r", {"type": "x", "change": {"snapshot": {"messages": []}}}, *[add] * 1000)

    response = runtime.get("runs/r/blame", path="/state/messages")

    assert 14 * limits.MIB < len(response.content) <= 16 * limits.MIB
    assert response.json()["next"] == 1001 - len(response.json()["writes"])
