"""Replaying changes in place, and leaving requests alone that a change cannot affect, equal doing the full work."""

from contextlib import suppress

from hypothesis import example, given, settings
from hypothesis import strategies as st

from approvals.core import model
from runs.core.json import changes
from runs.core.json.changes import DoesNotApply, State
from runs.core.json.values import dumps
from tests.support import strategies
from tests.support.folding import Replay, record

START = {"a": {"a": [1, {"a": "one"}], "b": {"0": 1}}, "b": [[1], 2]}
COPY_THEN_WRITE = [
    {"merge": {"a": {"b": {"1": 1}}}},
    {"patch": [{"op": "copy", "from": "/a", "path": "/b"}]},
    {"merge": {"a": {"b": {"2": 2}}}},
]


@settings(max_examples=60)
@given(st.lists(strategies.changes, max_size=12))
@example(COPY_THEN_WRITE)
def test_a_replay_equals_applying_each_change_and_alters_nothing_it_was_given(wanted):
    start, applied = State.of(START), []
    state = start
    for change in wanted:
        with suppress(DoesNotApply):
            state = changes.apply(state, change, lambda _: start)
            applied.append((change, len(dumps(change))))
    given_json = dumps([START, wanted])

    replayed = changes.replay(start, applied, lambda _: start)

    assert dumps(replayed.value) == dumps(state.value)
    assert replayed.size >= len(dumps(state.value))
    assert dumps([START, wanted]) == given_json


requests = st.fixed_dictionaries({"change": strategies.changes.filter(lambda change: "revert_to" not in change)})
requests |= st.fixed_dictionaries({"tool": st.just("t"), "depends_on": st.lists(strategies.paths, max_size=2)})


def patch(op, path, **rest):
    return {"patch": [{"op": op, "path": path, **rest}]}


@settings(max_examples=60)
@given(st.lists(requests, min_size=3, max_size=6), st.lists(strategies.changes, max_size=6))
@example([{"change": patch("add", "/b/-", value=1)}, {"depends_on": ["/b/1"]}], [patch("remove", "/b/0")])
@example([{"change": {"merge": {"b": {"x": 1}}}}], [patch("replace", "/b/1", value=3)])
@example([{"change": patch("copy", "/c", **{"from": "/a/b"})}], [{"merge": {"a": {"b": {"0": 2}}}}])
@example([{"change": patch("test", "/a/b/0", value=1)}], [{"merge": {"a": None}}])
def test_a_request_that_a_change_does_not_affect_stays_as_it_is(asked, made):
    replay, approvals = Replay([record(1, {"type": "x", "change": {"snapshot": START}})]), {}
    fold = replay.fold
    for number, data in enumerate(asked):
        request = record(number + 2, {"type": "approval.requested", "id": f"a{number}", "data": data}, policy={})
        replay.step(request)
        approvals[request.id] = model.opened(request, fold)

    for change in made:
        effect = replay.step(record(fold.folded.seq + 1, {"type": "x", "change": change}))
        affected = fold.folded.approvals.watches.affected_by(effect.changes, fold.state.value)
        before, approvals = approvals, {id: model.recomputed(each, fold) for id, each in approvals.items()}
        assert {id for id in approvals if approvals[id] != before[id]} <= affected
