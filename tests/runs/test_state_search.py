"""The filters `state_path`, `state_value` and `wrote`, through the API, and the index behind them."""

import itertools
import json
import math
from dataclasses import replace

import pytest
from django.core.management import call_command
from django.db import OperationalError
from django.db.models import F
from hypothesis import given, settings
from hypothesis import strategies as st

from accounts.services import add_key, ensure_project
from runs import forks, reducers
from runs.core import run_filters
from runs.core.json import pointers
from runs.core.json.pointers import MISSING
from runs.core.json.values import dumps, fingerprint, same
from runs.core.problems import Problem
from runs.core.state_search import index, question
from runs.core.state_search.question import Place
from runs.models import DerivedFold, Entry, ProjectSettings, Run, Snapshot, StateIndex
from runs.selectors import derived, run_list, state_search
from runs.store import database, state_history, state_index, states
from runs.upkeep import retention, state_indexing
from tests.runs.test_derived import SHOP, read, span
from tests.support import strategies
from tests.support.api import Api, refusal
from tests.support.folding import replay
from tests.support.logs import call, patch, result, say, write

numbers = itertools.count()
REFUNDED = {"state_path": "/order/status", "state_value": '"refunded"'}


def snapshot(state):
    return {"type": "state.changed", "change": {"snapshot": state}}


def found(api, **query):
    page = api.read("runs", **query)
    assert page["next"] is None
    return sorted(run["run"] for run in page["runs"])


def pages(api, route, **query):
    cursor = ""
    while cursor is not None:
        yield (page := api.read(route, cursor=cursor, **query))
        cursor = page["next"]


def go_quiet():
    Run.objects.update(updated=F("updated") - 2 * run_filters.QUIET_AFTER)


@pytest.fixture
def tickets(runtime):
    """Six runs, of which the even ones end refunded."""
    for n in range(6):
        runtime.append(f"t{n}", say("Is it refunded?"), write({"order": {"status": "paid" if n % 2 else "refunded"}}))


@pytest.fixture
def no_time(monkeypatch):
    monkeypatch.setattr(state_search, "SECONDS", 0)
    monkeypatch.setattr(state_index, "LEAST_SECONDS", 0)


@pytest.fixture
def no_reading(monkeypatch):
    return lambda: monkeypatch.setattr(state_history.History, "__init__", lambda *_: pytest.fail("It read a run."))


def paths_in(value, keys=()):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [path for key, item in members for path in [(*keys, str(key)), *paths_in(item, (*keys, str(key)))]]


def assert_equal_to_a_fold(project, slug, part, history, data):
    """`history` is the state after each seq. It asks about paths that it has held, and about near misses."""
    held = sorted({path for state in history for path in paths_in(state)} | {("a",)})
    asked = data.draw(st.lists(st.sampled_from(held), min_size=1, max_size=6))
    asked += [(*asked[0], data.draw(strategies.keys)), (*asked[-1][:-1], data.draw(strategies.keys))]
    for keys in asked:
        values = [pointers.descend(state, keys) for state in history]
        pointer, final = Place(part, keys).pointer, values[-1]

        def passes(**query):
            return bool(run_list.with_id(project, run_filters.parse(query, 0), slug))

        assert passes(wrote=pointer) == any(not same(*pair) for pair in itertools.pairwise(values)), pointer
        assert passes(state_path=pointer) == (final is not MISSING), pointer
        for value in [data.draw(strategies.scalars), *{dumps(v): v for v in values if v is not MISSING}.values()]:
            assert passes(state_path=pointer, state_value=dumps(value).decode()) == same(value, final), pointer


def with_little_room(monkeypatch, data):
    monkeypatch.setattr(index, "FEWEST_PATHS", data.draw(st.sampled_from([0, 4, 64])))
    monkeypatch.setattr(index, "_SPARE", data.draw(st.sampled_from([0, 16])))
    monkeypatch.setattr(index, "MOST_REMEMBERED", data.draw(st.sampled_from([1, 8])))
    monkeypatch.setattr(states, "LEAST_CREDIT", data.draw(st.sampled_from([0, 32_768])))
    monkeypatch.setattr(state_history, "_PAGE_ROWS", 2)


