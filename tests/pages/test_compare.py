import re
from functools import cache
from urllib.parse import urljoin

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.core.run_alignment import RecordKey, align
from runs.selectors import comparison
from tests.support.logs import call, result, say, write
from tests.support.markup import elements, links, words

COMPARE = "/p/default/compare/"


def steps(text):
    """A letter is a step's shape, and its case is its content."""
    return [RecordKey(letter.lower(), letter) for letter in text]


@pytest.mark.once
@given(st.text("abAB", max_size=14), st.text("abAB", max_size=14))
def test_an_alignment_keeps_every_step_and_pairs_as_many_as_can_be(a, b):
    @cache
    def longest(i, j):
        if i == len(a) or j == len(b):
            return 0
        return 1 + longest(i + 1, j + 1) if a[i] == b[j] else max(longest(i + 1, j), longest(i, j + 1))

    pairs = align(steps(a), steps(b))

    assert [pair.a for pair in pairs if pair.a is not None] == list(range(len(a)))
    assert [pair.b for pair in pairs if pair.b is not None] == list(range(len(b)))
    assert all(a[pair.a] == b[pair.b] for pair in pairs if pair.is_same)
    assert sum(pair.is_same for pair in pairs) == longest(0, 0)


@pytest.mark.once
def test_one_changed_step_in_a_loop_is_one_difference():
    pairs = align(steps("xy" * 600), steps("xy" * 300 + "xY" + "xy" * 299))
    assert [pair for pair in pairs if not pair.is_same] == [(601, 601, False)]


class Comparison:
    def __init__(self, client, query):
        self.client = client
        response = client.get(urljoin(COMPARE, query))
        assert response.status_code == 200, response.content[:2000]
        self.html = response.content.decode()
        self.text = " ".join(words(self.html).split())
        self.detail = " ".join(words(self.html.partition('<section id="detail"')[2].partition("</section>")[0]).split())
        found = re.findall(r'class="pair( differs)?" href="[^"]*at=([\d.]+)"', self.html)
        self.pairs = [point for _, point in found]
        self.differing = [point for differs, point in found if differs]

    def click(self, label):
        return Comparison(self.client, links(self.html, label)[0])


@pytest.fixture
def compared(viewer):
    return lambda query="?a=a&b=b": Comparison(viewer.pages, query)


def test_a_fork_parts_from_its_origin_where_it_was_made(runtime, compared):
    runtime.append("a", *(write({"n": n}) for n in range(20)))
    runtime.ask("a", "q", tool="refund")
    runtime.append("a", write({"total": 120}))
    runtime.send("runs/a/fork", {"at": 21, "run": "b", "change": {"merge": {"total": 95}}})

    page = compared()

    assert "They part at step 22" in page.text
    assert page.pairs == ["1.1", "2.2", "20.20", "21.21", "22.22"]
    assert re.search(r"total.*120.*95", page.detail)
    assert "The states are equal" in compared("?a=a&b=b&at=21.21").detail
    assert page.click("17 equal steps").pairs[:17] == [f"{seq}.{seq}" for seq in range(3, 20)]


def test_ids_times_and_names_are_no_difference_but_the_end_of_a_long_text_is(runtime, compared):
    for run, took in (("a", 5), ("b", 9), ("c", 5)):
        started = {"type": "run.started", "name": run}
        runtime.append(run, started, call(run), result(run, duration_ms=took), say("x" * 500 + "!?"[run == "c"]))

    assert "Every step is the same" in compared().text
    assert compared("?a=a&b=c").differing == ["4.4"]
    assert "How the two steps differ" in compared("?a=a&b=c&at=4.4").detail


def test_an_extra_step_does_not_shift_the_rest(runtime, compared):
    runtime.append("a", say("one"), say("two"), say("three"))
    runtime.append("b", say("one"), call("c"), result("c"), say("two"), say("three"))

    page = compared()

    assert (page.pairs, page.differing) == (["1.1", "1.2", "1.3", "2.4", "3.5"], ["1.2", "1.3"])
    assert "Steps35+2" in page.text


def test_a_changed_call_stands_beside_the_one_that_it_replaces(runtime, compared):
    asked = {"type": "model.requested", "model": "m"}
    runtime.append("a", call("c", args={"to": "USD"}), *(say(str(number)) for number in range(5)), asked)
    runtime.append("b", asked, call("c", args={"to": "EUR"}))

    assert compared().pairs[:2] == ["0.1", "1.2"]


