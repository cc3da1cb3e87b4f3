"""The right pane of the run page, and the pages behind it."""

import json
import re

import pytest

from runs import forks
from runs.formats.source import Source
from runs.importing.services import import_file
from runs.models import Run
from runs.views.run_query import TABS
from tests.support.logs import call, patch, result, say, write
from tests.support.markup import elements, links, words

pytestmark = pytest.mark.once

PAGE = "/p/default/runs/r/"


@pytest.fixture
def order(runtime):
    runtime.append(
        "r",
        {"type": "run.started", "change": {"snapshot": {"order": {"total": 120, "status": "paid"}}}},
        say("Refund me"),
        call("1", actor="billing"),
        result("1", change={"patch": [{"op": "replace", "path": "/order", "value": {"total": 0, "status": "paid"}}]}),
        write({"order": {"status": "closed"}}, actor="crm"),
        say("Done", "assistant"),
        {"type": "run.completed"},
    )


def test_a_run_opens_on_how_it_ended(runtime, order, show):
    assert "Final state" in show().detail
    assert 'total 0status "closed"' in show().detail
    runtime.append("chat", say("No state here"), {"type": "run.completed"})
    assert "No state here" in show(run="chat").detail


def test_any_point_has_its_own_state_messages_and_open_calls(order, show):
    assert "total 120" in show("?at=3&tab=state").detail
    assert "Refund me" in show("?at=3&tab=messages").detail
    assert "Done" not in show("?at=3&tab=messages").detail
    assert "refund open until 4" in show("?at=3&tab=calls").detail
    assert "Nothing" in show("?at=4&tab=calls").detail
    assert "→ done" in show("?at=4&tab=messages").detail
    assert "→ done" not in show("?at=3&tab=messages").detail


def test_blame_counts_a_write_to_the_parent_and_names_its_actor(order, show):
    history = show().click("total 0")
    assert "Last written by Step 4 refund · billing 120 → 0 Before that Step 1" in history.detail
    assert "Step 5" not in history.detail
    assert "Its last 2 values, between 0 and 120" in history.html
    assert "order.total120 → 0" in history.click("Step 4").detail
    assert history.click("Pin").seqs == [1, 4]


def test_a_history_and_its_pin_follow_an_item_that_moves(runtime, show):
    runtime.append("r", write({"cart": [{"price": 4}, {"price": 9}], "saved": []}))
    runtime.append("r", *(patch(("replace", "/cart/1/price", price), actor="pricer") for price in range(10, 55)))
    runtime.append("r", patch(("remove", "/cart/0")), patch(("move", "/saved/0", "/cart/0"), actor="saver"))

    history = show("?path=/state/saved/0/price")
    assert re.search(
        r"Moved here by Step 48 [^·]*· saver moved from cart\[0\].price Last written by Step 46 ", history.detail
    )
    assert "pricer 53 → 54 was at cart[1].price Before that Step 45" in history.detail
    assert "pricer 9 → 10" in history.click("Earlier writes").detail

    pinned = history.click("Pin")
    runtime.append("r", patch(("add", "/saved/0", {"price": 1})), patch(("replace", "/saved/1/price", 2)))
    assert pinned.click_row(2).seqs == [*range(1, 47), 48, 50]


def test_a_history_never_names_who_imported_or_forked_the_log(project, runtime, show):
    log = Source(json.dumps(write({"n": 1})).encode(), "log.jsonl")
    import_file(project, log, by="user:importer", format="native", run="r")
    runtime.append("r", write({"n": 2}))
    forks.fork(Run.objects.get(slug="r"), at=2, slug="f", change=None, by="user:forker")

    for run in "rf":
        writers = re.findall(r"· ([a-z:, ]*) [+1]", show("?path=/state/n", run=run).detail)
        assert writers == ["key:runtime", "writer unknown, imported"]


def test_a_long_history_and_a_long_conversation_are_paged(runtime, show):
    runtime.append("r", *(say(f"<{n}>", change={"merge": {"n": n}}) for n in range(1, 51)))
    assert "Step 10 User · key:runtime 9 → 10" in show("?path=/state/n").click("Earlier writes").detail
    latest = show("?tab=messages")
    both = latest.detail + latest.click("Earlier messages").detail
    assert [both.count(f"<{n}>") for n in range(1, 51)] == [1] * 50


