"""Each fast path gives what its plain form gives."""

import json
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from runs.core import batches, times, usual, words
from runs.core.findings.loops import Loops
from runs.core.findings.notes import Notes
from runs.core.pairing import Work
from runs.core.problems import Problem
from runs.core.values import dumps
from tests.support import strategies

labels = st.sampled_from(["a", "a", "b", "é\0", "", "~1", 7, None])
moments = st.sampled_from(["2026-03-01T09:30:00Z", "2026-03-01 09:30:00", 1772357400.125, 0, None, "soon", True])
sent = st.fixed_dictionaries(
    {"type": st.sampled_from(["message", "tool.called", "tool.result", "tool_call", "approval.approved"])},
    optional={
        **dict.fromkeys(["id", "actor", "correlation_id"], labels),
        "time": moments,
        "data": strategies.objects | st.none(),
        "change": strategies.changes | strategies.objects,
    },
)


def outcome(read, document):
    try:
        return [dumps(event) for event in read(document)]
    except Problem as problem:
        return problem.code


def assert_same_either_way(document):
    quick = outcome(lambda body: [event for event, _ in batches.parse(body)], document)
    assert quick == outcome(lambda body: batches.checked(body, None), document)


@settings(max_examples=400)
@given(sent | st.lists(sent, max_size=3), st.booleans())
def test_usual_events_are_read_as_any_other(value, ascii_only):
    assert_same_either_way(json.dumps(value, ensure_ascii=ascii_only).encode())


@pytest.mark.parametrize(
    "rest",
    [
        b'"data": {"n": NaN}',
        b'"data": {"n": 1e999}',
        b'"data": {"n": %b}' % (b"9" * 4001),
        b'"data": {"n": 0.%b}' % (b"9" * 4001),
        b'"data": {"text": "\\ud800"}',
        b'"data": {"text": "\xff"}',
        b'"data": {"text": "%b"}' % (b"a" * 16 * 1024 * 1024),
        *(b'"data": {"a": %b}' % (b"[" * levels + b"]" * levels) for levels in (126, 127, 5000)),
        b'"id": 1, "id": "a"',
        b'"step": "s", "parent_id": "p", "other": 1',
        b'"type": "approval.requested", "data": {"a": 1, "a": 2}',
    ],
)
def test_so_are_awkward_ones(rest):
    document = b'{"type": "message", %b}' % rest

    assert_same_either_way(document)
    assert_same_either_way(b"[%b]" % document)


def test_what_the_docs_show_takes_the_short_cut():
    document = (
        b'{"id": "1", "type": "tool.result", "time": 1772357400.5, "data": {"ok": true}, "change": {"merge": {}}}'
    )

    assert usual.event_of(document).time == "2026-03-01T09:30:00.500Z"
    assert usual.events_of(b"[%b]" % document) == [usual.event_of(document)]


@given(st.floats(9e8, 2e11))
@example(1e9)
def test_a_float_is_the_time_that_its_digits_are(seconds):
    assert times.normalise(seconds) == times.normalise(repr(seconds))


@given(st.lists(st.text('aB1_ \n\té́ß漢\u00a0\u2028ﬁ"', max_size=8) | st.just("x" * 50), max_size=6))
def test_the_words_of_json_are_those_of_its_strings(texts):
    assert words.of_json(dumps(texts)) == {word for text in texts for word in words.of_text(text)}


@given(st.text("ab", max_size=12))
def test_the_third_of_each_streak_is_a_loop(signatures):
    loops, notes = Loops(), Notes()

    for seq, signature in enumerate(signatures, 1):
        streak = loops.called(Work("tool", seq, seq, "t", None, None, signature=signature), False, notes)
        assert streak == seq - len(signatures[:seq].rstrip(signature))

    assert [seq for seq, _ in notes] == [found.start() + 3 for found in re.finditer(r"(.)\1{2,}", signatures)]