def test_long_runs_open_at_their_divergence_and_page_to_their_ends(runtime, compared, monkeypatch):
    monkeypatch.setattr(comparison, "WINDOW", 40)
    monkeypatch.setattr(comparison, "LOOK_BACK", 20)
    said = [say(f"line {number}") for number in range(300)]
    runtime.append("a", *said)
    runtime.append("b", *said[:200], say("extra"), say("more"), *said[200:])

    page = compared()
    assert "They part at step 201" in page.text
    differing = page.differing
    while links(page.html, "Later steps"):
        page = page.click("Later steps")
        differing += page.differing

    assert (differing, page.pairs[-1]) == (["200.201", "200.202"], "300.302")


def test_the_first_divergence_is_found_deep_in_one_value_of_long_runs(runtime, compared):
    for run, ending in (("a", "!"), ("b", "?"), ("c", "!")):
        events = []
        for number in range(700):
            found = "x" * 300 + ending * (number == 400)
            events += [call(f"{run}{number}"), result(f"{run}{number}", found, duration_ms=ord(run))]
        runtime.append(run, {"type": "run.started", "name": run}, *events)

    page = compared()

    assert ("They part at step 803" in page.text, page.differing) == (True, ["803.803"])
    assert "Every step is the same" in compared("?a=a&b=c").text


def test_the_first_divergence_is_on_the_page_however_large_the_steps_before_it(runtime, compared, monkeypatch):
    monkeypatch.setattr(comparison, "_MOST_BYTES", 5000)
    for run in "ab":
        runtime.append(run, *(say("x" * 1000 + str(number)) for number in range(20)), say(run), say("end"))
    assert "They part at step 21" in compared().text


@pytest.mark.parametrize("query", ["?a=a&b=b", "?a=b&b=a"])
def test_a_run_parts_from_a_much_longer_one_where_it_ends(runtime, compared, monkeypatch, query):
    monkeypatch.setattr(comparison, "WINDOW", 10)
    said = [say(f"line {number}") for number in range(30)]
    runtime.append("a", *said[:10])
    runtime.append("b", *said)
    assert "They part at step 11" in compared(query).text


def test_ids_that_a_provider_or_framework_made_up_are_no_difference_but_an_orders_is(runtime, compared):
    for run, order in (("a", 1), ("b", 1), ("c", 2)):
        calls = [{"id": run, "name": "refund", "args": {"id": order}}]
        reply = {"type": "model.responded", "response_id": run, "message_id": run, "tool_calls": calls}
        kept = write({"messages": [{"type": "tool", "id": run, "tool_call_id": run, "content": "done"}]})
        runtime.append(run, reply, kept, write({"order": {"id": order, "content": "tea"}}))

    assert "Every step is the same" in compared().text
    assert compared("?a=a&b=c").differing == ["1.1", "3.3"]


def test_a_page_stays_small_when_every_step_differs(runtime, compared):
    for run in "ab":
        runtime.append(run, *(write({f"k{number}": run}) for number in range(400)))
    page = compared()

    assert len(page.differing) == comparison.ROWS
    assert elements(page.html) < 3000
    assert len(page.client.get(urljoin(COMPARE, links(page.html, "open in full")[0])).json()["changes"]) == 400


def test_the_picker_leads_with_the_origin_and_the_forks(runtime, compared):
    runtime.append("root", say("hi"))
    for origin, run in (("root", "a"), ("a", "twig"), ("root", "sibling")):
        runtime.send(f"runs/{origin}/fork", {"at": 1, "run": run})
    runtime.append("stranger", say("hi"))

    assert re.findall(r'a=a&amp;b=(\w+)"', compared("?a=a").html) == ["root", "twig", "sibling", "stranger"]
    assert re.findall(r'a=a&amp;b=(\w+)"', compared("?a=a&q=strang").html) == ["stranger"]
    assert "Choose the first run" in compared("").text


def test_a_bad_url_is_explained(runtime, viewer, outsider):
    runtime.append("a", say("hi"))
    outsider.append("theirs", say("hi"))
    for query, status, cause in [
        ("b=theirs", 404, "has no run"),
        ("b=%00", 404, "has no run"),
        ("b=a&at=1", 422, "a step of each run"),
        ("b=a&from=1.9", 422, "between 0 and 1"),
    ]:
        response = viewer.pages.get(f"{COMPARE}?a=a&{query}")
        assert (response.status_code, cause in response.content.decode()) == (status, True), query
