"""The tags that draw what a log holds."""

import html
import re
from datetime import UTC, datetime

import pytest
from django.template import Context, Template
from hypothesis import given
from hypothesis import strategies as st

from runs.core.json.diff import Change, diff
from runs.core.json.pointers import MISSING
from runs.display import hunks, text
from runs.display.text import space_out_json
from tests.support.markup import elements, words

pytestmark = pytest.mark.once
MASK = "0123456789abcdef01234567"
TAGS = ("{{ v|visible }}", "{% prose v %}", "{% value v %}", "{% diff changes %}")


def draw(source, value=None, **context):
    context.setdefault("changes", [Change("/a", MISSING, value)])
    return Template("{% load values %}" + source).render(Context({"v": value, **context}))


def changes(before, after):
    return draw("{% diff changes full='/full/' %}", changes=diff({"a": before}, {"a": after}))


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize("value", ["<img src=x>", {"<img src=x>": 1}, ["a\n<img src=x>" * 500]])
def test_markup_stays_text(tag, value):
    drawn = draw(tag, value)
    assert "<img" not in drawn
    assert "<img src=x>" in words(drawn)


def test_a_path_stays_text_also_in_its_link():
    drawn = draw("{% diff changes link='?path=' %}", changes=[Change('/"><img>', 1, 2)])
    assert "<img" not in drawn
    assert 'href="?path=/%22%3E%3Cimg%3E"' in drawn


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize(
    ("hidden", "name"),
    [
        ("\0", "NUL"),
        ("\r", "CR"),
        ("\x1b", "ESC"),
        ("\xa0", "NBSP"),
        ("\u202e", "U+202E"),
        ("\u200b", "U+200B"),
        ("\u2028", "U+2028"),
        ("\u3164", "U+3164"),
        ("\ufe0f", "U+FE0F"),
        ("\U000e0041", "U+E0041"),
        ("\u200d" * 3, "U+200D × 3"),
    ],
)
def test_what_cannot_be_seen_is_named(tag, hidden, name):
    drawn = draw(tag, f"rm{hidden}safe")
    assert hidden not in drawn
    assert f"rm{name}safe" in words(drawn)


@given(
    st.lists(st.characters() | st.sampled_from([" " * 20, " ", "\n", "<", "\u3164", "\ufe0f", f"[masked:{'a' * 24}]"]))
)
def test_the_short_cut_for_ordinary_text_draws_the_same(parts):
    content = "".join(parts)
    marked = text._marked(content, text.RenderBudget())
    assert text.visible(content, text.RenderBudget()) == marked
    assert text.line(content, text.RenderBudget(), 10**6) == marked.replace("\n", "↵")


def test_other_scripts_and_emoji_are_left_alone():
    assert draw("{{ v|visible }}", "返金 שלום é ⚠️") == "返金 שלום é ⚠️"


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize(
    "padding", [" " * 10_000, "\n" * 10_000, "\t \r\n" * 5000, "\u2003" * 10_000, "\u200b \u3164" * 5000]
)
def test_padding_hides_nothing(tag, padding):
    shown = words(draw(tag, f"ls{padding}; rm -rf /{padding}# done"))
    assert "; rm -rf /" in shown
    assert len(shown) < 200


def test_a_mask_is_a_chip_with_its_length():
    drawn = draw("{% value v lengths=lengths %}", f"key=[masked:{MASK}]", lengths={MASK: 51})
    assert '<span class="mask">masked 012345 · 51 characters</span>' in drawn


def test_types_and_digits_can_be_told_apart():
    values = ["1", 1, True, "true", None, 1.5, 9007199254740993, 10**30 + 1, [], {}]
    shown = [words(draw("{% value v %}", value)) for value in values]
    assert shown == ['"1"', "1", "true", '"true"', "null", "1.5", "9007199254740993", str(10**30 + 1), "[]", "{}"]


def test_long_text_folds_in_place_and_loses_nothing():
    text = "".join(f"word{number}," for number in range(2000))
    drawn = draw("{% prose v %}", text)
    assert words(re.sub("<summary>Show [0-9,]+ characters more</summary>", "", drawn, count=1)) == text


def nested(levels):
    return {"down": nested(levels - 1)} if levels else "bottom"