@settings(max_examples=20)
@given(st.lists(st.lists(strategies.changes, min_size=1, max_size=6), min_size=1, max_size=2), st.data())
def test_the_filters_equal_a_plain_fold_as_a_run_grows(runtime, project, monkeypatch, batches, data):
    with_little_room(monkeypatch, data)
    slug, events = f"r{next(numbers)}", []
    for batch in batches:
        events += (new := [{"type": "state.changed", "change": change} for change in batch])
        runtime.append(slug, *new)

        assert_equal_to_a_fold(project, slug, "state", [state.value for state in replay(*events).states], data)


@settings(max_examples=12)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 2), strategies.values), min_size=1, max_size=6), st.data())
def test_the_filters_equal_the_derived_state_at_each_step(runtime, project, monkeypatch, calls, data):
    with_little_room(monkeypatch, data)
    monkeypatch.setattr(state_index, "_MOST_CALLS_IF_ACTIVE", data.draw(st.sampled_from([0, 50])))
    slug = f"r{next(numbers)}"
    for n, (second, id, value) in enumerate(calls):
        runtime.append(slug, *span(f"s{n}", second, "get", {"id": id}, value))
    run = Run.objects.get(slug=slug)

    history = [derived.state_at(run, seq) for seq in range(run.last_seq + 1)]

    assert_equal_to_a_fold(project, slug, "derived", history, data)


@settings(max_examples=60)
@given(st.lists(strategies.changes, max_size=8), st.sampled_from([0, 4, 64]))
def test_the_index_is_right_about_every_path_that_it_is_sure_of(monkeypatch, changes, room):
    monkeypatch.setattr(index, "FEWEST_PATHS", room)
    history = [each.value for each in replay(*({"type": "x", "change": change} for change in changes)).states]
    made = index.Index()
    made.set_final(history[-1], len(changes))
    removals = index.Removals(made)
    for seq, change in enumerate(changes, 1):
        removals.apply(seq, change, history[seq - 1], history[seq])
    removals.finish()

    for keys in {(*path, *more) for state in history for path in paths_in(state) for more in ((), ("0",), ("a",))}:
        exists = [pointers.descend(state, keys) is not MISSING for state in history]
        assert made.holds(keys, None) in (None, exists[-1])
        assert made.was_removed(keys) in (None, (True, False) in itertools.pairwise(exists))


def test_only_the_final_value_counts_and_not_a_mention(runtime):
    runtime.append("refunded", write({"order": {"status": "paid"}}), write({"order": {"status": "refunded"}}))
    runtime.append("undone", write({"order": {"status": "refunded"}}), write({"order": {"status": "paid"}}))
    runtime.append("mentions", say('/order/status "refunded"'), write({"note": {"status": "refunded"}}))

    assert found(runtime, **REFUNDED) == ["refunded"]
    assert found(runtime, state_path="/order/status") == ["refunded", "undone"]
    assert [hit["run"] for hit in runtime.read("search", q="refunded", **REFUNDED)["hits"]] == ["refunded"]
    runtime.append("undone", {"type": "state.changed", "change": {"revert_to": 1}})
    assert found(runtime, **REFUNDED) == ["refunded", "undone"]
    assert found(runtime, **REFUNDED, q="undo") == ["undone"]


def test_values_are_compared_as_json(runtime):
    held = {"true": True, "one": 1, "text": "1", "null": None, "big": 10**30 + 1, "both": {"a": [1, 2], "b": "\0"}}
    for slug, value in held.items():
        runtime.append(slug, snapshot({"v": value}))

    def having(text):
        return found(runtime, state_path="/v", state_value=text)

    assert [having(json.dumps(value)) for value in held.values()] == [[slug] for slug in held]
    assert having("1.0") == ["one"]
    assert having('{"b": "\\u0000", "a": [1.0, 2]}') == having(f"sha256:{fingerprint(held['both'])}") == ["both"]
    assert having(str(10**30)) == having("1e30") == having('{"a": [2, 1], "b": "\\u0000"}') == having('""') == []


