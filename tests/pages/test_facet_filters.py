import html
import re
from urllib.parse import parse_qs

import pytest

from runs.core import facets
from tests.support.logs import result


@pytest.fixture
def runs(runtime):
    def start(run, *events, **data):
        runtime.append(run, {"type": "run.started", **data}, *events)

    reply = {"type": "model.responded", "model": "small", "usage": {"input_tokens": 1}}
    start("both", reply, tags=["a", "b"], metadata={"prompt": {"version": 2}, "a=b&c": "x\0y"})
    start("one", result("c", tool="alone"), tags=["a"], metadata={"prompt": {"version": "1"}, "teams": ["x", "y"]})
    start("bare", metadata="not an object")
    runtime.ask("bare", "r", tool="drop")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("tag=a", "one both"),
        ("tag=a&tag=b", "both"),
        ("tag=&tag=b", "both"),
        ("without=tag", "bare"),
        ("without=model&without=tag", "bare"),
        ("model=small", "both"),
        ("tool=alone", "one"),
        ("metadata.prompt.version=2", "both"),
        ("metadata.Prompt.version=2", ""),
        ("metadata.teams=x&metadata.teams=y", "one"),
        ("metadata.a%3Db%26c=x%00y", "both"),
        ("metadata.%00=x", ""),
        ("without=metadata.teams&tag=a", "both"),
        ("asked=any", "bare"),
    ],
)
def test_the_list_and_the_api_find_the_same_runs(runs, viewer, query, expected):
    page = viewer.pages.get(f"/p/default/runs/?{query}")

    assert [each.run.slug for each in page.context["summaries"]] == expected.split()
    assert [each["run"] for each in viewer.read("runs", **parse_qs(query))["runs"]] == expected.split()


@pytest.mark.parametrize("query", ["without=colour", "without=metadata.", "metadata.=1", "asked=yes"])
def test_a_bad_filter_is_named(viewer, query):
    reply = viewer.get("runs", **parse_qs(query))
    assert (reply.status_code, reply.json()["code"]) == (422, "bad_parameter")


def test_a_chip_drops_only_its_own_filter(runs, viewer):
    page = viewer.pages.get("/p/default/runs/?tag=a&tag=b&metadata.k=v").text

    chips = map(html.unescape, re.findall(r'class="chip" href="([^"]*)"', page))
    assert list(chips) == ["?tag=a&metadata.k=v", "?tag=a&tag=b"]


def test_a_large_object_does_not_crowd_out_plain_values():
    found = facets.of_metadata({"big": dict.fromkeys(map(str, range(999)), 1), "none": None, "ok": True})
    assert (len(found), found[:2]) == (200, [("metadata.ok", "true"), ("metadata.big.0", "1")])
