"""Blame and Pin follow a value wherever its list takes it, and name only who wrote it."""

import json

import pytest

from runs import forks
from runs.core.timeline.filters import TimelineFilters
from runs.formats.source import Source
from runs.importing.services import import_file
from runs.models import Run
from runs.selectors import blame, pins, timeline
from tests.support.api import refusal
from tests.support.logs import call, patch, result, write

TEA, MUG, POT = ({"name": name, "price": price, "qty": 1} for name, price in (("tea", 4), ("mug", 6), ("pot", 9)))
DEAR = POT | {"price": 3000}


def snapshot(state, **fields):
    return {"type": "state.changed", "change": {"snapshot": state}, **fields}


def writes(runtime, path, run="r", **query):
    found = runtime.read(f"runs/{run}/blame", path=f"/state{path}", **query)["writes"]
    return [(each["seq"], each["before"], each["after"]) for each in found]


def pinned(path, at=None):
    filters = TimelineFilters(pin=f"/state{path}", pin_at=at)
    return [entry.seq for entry in timeline.window(Run.objects.get(slug="r"), filters, None).entries]


@pytest.fixture
def cart(runtime):
    runtime.append("r", snapshot({"cart": [TEA, MUG, POT]}), patch(("replace", "/cart/2/price", 3000), actor="pricer"))


@pytest.mark.parametrize(
    ("event", "item"),
    [
        (patch(("remove", "/cart/0")), "/cart/1"),
        (patch(("add", "/cart/0", MUG)), "/cart/3"),
        (patch(("move", "/cart/0", "/cart/2")), "/cart/0"),
        (patch(("move", "/cart/-", "/cart/0")), "/cart/1"),
        (patch(("remove", "/cart/2"), ("add", "/cart/0", DEAR)), "/cart/0"),
        (patch(("remove", "/cart/2"), ("replace", "/cart/1", DEAR), ("replace", "/cart/0", MUG)), "/cart/1"),
        (patch(("replace", "/cart", [DEAR])), "/cart/0"),
        (write({"cart": [MUG, DEAR]}), "/cart/1"),
        (snapshot({"cart": [DEAR, MUG, TEA]}), "/cart/0"),
        (snapshot({"cart": [DEAR | {"qty": 2}, TEA, MUG]}), "/cart/0"),
    ],
)
def test_whoever_shifts_an_item_did_not_write_its_price(runtime, cart, event, item):
    runtime.append("r", event | {"actor": "tidier"})

    last = runtime.read("runs/r/blame", path=f"/state{item}/price")["writes"][0]

    assert (last["actor"], last["path"]) == ("pricer", "/state/cart/2/price")
    assert writes(runtime, f"{item}/price") == [(2, 9, 3000), (1, None, 9)]
    assert pinned(f"{item}/price") == pinned("/cart/2/price", at=2) == [1, 2]


def test_a_field_that_two_swapped_items_share_stays_with_its_item(runtime):
    runtime.append("r", snapshot({"cart": [TEA | {"qty": 5}, MUG, DEAR, POT | {"name": "jug"}]}))
    runtime.append(
        "r", patch(("replace", "/cart/0/qty", 1)), snapshot({"cart": [POT | {"name": "jug"}, MUG, DEAR, TEA]})
    )

    assert (writes(runtime, "/cart/3/qty"), writes(runtime, "/cart/0/qty")) == (
        [(2, 5, 1), (1, None, 5)],
        [(1, None, 1)],
    )


def test_an_insert_before_an_equal_item_is_the_new_one(runtime):
    runtime.append("r", write({"tries": ["a"]}), patch(("add", "/tries/0", "a")))
    assert (writes(runtime, "/tries/0"), writes(runtime, "/tries/1")) == ([(2, None, "a")], [(1, None, "a")])


def test_a_number_that_another_item_had_is_still_a_write(runtime):
    runtime.append("r", write({"scores": [5, "x", "y", 7]}), write({"scores": [7, "x", "y", 9]}))
    assert writes(runtime, "/scores/0") == [(2, 5, 7), (1, None, 5)]


def test_an_index_past_the_end_has_a_history_only_if_its_item_was_removed(runtime, cart):
    runtime.append("r", patch(("remove", "/cart/0")), patch(("remove", "/cart/1")))

    assert writes(runtime, "/cart/2/price") == []
    assert writes(runtime, "/cart/1/price") == [(4, 3000, None), (2, 9, 3000), (1, None, 9)]