def test_any_two_points_give_their_diff_in_either_direction(order, show):
    assert 'order.status"paid" → "closed"order.total120 → 0' in show("?from=1&at=7").detail
    assert 'status"running" → "completed"' in show("?from=1&at=7").detail
    assert "order.total0 → 120" in show("?from=7&at=1").detail


def test_the_tree_loads_as_it_opens(runtime, viewer, show):
    runtime.append("r", write({"a/b": [f"item{n}." for n in range(1000)]}))
    assert "item500." not in show().html
    more = viewer.pages.get(f"{PAGE}branch/", {"branch": "/state/a~1b", "start": 500, "end": 995}).text
    assert links(more, "item500.") == ["?at=1&tab=state&path=/state/a~1b/500"]
    assert "445 more" in more
    assert links(show("?path=/state/a~1b/500").detail_html, "item500.")


def test_the_view_downloads_as_the_api_gives_it(runtime, order, show):
    saved = show("?at=4&tab=state").click("Download the view").response
    assert saved.headers["Content-Disposition"] == 'attachment; filename="r-4.json"'
    assert saved.json() | {"seq": 4} == runtime.read("runs/r/state", at=4)


def test_a_finding_links_to_its_steps(runtime, show):
    mail = {"tool": "mail", "idempotency_key": "k"}
    runtime.append("r", call("1", **mail), result("1"), call("2", **mail), result("2"))
    findings = show().click("1 finding")
    assert "Duplicate effect" in findings.detail
    assert "finding" in findings.rows[3]
    assert findings.click("Step 1").chosen == [1]


def test_a_change_that_failed_says_why(runtime, show):
    runtime.append("r", {"type": "state.changed", "change": {"patch": [{"op": "remove", "path": "/x"}]}})
    assert "/x does not exist. The state stayed as it was." in show("?at=1").detail


def test_awkward_values_survive_to_every_tab(runtime, show):
    awkward = '{"a\\u0000b": "c\\u0000d", "big": 123456789012345678901234567890, "nan": NaN, "half": "\\ud800"}'
    tag = json.dumps("<img src=x>")
    named = f'"actor": {tag}, "step": {tag}, "name": {tag}, "tool": {tag}, "role": {tag}, "tags": [{tag}]'
    runtime.send(
        "runs/r/events",
        f'{{"type": "run.started", {named}, "change": {{"snapshot": {{"id": 9007199254740992, {tag}: {tag}}}}}}}\n'
        f'{{"type": "message", {named}, "content": {awkward}}}\n{{"type": {tag}, {named}}}\n'
        f'{{"type": "tool.called", {named}, "args": {awkward}, "time": "2026-01-01T00:30:00+09:00",'
        f' "change": {{"merge": {{"id": 9007199254740993, "more": {awkward}}}}}}}',
    )
    pages = {(at, tab): show(f"?at={at}&tab={tab}") for at in range(5) for tab in TABS}
    assert not any("<img" in page.html or "\0" in page.html for page in pages.values())
    for tab in ("step", "state", "messages", "event"):
        assert all(text in pages[4, tab].detail for text in ("aNULb", '"cNULd"', "1234567890" * 3, '"NaN"', "\ufffd"))
    assert "9007199254740992 → 9007199254740993" in pages[4, "step"].detail
    assert 'datetime="2025-12-31T15:30:00.000Z"' in pages[4, "step"].detail_html
    assert '+ "cNULd"' in pages[4, "state"].click("aNULb").detail


@pytest.mark.parametrize("query", ["?at=1", "?at=1&tab=event", "?tab=messages", "?path=/state/doc", "?from=0&at=1"])
def test_five_megabytes_are_cut_and_open_in_full(runtime, show, query):
    text = "start " + "x" * 2_500_000 + " middle " + "x" * 2_500_000 + " end"
    runtime.append("r", say(text, change={"merge": {"doc": text}}))
    page = show(query)
    assert len(page.html) < 100_000
    whole = words(page.click("open in full").html)
    assert " middle " in whole
    assert whole.count("x") >= 5_000_000


def test_a_long_diff_opens_in_full_as_a_diff(runtime, show):
    texts = ("".join(f"line {n} {word}{', and so on' * 10}\n" for n in range(500)) for word in ("old", "new"))
    runtime.append("r", *(write({"doc": text}) for text in texts))
    step = show("?at=2")
    assert "line 250 new" not in step.detail
    assert "+line 250 new" in words(step.click("open in full").html)