LARGE = {
    "string": lambda: "x" * 5_000_000 + "END",
    "lines": lambda: "line\n" * 1_000_000 + "END",
    "marked": lambda: "a\0" * 1_000_000 + "END",
    "list": lambda: [*range(100_000), "END"],
    "object": lambda: {**{f"k{number}": "v" * 2000 for number in range(5000)}, "last": "END"},
    "wide and deep": lambda: [[[list(range(40))] * 40] * 40, nested(120), "END"],
}


@pytest.mark.parametrize("tag", ["{% value v full='/full/' %}", "{% diff changes full='/full/' %}"])
@pytest.mark.parametrize("name", LARGE)
def test_a_large_value_is_cut_says_so_and_shows_its_end(tag, name):
    drawn = draw(tag, LARGE[name]())
    assert elements(drawn) < 1200
    assert len(drawn) < 250_000
    assert "not shown: open in full" in drawn
    assert 'href="/full/' in drawn
    assert "END" in words(drawn)[-30:]


@pytest.mark.parametrize("side", [lambda n: n, lambda n: f"line {n}\n" * 500, lambda n: [{"n": n}] * 99])
def test_many_changes_are_bounded(side):
    drawn = draw("{% diff changes %}", changes=[Change(f"/k{n}", side(n), side(n + 1)) for n in range(500)])
    assert elements(drawn) < 2000
    assert "more changes not shown" in drawn
    assert "k499" in drawn


def test_a_changed_text_shows_its_lines_and_words():
    lines = [f"line {number} of the letter" for number in range(40)]
    edited = [*lines[:20], "line 20 of the note", *lines[21:]]
    drawn = changes("\n".join(lines), "\n".join(edited))
    assert re.findall("<mark>(.*?)</mark>", drawn) == ["letter", "note"]
    assert re.findall(r"(\d+) unchanged lines", drawn) == ["17", "16"]


def test_one_changed_character_in_megabytes_is_found():
    drawn = changes("a" * 2_000_000 + "X" + "a" * 2_000_000, "a" * 2_000_000 + "Y" + "a" * 2_000_000)
    assert re.findall("<mark>(.*?)</mark>", drawn) == ["X", "Y"]


@pytest.mark.parametrize(("before", "after"), [("a\nb", "a\nb\n"), ("a\nb ", "a\nb"), ("a\r\nb", "a\nb")])
def test_a_change_of_blanks_alone_still_shows(before, after):
    assert re.search('class="side (ins|del)"', changes(before, after))


@given(*[st.lists(st.sampled_from(["a b c", "a b d", "x", "y z"]), min_size=1, max_size=30)] * 2)
def test_the_rows_of_a_text_diff_account_for_both_texts(old, new):
    rows = list(hunks.diff_lines("\n".join(old), "\n".join(new)))
    for lines, other in ((old, "+"), (new, "-")):
        at = 0
        for row in (row for row in rows if row.sign != other):
            assert row.sign == "=" or "".join(text for text, _ in row.pieces) == lines[at]
            at += row.repeats
        assert at == len(lines)


@pytest.mark.parametrize(
    "moment", [1767195000_000000, datetime(2025, 12, 31, 15, 30, tzinfo=UTC), "2025-12-31T15:30:00Z"]
)
def test_a_time_is_given_in_utc(moment):
    drawn = draw("{% when v %}", moment)
    assert drawn == '<time datetime="2025-12-31T15:30:00.000Z" data-style="full">2025-12-31 15:30:00 UTC</time>'


@pytest.mark.parametrize(
    ("unit", "number", "shown"),
    [
        ("duration", 400, "<1 ms"),
        ("duration", 999_600, "1.0 s"),
        ("duration", 59_960_000, "1m 0s"),
        ("duration", 3_720_000_000, "1h 2m"),
        ("duration", None, ""),
        ("tokens", 1818, "1,818"),
        ("tokens", 999_999, "1.0M"),
        ("cost", 42_000_000, "$0.0042"),
        ("cost", 12_500_000_000, "$1.25"),
    ],
)
def test_units(unit, number, shown):
    assert html.unescape(draw(f"{{{{ v|{unit} }}}}", number)) == shown


def test_a_summary_is_loosened_outside_its_strings():
    assert space_out_json('{"a":[1,2],"b":"x,y:z"}') == '{a: [1, 2], b: "x,y:z"}'
    assert space_out_json('draft "a,b… → "a,c…') == 'draft "a,b… → "a,c…'