def test_wrote_finds_real_changes_wherever_they_were_made(runtime, approver):
    total = {"order": {"total": 5}}
    runtime.append("at", write({"order": {}}), patch(("add", "/order/total", 5)))
    runtime.append("below", write({"order": {"total": {"net": 4}}}))
    runtime.append("above", snapshot(total), snapshot({}))
    runtime.append("reverted", write(total), {"type": "x", "change": {"revert_to": 0}})
    runtime.append("among-many", write({**total, **{f"k{n}": {"v": n} for n in range(300)}}), snapshot({}))
    runtime.append("parent", write({"order": {"status": "paid"}}), patch(("replace", "/order", {"status": "lost"})))
    runtime.append("failed", write({"order": {}}), patch(("add", "/order/total", 5), ("remove", "/nothing")))
    runtime.append("undid-itself", patch(("add", "/order", {"total": 5}), ("remove", "/order/total")))
    runtime.append("shifted", write({"cart": [{"gift": True}]}), patch(("add", "/cart/0", {})), write({"cart": []}))
    assert approver.decide(runtime.ask("approved", "a", change={"merge": total})).status_code == 200
    runtime.ask("pending", "a", change={"merge": total})

    assert found(runtime, wrote="/order/total") == ["above", "among-many", "approved", "at", "below", "reverted"]
    assert found(runtime, wrote="/order/total", state_path="/order/total", state_value="5") == ["approved", "at"]
    assert found(runtime, wrote="/cart/1/gift") == ["shifted"]
    assert found(runtime, wrote="/cart/2") == found(runtime, wrote="/order/tot") == []


def test_the_derived_state_follows_the_reducers_and_stores_no_fold(runtime, project):
    runtime.append("r", *read("a", "paid"), call("b", "refund", {"id": 17, "amount": 5}), result("b"))
    by_default = {"state_path": "/derived/get_order/id=17/status", "state_value": '"paid"'}
    reduced = {"state_path": "/derived/orders/17/status", "state_value": '"refunded"'}
    assert (found(runtime, **by_default), found(runtime, **reduced)) == (["r"], [])

    reducers.save(project, SHOP, by="cli")

    assert (found(runtime, **by_default), found(runtime, **reduced)) == ([], ["r"])
    assert found(runtime, wrote="/derived/orders/17/refunded") == ["r"]
    assert not DerivedFold.objects.exists()


def test_a_state_may_have_its_own_keys_named_derived_and_state(runtime):
    runtime.append("own", write({"derived": {"x": 1}, "state": {"derived": {"x": 2}, "x": 3}}))

    assert found(runtime, state_path="/derived/x") == []
    for pointer, value in (("/state/derived/x", "1"), ("/state/state/derived/x", "2"), ("/state/x", "3")):
        assert found(runtime, state_path=pointer, state_value=value) == ["own"]
        assert question.parse(pointer, "", "").path.pointer == pointer


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ({"state_path": "order.status"}, "state_path: 'order.status' is not a JSON Pointer. Write it like /order"),
        ({"wrote": "/a~b"}, "wrote: '/a~b' is not a JSON Pointer"),
        ({"wrote": "/derived"}, "/state/derived"),
        ({"wrote": ["/a", "/b"]}, "Give wrote only once."),
        ({"state_value": "1"}, "needs a state_path"),
        ({"state_path": "/a", "state_value": "refunded"}, 'double quotes: state_value="refunded"'),
        ({"state_path": "/a", "state_value": '{"a": }'}, "at column 7"),
        ({"state_path": "/a", "state_value": "NaN"}, "may not hold NaN"),
        ({"state_path": "/a", "state_value": "[" * 3000}, "nested"),
        ({"state_path": "/a", "state_value": f'["[masked:{"0" * 24}]"]'}, "masked values cannot be found"),
    ],
)
def test_a_bad_question_says_how_to_write_it(runtime, query, advice):
    response = runtime.get("runs", **query)

    assert refusal(response)[0] == 422
    assert advice in response.json()["detail"]