@pytest.mark.parametrize(
    ("sent", "shown"), [('{"n": 1}', "sent as a stringCopy n: 1"), ('{"n": 1, "n": 2}', '1, "n": 2')]
)
def test_json_in_a_string_is_unpacked_where_that_loses_nothing(runtime, show, sent, shown):
    runtime.append("r", result("1", sent))
    assert shown in show("?at=1").detail


def test_a_crowded_step_stays_under_the_limit_of_elements(runtime, show):
    heavy = {f"k{n}": {f"j{m}": "a\0\n" * 40 for m in range(4)} for n in range(150)}
    everything = dict.fromkeys(("content", "error", "reason", "summary", "message", "more"), heavy)
    noisy = "\u200b.\0." * 30
    runtime.append(
        "r",
        *(
            event
            for n in range(120)
            for event in (call(n, noisy, actor=noisy), result(n, change={"merge": {noisy: n}}))
        ),
        *[say([{"part": list(range(9))}] * 6)] * 30,
        call("c", args=heavy, change={"merge": {"a": heavy}}, **everything),
        result("c", heavy, change={"merge": heavy}, **everything),
    )
    for query in [*(f"?tab={tab}" for tab in TABS), "?path=/state/a", "?from=0", "?changed=1&at=100&tab=calls"]:
        assert elements(show(query).html) < 3000, query


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("?at=8", "at must be between 0 and 7"),
        ("?at=-1", "at must be between 0 and 7"),
        ("?at=x", "at must be a whole number"),
        ("?at=²", "at must be a whole number"),
        ("?from=99", "from must be between 0 and 7"),
        ("?near=" + "9" * 30, "near must be a whole number"),
        ("?tab=nope", "tab must be one of: step"),
        ("?kind=nope", "kind must be one of: tool"),
        ("?path=order", "is not a JSON Pointer"),
        ("?path=/state/~2", "is not a JSON Pointer"),
        ("?pin=/order", "pin must point into the state"),
        ("?q=%00*", "at least one letter or digit"),
        ("?q=" + "a" * 201, "200 characters at most"),
        ("value/?record=8", "record must be between"),
        ("value/?record=0", "Records are numbered from 1"),
        ("value/?form=xml", "form must be one of"),
    ],
)
def test_a_bad_url_says_what_is_wrong(order, show, query, message):
    assert message in words(show(query, status=422).html)


@pytest.mark.parametrize("query", ["value/?path=/state/nope", "branch/?branch=/state/order/total"])
def test_a_value_that_is_not_there_is_not_found(order, show, query):
    assert "step 7 has no" in words(show(query, status=404).html)


@pytest.mark.parametrize("route", ["", "value/", "branch/?branch=/state"])
def test_only_members_see_a_run(order, outsider, client, route):
    assert outsider.pages.get(PAGE + route).status_code == 404
    assert outsider.pages.get(f"/p/other/runs/r/{route}").status_code == 404
    assert client.get(PAGE + route).url.startswith("/accounts/login/")


def test_a_fork_takes_its_change_with_every_digit(runtime, approver, order, show):
    before = runtime.records("r")
    form = {"at": "3", "run": "retry", "change": '{"merge": {"id": 9007199254740993}}'}
    assert approver.pages.post(f"{PAGE}fork/", form).url == "/p/default/runs/retry/?at=4"
    state = runtime.read("runs/retry/state")["state"]
    assert state == {"order": {"total": 120, "status": "paid"}, "id": 9007199254740993}
    assert "Forked from r" in words(show(run="retry").html)
    assert runtime.records("r") == before


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"change": "{"}, "Not valid JSON"),
        ({"change": "null"}, "change"),
        ({"change": '{"patch": [{"op": "remove", "path": "/x"}]}'}, "does not apply at step 7"),
        ({"at": "8"}, "between 0 and 7"),
        ({"run": "r"}, "There is a run r already"),
        ({"run": "a b"}, "is not a run id"),
    ],
)
def test_a_bad_fork_says_why_and_makes_nothing(runtime, approver, order, form, message):
    assert message in words(approver.pages.post(f"{PAGE}fork/", form, headers={"HX-Request": "true"}).text)
    assert [run["run"] for run in runtime.read("runs")["runs"]] == ["r"]


def test_a_viewer_cannot_fork_and_no_get_does(viewer, approver, order, show):
    assert 'data-open="fork"' not in show().html
    assert viewer.pages.post(f"{PAGE}fork/").status_code == 403
    assert approver.pages.get(f"{PAGE}fork/").status_code == 405
