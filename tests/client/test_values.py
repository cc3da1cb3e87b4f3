import dataclasses
import enum
import json
import subprocess
import sys
from datetime import date
from decimal import Decimal
from typing import Literal

import jsonpatch
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from client.tests.console import CLIENT
from foldline_client import NotApproved
from foldline_client.calls import Call
from foldline_client.changes import make_patch
from foldline_client.decimals import decimal_args
from foldline_client.values import is_plain, matches, same, to_json

keys = st.sampled_from(["a", "b", "", "a/b", "~1", "0"])
values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | keys,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=10,
)


def text(value):
    return json.dumps(value, sort_keys=True)


@settings(deadline=None)
@given(values, values)
def test_a_patch_turns_one_state_into_the_other(before, after):
    before, after = {"state": before}, {"state": after}
    assert text(jsonpatch.apply_patch(before, list(make_patch(before, after)))) == text(after)


def test_an_insert_at_the_head_of_a_long_list_is_one_operation():
    items = [{"n": n} for n in range(1000)]
    assert list(make_patch(items, ["new", *items])) == [{"op": "add", "path": "/0", "value": "new"}]


@pytest.mark.parametrize("pinned", [0, 1])
@pytest.mark.parametrize("shift", [1, 3])
@pytest.mark.parametrize("period", [1000, 7], ids=["distinct", "repeating"])
def test_a_sliding_window_sends_the_shift(pinned, shift, period):
    items = [{"content": f"Message {n % period}"} for n in range(200 + shift)]
    before, after = [*["system"] * pinned, *items[:200]], [*["system"] * pinned, *items[shift:]]
    patch = list(make_patch(before, after))
    assert (jsonpatch.apply_patch(before, patch), len(patch) <= 2 * shift) == (after, True)


@given(st.lists(st.integers(0, 5), max_size=20), st.lists(st.integers(0, 5), max_size=20))
def test_a_patch_turns_one_long_list_into_the_other(before, after):
    before, after = ([str(n) * 100 for n in each] for each in (before, after))
    assert jsonpatch.apply_patch(before, list(make_patch(before, after))) == after


def test_true_differs_from_one():
    assert not same({"a": [1]}, {"a": [True]})
    assert same({"a": [1]}, {"a": [1.0]})


def test_a_mask_stands_for_its_own_part_only():
    assert matches("curl -H [masked:ab] prod", "curl -H secret prod")
    assert not matches("curl -H [masked:ab] prod", "curl -H secret staging")


class Hostile:
    def __repr__(self):
        raise RuntimeError


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclasses.dataclass
class Order:
    total: Decimal
    due: date


def test_any_value_can_be_recorded():
    loop = []
    loop.append(loop)
    converted = to_json({1: Hostile(), "loop": loop, "nan": float("nan"), "order": Order(Decimal("1.10"), date.min)})
    assert converted == {
        "1": "<Hostile>",
        "loop": ["<circular or nested too deeply>"],
        "nan": "NaN",
        "order": {"total": "1.10", "due": "0001-01-01"},
    }


@pytest.mark.parametrize("value", [{1: "a"}, [Decimal(1)], float("inf"), "\ud800", Speed.SLOW, {"a"}])
def test_a_value_that_the_log_would_alter_is_not_plain(value):
    assert not is_plain(value)


def test_edited_arguments_keep_their_types_and_untouched_ones_their_identity():
    def ship(order, client, /, *extras, speed=Speed.SLOW, **notes):
        return order, client, extras, speed, notes

    client = object()
    call = Call(ship, (Order(Decimal("9.50"), date(2026, 1, 1)), client, 1), {"door": "back"})
    edited = {**call.args, "order": {"total": 4.25, "due": "2026-02-02"}, "speed": "fast", "extras": [1, 2]}
    expected = (Order(Decimal("4.25"), date(2026, 2, 2)), client, (1, 2), Speed.FAST, {"door": "back"})
    assert call.prepare(edited, "key")() == expected


@pytest.mark.parametrize("approved", [{}, {"total": "1", "more": 1}, {"total": "a lot"}, ["1"]])
def test_an_edit_that_does_not_fit_the_function_is_refused(approved):
    with pytest.raises(NotApproved, match="do not fit"):
        Call(lambda total: total, (Decimal(5),), {}).prepare(approved, "key")


def edited_to(hint, original, approved):
    def refund(amount, other=None):
        return amount

    refund.__annotations__ = {"other": "OnlyWhenTypeChecking"} | ({"amount": hint} if hint else {})
    return Call(refund, (original,), {}).prepare({"amount": approved, "other": None}, "key")()


@pytest.mark.parametrize(
    ("hint", "original", "approved"),
    [
        *[(int, 5, approved) for approved in ("abc", "6", 1.5, True, None, [1])],
        *[("Decimal", Decimal(5), approved) for approved in (None, "NaN")],
        (Decimal | None, None, "abc"),
        (str, "a", 1),
        (Literal["a", "b"], "a", "abc"),
        (list[int], [1], [1, "abc"]),
        (dict[str, bool], {}, {"a": 1}),
        (Order, Order(Decimal(1), date.min), {"total": None, "due": "2026-02-02"}),
        (Order, Order(Decimal(1), date.min), None),
    ],
)
def test_an_edit_that_contradicts_the_annotation_is_refused(hint, original, approved):
    with pytest.raises(NotApproved, match="`amount` is not of the type") as raised:
        edited_to(hint, original, approved)
    assert "abc" not in str(raised.value)


@pytest.mark.parametrize(
    ("hint", "original", "approved", "expected"),
    [
        (None, 5, "abc", "abc"),
        (None, Decimal(5), None, None),
        ("Unknown", 5, "abc", "abc"),
        (int, "5", "6", "6"),
        (float, 1.5, 2, 2),
        (int | None, 5, None, None),
        (Decimal | None, None, "1.10", Decimal("1.10")),
    ],
)
def test_an_edit_that_no_annotation_contradicts_runs(hint, original, approved, expected):
    assert edited_to(hint, original, approved) == expected


def test_decimals_are_found_wherever_they_are_and_text_is_none():
    args = {"a/b": [Decimal(1), "1"], "order": Order(Decimal(2), date.min), "set": {Decimal(3)}}
    args["loop"] = args
    assert decimal_args(args) == ["/a~1b/0", "/order/total", "/set/0"]
    declared = {"a": Decimal | None, "b": Decimal | str, "c": list[Order]}
    assert decimal_args({"a": "1", "b": "1", "c": [{"total": "1"}], "d": "1"}, declared) == ["/a", "/c/0/total"]


def test_the_client_needs_nothing_beyond_the_standard_library():
    code = "import foldline_client, foldline_client.cli.main"
    subprocess.run([sys.executable, "-S", "-E", "-c", code], cwd=CLIENT, check=True)
