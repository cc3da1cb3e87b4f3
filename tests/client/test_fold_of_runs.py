"""Whatever agents and people do to a run through the API, the client folds its records to what the server has."""

import itertools
import json

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from foldline_client.history import History
from foldline_client.values import same
from runs.core.events import records
from runs.core.fold.usage import COST_SCALE
from tests.support.folding import Replay

numbers = itertools.count()
values = st.sampled_from([None, True, 1, 1.0, "one", "one one", [1], {"b": 2**70}])
paths = st.sampled_from(["/a", "/b", "/a/b", "/a/0"])
# The small space makes about half of them fail to apply.
changes = st.one_of(
    st.fixed_dictionaries({"snapshot": st.fixed_dictionaries({"a": values})}),
    st.fixed_dictionaries({"merge": st.dictionaries(st.sampled_from("ab"), values, max_size=2)}),
    st.builds(
        lambda op, path, value: {"patch": [{"op": op, "path": path, "value": value}]},
        st.sampled_from(["add", "remove", "replace", "test"]),
        paths,
        values,
    ),
    st.just({"edit": {"path": "/a", "old": "one", "new": "two"}}),
    st.fixed_dictionaries({"revert_to": st.integers(0, 12)}),
)
amounts = st.sampled_from([0, 3, 40, 2.5, -5, True, "7", None, 10**13])
usage = st.fixed_dictionaries({"input_tokens": amounts, "output_tokens": amounts, "cost": amounts})
budgets = st.dictionaries(st.sampled_from(["tokens", "steps", "cost", "other"]), amounts, max_size=2)
events = st.one_of(
    st.builds(lambda type, change: {"type": type, "change": change}, st.sampled_from(["state.changed", "x"]), changes),
    st.sampled_from(["checkpoint", "run.completed", "run.failed", "run.interrupted"]).map(lambda type: {"type": type}),
    usage.map(lambda usage: {"type": "model.responded", "data": {"usage": usage}}),
    budgets.map(lambda budget: {"type": "run.started", "data": {"budget": budget}}),
)
fates = st.sampled_from(["approve", "claim", "reject", "cancel", "wait"])
actions = st.one_of(
    st.tuples(st.just("append"), events),
    st.tuples(st.just("change"), changes, fates),
    st.tuples(st.just("call"), fates),
    st.tuples(st.just("question"), st.sampled_from(["answer", "reject", "wait"])),
    st.tuples(
        st.just("control"), st.sampled_from(["pause", "resume", "halt", "revert"]), st.none() | st.integers(0, 6)
    ),
    st.tuples(st.just("fork"), st.integers(0, 3), st.none() | changes),
)


class Story:
    """Does each action. One that the server refuses is part of the story too."""

    def __init__(self, runtime, person):
        self.runtime, self.person, self.run = runtime, person, f"run-{next(numbers)}"
        self.answers = {}
        self.append({"type": "run.started"})

    def append(self, event):
        self.runtime.post(f"runs/{self.run}/events", [event])

    def change(self, change, fate):
        self._ask(fate, change=change)

    def call(self, fate):
        self._ask(fate, tool="refund", args={"amount": 1})

    def question(self, fate):
        self._ask(fate, question="How many?", schema={"type": "integer"})

    def control(self, action, to):
        more = {"to": to} if action == "revert" and to is not None else {}
        self.person.post(f"runs/{self.run}/control", {"action": action, "reason": "On call.", **more})

    def fork(self, back, change):
        at, name = max(self.runtime.read(f"runs/{self.run}")["last_seq"] - back, 1), f"run-{next(numbers)}"
        if self.person.post(f"runs/{self.run}/fork", {"at": at, "run": name, "change": change}).status_code == 200:
            self.run = name
            self.answers = {id: (seq, answer) for id, (seq, answer) in self.answers.items() if seq <= at}

    def _ask(self, fate, **request):
        id = f"ask-{next(numbers)}"
        asked = self.runtime.post(f"runs/{self.run}/approvals", {"id": id, **request})
        if asked.status_code != 200 or fate == "wait":
            return
        if fate == "answer" and self.person.decide(asked.json(), "answer", answer=3).status_code == 200:
            self.answers[id] = self.runtime.read(f"runs/{self.run}")["last_seq"], 3
        if fate in ("approve", "claim", "reject"):
            self.person.decide(asked.json(), "reject" if fate == "reject" else "approve", reason="Because.")
        if fate in ("claim", "cancel"):
            self.runtime.post(
                f"runs/{self.run}/approvals/{id}/{fate}", {"claimant": "c" * 32} if fate == "claim" else {}
            )