def test_a_revert_brings_an_item_back_with_its_history(runtime, cart):
    runtime.append("r", patch(("replace", "/cart/2/price", 1)), patch(("remove", "/cart/2")))
    runtime.append("r", {"type": "x", "change": {"revert_to": 2}})

    assert writes(runtime, "/cart/2/price") == [(5, None, 3000), (2, 9, 3000), (1, None, 9)]
    assert pinned("/cart/2/price") == [1, 2, 5]


def test_a_move_to_another_list_is_listed_apart_and_a_copy_is_a_write(runtime, cart):
    runtime.append("r", write({"saved": []}), patch(("move", "/saved/-", "/cart/2"), actor="saver"))
    runtime.append("r", patch(("copy", "/gift", "/saved/0")))

    found = runtime.read("runs/r/blame", path="/state/gift/price")

    assert writes(runtime, "/gift/price") == [(5, None, 3000), (2, 9, 3000), (1, None, 9)]
    assert found["writes"][0]["from"] == "/state/saved/0/price"
    assert found["moves"] == [
        {"seq": 4, "actor": "saver", "by": "key:runtime", "path": "/state/saved/0/price", "from": "/state/cart/2/price"}
    ]
    assert (pinned("/gift/price"), pinned("/cart/2/price", at=1)) == ([1, 2, 4, 5], [1, 2, 4])


def test_a_move_over_another_value_writes_it(runtime):
    runtime.append("r", write({"total": 120, "draft": 1}), patch(("move", "/total", "/draft")))
    assert writes(runtime, "/total") == [(2, 120, 1), (1, None, 120)]


def test_the_next_page_is_of_the_same_item(runtime, cart):
    runtime.append("r", patch(("remove", "/cart/0")), patch(("replace", "/cart/1/price", 10)))
    pages, query = [], {}
    while query.get("at", 0) is not None:
        page = runtime.read("runs/r/blame", path="/state/cart/1/price", limit=1, **query)
        pages.append([each["after"] for each in page["writes"]])
        query = {"at": page["next"]}

    assert pages == [[10], [3000], [9]]
    for at in (5, 10**8, 5 * 10**8 + 1, 10**8 + 2, -1):
        assert refusal(runtime.get("runs/r/blame", path="/state/cart", at=at)) == (422, "bad_seq")


@pytest.mark.parametrize("most_stays", [2, 100])
def test_an_item_is_followed_through_any_number_of_shifts(runtime, cart, monkeypatch, most_stays):
    monkeypatch.setattr(pins, "_MOST_STAYS", most_stays)
    rounds, cart = 3 * blame._MOST_QUERIES, [TEA, MUG]
    for n in range(rounds):
        cart.insert(0, n)
        last = POT | {"price": n - 1} if n else DEAR
        runtime.append("r", snapshot({"cart": [*cart, last]}), patch(("replace", f"/cart/{len(cart)}/price", n)))

    expected = [1, *range(2, 2 * rounds + 3, 2)]
    assert [seq for seq, *_ in writes(runtime, f"/cart/{len(cart)}/price")] == expected[::-1]
    assert pinned(f"/cart/{len(cart)}/price") == pinned("/cart/2/price", at=1) == expected


def test_a_result_with_no_actor_is_its_calls(runtime):
    runtime.append("r", call(1, actor="billing"), result(1, change={"merge": {"n": 1}}))
    assert [each["actor"] for each in runtime.read("runs/r/blame", path="/state/n")["writes"]] == ["billing"]


def senders(runtime, run, path="/state/n"):
    return [each["by"] for each in runtime.read(f"runs/{run}/blame", path=path)["writes"]]


def test_whoever_imports_or_forks_a_log_is_not_its_writer(project, runtime):
    log = Source(json.dumps(write({"n": 1})).encode(), "log.jsonl")
    import_file(project, log, by="user:importer", format="native", run="r")
    runtime.append("r", write({"n": 2}), {"type": "run.completed"})
    first = forks.fork(Run.objects.get(slug="r"), at=3, slug="f", change={"merge": {"n": 3}}, by="user:ines")
    forks.fork(first, at=3, slug="g", change=None, by="user:omar")

    assert senders(runtime, "r") == senders(runtime, "g") == ["key:runtime", None]
    assert senders(runtime, "f") == ["user:ines", "key:runtime", None]
    assert senders(runtime, "g", "/status") == ["key:runtime"]

    Run.objects.filter(slug="r").update(slug="gone")
    assert senders(runtime, "g") == [None, None]
    runtime.append("r", write({"n": 8}), write({"n": 9}))
    assert senders(runtime, "g") == [None, None]
