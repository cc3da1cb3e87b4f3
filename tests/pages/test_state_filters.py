"""Questions about state in the run list, and the links to them from the state tree."""

import re
from urllib.parse import quote

import pytest

from config.view import pages as view_pages
from runs.core import run_filters
from runs.models import ProjectSettings
from runs.selectors import run_list, state_search
from tests.runs.test_derived import read
from tests.support.logs import say, write
from tests.support.markup import links, words

LIST = "/p/default/runs/"


def listed(html):
    return sorted(re.findall(r'type="checkbox"[^>]*value="([^"]*)"', html))


def text(html):
    return " ".join(words(html).split())


def test_the_form_takes_text_without_quotes_and_says_how_it_read_it(runtime, viewer):
    runtime.append("text", write({"v": "<b>paid"}))
    runtime.append("number", write({"v": 17}))
    runtime.append("mention", say("<b>paid 17"))

    as_text = viewer.pages.get(LIST, {"state_path": "/v", "state_value": "<b>paid"}).text
    as_number = viewer.pages.get(LIST, {"state_path": "/v", "state_value": "17"}).text

    assert (listed(as_text), listed(as_number)) == (["text"], ["number"])
    assert 'final state has the text "<b>paid" at /v.' in text(as_text)
    assert "<b>paid" not in as_text
    assert "final state has the number 17 at /v." in text(as_number)
    assert links(as_text, "State has /v") == ["?"]


def test_a_bad_question_stays_in_the_form_with_the_other_filters(viewer):
    response = viewer.pages.get(LIST, {"state_path": "/v", "state_value": '{"a"', "tag": "v2"})

    assert response.status_code == 422
    assert "state_value must be JSON" in response.text
    assert 'name="state_value" value="{&quot;a&quot;"' in response.text
    assert '<input type="hidden" name="tag" value="v2">' in response.text


def test_the_list_says_how_far_it_has_looked_and_goes_on(runtime, viewer, project, monkeypatch):
    monkeypatch.setattr(state_search, "SECONDS", 0)
    for slug, value in (("old", 1), ("middle", 2), ("new", 2)):
        runtime.append(slug, write({"v": value}))
    query = {"state_path": "/v", "state_value": "1"}

    first = viewer.pages.get(LIST, query).text

    assert "Looked at the state of 1 run. Older runs have not been looked through yet." in text(first)
    assert "Nothing matches" not in first
    assert view_pages.newest_first(project, run_filters.parse(query, 0), run_list.NEWEST, 50).looked.untried == 1
    assert listed(viewer.pages.get(LIST + links(first, "Look further back")[0]).text) == ["old"]


def test_any_value_of_the_tree_leads_to_the_runs_with_it(runtime, show):
    state = {"order": {"status": "paid"}, "a/b ~&#\n": [None], "long": "é" * 50_000, "derived": {"own": True}}
    runtime.append("r", write(state), *read("a", "paid"))
    runtime.append("same", write(state), *read("a", "paid"))
    runtime.append("differs", write(state), *read("a", "lost"), {"type": "x", "change": {"snapshot": {}}})
    paths = ["/order/status", "/order", "/a~1b ~0&#\n/0", "/long", "/derived/own"]

    for path in [*(f"/state{path}" for path in paths), "/derived/get_order/id=17/status"]:
        page = show(f"?tab=state&path={quote(path)}")
        others = page.click("Other runs with this")

        assert (listed(others.html), len(others.url) < 200) == (["r", "same"], True), path
        assert listed(page.click("Runs that wrote it").html) == ["differs", "r", "same"]
        assert "looks at final states" not in page.detail


def test_an_earlier_step_says_that_final_states_count(runtime, show):
    runtime.append("r", write({"v": 1}), write({"v": 2}))
    runtime.append("other", write({"v": 1}))

    page = show("?tab=state&at=1&path=/state/v")

    assert "looks at final states, and this is the state after step 1" in page.detail
    assert listed(page.click("Other runs with this").html) == ["other"]


def test_a_masked_value_leads_only_to_its_path(runtime, project, show):
    ProjectSettings.objects.create(project=project, mask_patterns=["hunter2"])
    runtime.append("r", write({"password": "hunter2"}))

    page = show("?tab=state&path=/state/password")

    assert "Masked values cannot be found." in page.detail
    assert links(page.detail_html, "Other runs with this") == [f"{LIST}?state_path=%2Fpassword"]


@pytest.mark.parametrize("name", ["failures", "overview"])
def test_a_page_of_figures_says_how_far_it_has_looked(runtime, viewer, monkeypatch, name):
    monkeypatch.setattr(state_search, "SECONDS", 0)
    for slug in ("old", "new"):
        runtime.append(slug, write({"v": 1}), {"type": "run.failed", "error": "boom"})

    page = viewer.pages.get(f"/p/default/{name}/", {"state_path": "/v"}).text

    assert "looked at the state of the newest 1 of 2 runs" in text(page)
