"""Each fast path gives what its plain form gives."""

import re

from hypothesis import given
from hypothesis import strategies as st

from runs.core.fold.findings.kinds import FindingUpdates
from runs.core.fold.findings.loops import Loops
from runs.core.json.values import dumps
from runs.core.search import tokenise


@given(st.lists(st.text('aB1_ \n\té́ß漢\u00a0\u2028ﬁ"', max_size=8) | st.just("x" * 50), max_size=6))
def test_the_words_of_json_are_those_of_its_strings(texts):
    assert tokenise.of_json(dumps(texts)) == {word for text in texts for word in tokenise.of_text(text)}


@given(st.text("ab", max_size=12))
def test_the_third_of_each_streak_is_a_loop(signatures):
    loops, findings = Loops(), FindingUpdates()

    for seq, signature in enumerate(signatures, 1):
        streak = loops.called((seq, seq, signature, "t"), False, findings)
        assert streak == seq - len(signatures[:seq].rstrip(signature))

    assert [seq for seq, _ in findings] == [found.start() + 3 for found in re.finditer(r"(.)\1{2,}", signatures)]