def test_secrets_and_other_projects_are_not_found(runtime, project):
    ProjectSettings.objects.create(project=project, mask_patterns=["hunter2"])
    other = Api(add_key(project=ensure_project("other"), name="runtime", by="cli"))
    runtime.append("ours", write({"password": "hunter2"}))
    other.append("theirs", write({"password": "hunter2"}))

    assert found(other, state_path="/password", state_value='"hunter2"') == ["theirs"]
    assert found(runtime, state_path="/password", state_value='"hunter2"') == []
    assert found(runtime, state_path="/password") == ["ours"]


def test_a_fork_has_its_own_answers_and_a_removed_run_leaves_nothing(runtime):
    runtime.append("r", write({"order": {"status": "paid"}}), write({"order": {"status": "refunded", "total": 0}}))
    assert found(runtime, **REFUNDED) == ["r"]
    forks.fork(Run.objects.get(slug="r"), at=1, slug="copy", change={"merge": {"tried": True}}, by="cli")

    assert found(runtime, **REFUNDED) == found(runtime, wrote="/order/total") == ["r"]
    assert found(runtime, wrote="/order/status", state_path="/tried") == ["copy"]
    assert retention.remove(Run.objects.get(slug="r"), archive=False, by="cli").is_removed
    assert [row.run.slug for row in StateIndex.objects.all()] == ["copy"]
    call_command("rebuild")
    assert not StateIndex.objects.exists()
    assert found(runtime, wrote="/order/status") == ["copy"]


def test_rows_past_the_last_seq_do_not_count(runtime):
    runtime.append("r", write({"a": 1}), snapshot({"hidden": 1}), snapshot({}))
    Run.objects.update(last_seq=1, state_seq=1)

    assert (found(runtime, state_path="/a"), found(runtime, wrote="/hidden")) == (["r"], [])


def test_with_no_time_each_page_gets_further_and_none_skips_a_run(runtime, tickets, no_time):
    listed = list(pages(runtime, "runs", **REFUNDED))
    assert [run["run"] for page in listed for run in page["runs"]] == ["t4", "t2", "t0"]
    assert [page["looked"] for page in listed] == [{"runs": 1, "unreadable": []}] * 6

    StateIndex.objects.all().delete()
    searched = list(pages(runtime, "search", q="is it", **REFUNDED))
    assert ([hit["run"] for page in searched for hit in page["hits"]], len(searched)) == (["t4", "t2", "t0"], 6)


def test_pages_end_at_the_limit_and_at_the_reach(runtime, tickets, monkeypatch):
    def listed(**query):
        return [[run["run"] for run in page["runs"]] for page in pages(runtime, "runs", **query)]

    assert listed(limit=2, **REFUNDED) == [["t4", "t2"], ["t0"]]
    monkeypatch.setattr(run_list, "REACH", 2)
    assert listed(state_path="/absent")[:3] == [[], [], []]
    assert [run for page in listed(**REFUNDED) for run in page] == ["t4", "t2", "t0"]


@pytest.mark.parametrize("room", [0, 64])
def test_a_long_history_is_read_on_from_where_the_last_reader_stopped(runtime, no_time, monkeypatch, room):
    monkeypatch.setattr(index, "FEWEST_PATHS", room)
    runtime.append("r", *(snapshot({"items": [{f"k{n}": 1}]}) for n in range(4)), snapshot({}))

    listed = list(itertools.islice(pages(runtime, "runs", wrote="/items/0/k3"), 20))

    assert 2 < len(listed) < 20
    assert [run["run"] for run in listed[-1]["runs"]] == ["r"]