SPENDS = [
    ("append", {"type": "run.started", "data": {"budget": {"tokens": 3}}}),
    ("append", {"type": "model.responded", "data": {"usage": {"input_tokens": 40}}}),
    ("control", "resume", None),
]
EACH_WAY = [
    ("change", {"merge": {"a": "one"}}, "approve"),
    ("append", {"type": "checkpoint"}),
    ("question", "answer"),
    ("call", "claim"),
    ("append", {"type": "x", "change": {"edit": {"path": "/b", "old": "one", "new": "two"}}}),
    ("fork", 0, {"edit": {"path": "/a", "old": "one", "new": "two"}}),
    ("control", "revert", None),
]


def folded_by_both(story, told):
    for name, *details in told:
        getattr(story, name)(*details)
    lines = b"".join(story.person.get(f"runs/{story.run}/log.jsonl")).splitlines()
    history = History()
    for line in lines:
        history.add(json.loads(line))
    return history, Replay(map(records.decode, lines))


@pytest.mark.once
@settings(deadline=None, max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(actions, min_size=3, max_size=8))
@example(EACH_WAY)
@example([*SPENDS, ("fork", 0, None)])
@example([("append", {"type": "model.responded", "data": {"usage": {"input_tokens": -5, "output_tokens": True}}})])
@example([("append", {"type": "model.responded", "data": {"usage": {"input_tokens": 2.5, "cost": 10**13}}})])
@example([("append", {"type": "run.started", "data": {"budget": {"tokens": -5, "steps": True, "other": 1}}})])
def test_the_client_folds_any_run_as_the_server_does(runtime, approver, told):
    story = Story(runtime, approver)
    history, server = folded_by_both(story, told)
    folded = server.fold.folded

    assert same(history.state_at(history.last_seq), runtime.read(f"runs/{story.run}/state", path="/state")["value"])
    for seq in reversed(range(len(server.states))):
        assert same(history.state_at(seq), server.states[seq].value)
    assert (history.checkpoint_seq or 0) == (folded.checkpoint_seq or 0)

    assert history.budget == folded.meter.limits
    assert history.spent["tokens"] == folded.usage.input_tokens + folded.usage.output_tokens
    assert history.cost == pytest.approx(folded.usage.cost / COST_SCALE)
    # The client stops before a budget that is spent, unless a person has let the run go on past it.
    assert history.left_to_server >= folded.meter.renewed.keys()

    assert {id: each["answer"] for id, each in history.answers.items()} == {
        id: answer for id, (_, answer) in story.answers.items()
    }
    own = [record.id for record in server.records.values() if record.type == "approval.requested"]
    approvals = [runtime.read(f"runs/{story.run}/approvals/{id}") for id in own]
    usable = {each["id"] for each in approvals if each["status"] in ("pending", "approved") and not each["claimed_at"]}
    assert history.spent_approvals == {*own} - usable
    assert history.claims.unfinished == {each["id"] for each in approvals if each["claimed_at"]}


def test_the_stories_reach_what_they_are_about(runtime, approver):
    history, server = folded_by_both(Story(runtime, approver), EACH_WAY + SPENDS)
    types = {record.type.removeprefix("reported.") for record in server.records.values()}
    assert {"approval.claimed", "approval.answered", "console.forked", "console.halted", "console.resumed"} <= types
    assert [state.value for state in server.states if state.value == {"a": "two"}] == [{"a": "two"}]
    assert history.state_at(history.last_seq) == {"a": "one"}
