"""A reviewer sees every changed line, or is told that some are hidden."""

import re

import pytest
from django.urls import reverse
from hypothesis import given
from hypothesis import strategies as st

from foldline_client.cli import previews
from runs.display import hunks, line_alignment
from tests.support.markup import words

pytestmark = pytest.mark.once

HIDDEN = "Some changed lines are hidden"
FILES = {
    "distinct": [f"line {number}" for number in range(3000)],
    "code": [line for number in range(750) for line in (f"def f{number}():", "    pass", "", "")],
    "all alike": ["0,0,0"] * 3000,
}


def edited(lines, places):
    return [f"edit {at}." if at in places else line for at, line in enumerate(lines)]


@pytest.fixture
def card(runtime, approver):
    def show(**request):
        runtime.ask("r", "a", tool="write", **request)
        page = approver.pages.get(reverse("approval", args=["default", "r", "a"]))
        assert page.status_code == 200
        return page.text

    return show


def sides(before, after):
    return {"before": "\n".join(before), "after": "\n".join(after)}


@pytest.mark.parametrize("name", FILES)
def test_two_edits_in_a_long_file_are_two_edits(card, name):
    shown = card(preview=sides(FILES[name], edited(FILES[name], {30, 2970})))

    assert re.findall(r'side ins" data-line="(\d+)', shown) == ["31", "2971"]
    assert shown.count("side del") == 2
    assert HIDDEN not in shown


def test_unchanged_lines_give_way_to_changed_ones(card):
    shown = card(preview=sides(FILES["code"], edited(FILES["code"], range(0, 3000, 100))))

    assert shown.count("side ins") == shown.count("side del") == 30
    assert HIDDEN not in shown


def test_changed_lines_that_have_no_room_are_counted_and_unfold(card):
    places = range(0, 3000, 10)

    shown = card(preview=sides(FILES["distinct"], edited(FILES["distinct"], places)))

    hidden = 2 * len(places) - shown.count("side ins") - shown.count("side del")
    assert HIDDEN in shown
    assert f"Show {hidden} changed lines" in shown
    assert all(f"edit {at}." in words(shown) for at in places)


@pytest.mark.parametrize(
    ("before", "after", "mark"),
    [
        ("", "a line of new text\n" * 20_000, "changed lines not shown"),
        ("a\nb", "a\n" + "word " * 1000, "characters more"),
        (1, {f"k{number}": number for number in range(100)}, "more keys"),
        ({}, {f"k{number}": number for number in range(100)}, "more changes not shown"),
    ],
    ids=["lines", "a long line", "a large value", "changes"],
)
def test_every_cut_of_what_changed_is_announced(card, before, after, mark):
    shown = card(preview={"before": before, "after": after})

    assert shown.index(HIDDEN) < shown.index(mark)


def test_a_cut_of_what_did_not_change_is_not(card):
    shown = card(preview=sides(["word " * 1000, "a"], ["word " * 1000, "b"]))

    assert "characters more" in shown
    assert HIDDEN not in shown


LINES = st.lists(st.sampled_from("aaabbcdefgh"), max_size=14)


@given(LINES, LINES)
def test_the_fewest_lines_count_as_changed(old, new):
    longest = [0] * (len(new) + 1)
    for line in old:
        above = longest[:]
        for at, other in enumerate(new):
            longest[at + 1] = above[at] + 1 if line == other else max(above[at + 1], longest[at])

    assert sum(shared.length for shared in line_alignment.shared_lines(old, new)) == longest[-1]


@given(LINES, LINES, st.integers(0, 3))
def test_past_the_limits_the_rows_still_turn_one_text_into_the_other(old, new, most):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(line_alignment, "_MOST_CHANGES", most)
        rows = list(hunks.diff_lines("\n".join(["start", *old]), "\n".join(["start", *new])))

    left, rebuilt = ["start", *old], []
    for row in rows:
        taken, left = ([], left) if row.sign == "+" else (left[: row.repeats], left[row.repeats :])
        rebuilt += {"+": ["".join(text for text, _ in row.pieces)], "-": []}.get(row.sign, taken)
    assert (left, rebuilt) == ([], ["start", *new])


def patch_of(*lines):
    return {"command": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])}


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("Write", {"file_path": "data.bin", "content": "new"}),
        ("Edit", {"file_path": "data.bin", "old_string": "a", "new_string": "b", "replace_all": True}),
        ("apply_patch", patch_of("*** Delete File: data.bin")),
        ("apply_patch", patch_of("*** Add File: data.bin", "+new")),
        ("apply_patch", patch_of("*** Update File: a.txt", "*** Move to: data.bin", "-a", "+b")),
    ],
)
def test_a_preview_that_lacks_changed_lines_says_so(card, tmp_path, tool, args):
    (tmp_path / "data.bin").write_bytes(b"\xff a a")

    assert re.search("Some changed lines (are|may be) hidden", card(preview=previews.preview_of(tool, args, tmp_path)))


@pytest.mark.parametrize(
    "lines",
    [
        ("*** Update File: a.txt", "-kept safe", "+first", "*** Update File: a.txt", "-b", "+second"),
        ("*** Update File: a.txt", "+first", " *** Delete File: x", "-kept safe", "+second"),
        ("*** Update File: a.txt", "*** Move to: b.txt", "+first", "+second"),
    ],
    ids=["a file twice", "a header as a line of the file", "a move onto a file"],
)
def test_a_patchs_preview_loses_no_line(card, tmp_path, lines):
    (tmp_path / "b.txt").write_text("kept safe\n")

    shown = words(card(preview=previews.preview_of("apply_patch", patch_of(*lines), tmp_path)))

    assert all(line in shown for line in ("kept safe", "first", "second"))