def test_matching_leaves_runs_out_only_for_a_caller_that_knows(project, tickets, no_time):
    filters = run_filters.parse(REFUNDED, 0)
    with pytest.raises(Problem, match="1 of 6 runs"):
        run_list.matching(project, filters)

    partly = run_list.look(project, filters)

    assert partly.looked.as_json() == {"runs": 2, "not_yet": 4, "unreadable": []}
    assert [run.slug for run in run_list.matching(project, partly)] == ["t4"]
    assert replace(partly, status="failed").looked is None


def test_a_damaged_run_is_named_and_the_others_are_found(runtime, project, tickets):
    Snapshot.objects.create(run=Run.objects.get(slug="t2"), seq=2, state=b"not zlib")

    page = runtime.read("runs", **REFUNDED)

    assert ([run["run"] for run in page["runs"]], page["looked"]["unreadable"]) == (["t4", "t0"], ["t2"])
    assert runtime.read("failures", **REFUNDED)["looked"] == {"runs": 6, "not_yet": 0, "unreadable": ["t2"]}
    with pytest.raises(Problem, match="t2 cannot be read"):
        run_list.matching(project, run_filters.parse(REFUNDED, 0))


def test_a_run_from_an_older_release_is_refolded_first(runtime, tickets):
    Entry.objects.update(paths=None)
    Run.objects.update(versions="")

    assert found(runtime, **REFUNDED) == ["t0", "t2", "t4"]


def test_it_answers_while_the_database_takes_no_writes(runtime, tickets, monkeypatch):
    def refuse(*_):
        raise OperationalError("disk full")

    monkeypatch.setattr(database, "execute_many", refuse)

    assert found(runtime, **REFUNDED) == ["t0", "t2", "t4"]
    assert not StateIndex.objects.exists()


@pytest.fixture
def job(monkeypatch):
    for name, value in {"WINDOW": 4, "SECONDS": 60, "_before": 2**62, "_rests_until": -math.inf}.items():
        monkeypatch.setattr(state_indexing, name, value)


def test_the_job_indexes_quiet_runs_so_that_a_question_reads_none(runtime, tickets, job, monkeypatch, no_reading):
    monkeypatch.setattr(state_indexing, "REST", 0)
    runtime.append("t0", *read("a", "paid"), write({"draft": 1}), write({"draft": None}))
    StateIndex.objects.create(run_id=10**6, part="state", key="of a removed run", seq=0, data=b"")
    state_indexing.sweep()
    assert not StateIndex.objects.exists()

    go_quiet()
    state_indexing.sweep()
    state_indexing.sweep()

    no_reading()
    state_indexing.sweep()
    assert found(runtime, **REFUNDED) == ["t0", "t2", "t4"]
    assert found(runtime, wrote="/draft") == found(runtime, state_path="/derived/get_order/id=17") == ["t0"]


def test_the_job_rests_while_events_arrive(tickets, job):
    go_quiet()
    Run.objects.filter(slug="t5").update(updated=2**60)

    state_indexing.sweep()
    state_indexing.sweep()

    assert {row.run.slug for row in StateIndex.objects.all()} == {"t2", "t3", "t4"}


def test_a_large_state_has_a_small_index_that_remembers_what_it_could_not_tell(runtime, no_reading):
    files = {f"f{n}": {"text": "x" * 100, "n": n} for n in range(3000)}
    runtime.append("r", write({"files": files, "order": {"status": "refunded"}}), write({"files": {"f7": None}}))
    deep = {"state_path": "/files/f2999/n", "state_value": "2999", "wrote": "/files/f7/n"}
    assert found(runtime, **deep) == ["r"]

    no_reading()

    assert found(runtime, **deep) == found(runtime, **REFUNDED) == ["r"]
    assert len(StateIndex.objects.get().data) < 500


def test_stats_count_the_runs_that_pass_and_say_how_far_they_looked(runtime, tickets):
    stats = runtime.read("stats", group="tag", **REFUNDED)

    assert sum(group["runs"] for group in stats["groups"]) == 3
    assert stats["looked"] == {"runs": 6, "not_yet": 0, "unreadable": []}
