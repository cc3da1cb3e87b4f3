import csv
import io
from urllib.parse import parse_qs

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.stats import downloads
from approvals.templatetags.overview import percent
from runs.models import ToolTimes
from tests.support.api import refusal
from tests.support.logs import call, result, write
from tests.support.markup import links
from tests.support.overview import listed, panels, rows, text

DONE, FAILED = {"type": "run.completed"}, {"type": "run.failed"}


def start(*tags, **fields):
    return {"type": "run.started", "tags": list(tags), **fields}


def reply(model, cost, **fields):
    return {"type": "model.responded", "model": model, "usage": {"input_tokens": 10, "cost": cost}, **fields}


def groups(person, group, *names, **filters):
    """Each group's key and some figures. Its filter must list exactly its runs."""
    found = person.read("stats", group=group, **filters)["groups"]
    for each in found:
        assert len(person.read("runs", **parse_qs(each["filter"]))["runs"]) == each["runs"], each
    return [tuple(each[name] for name in ("key", "runs", *names)) for each in found]


def test_a_run_counts_in_each_of_its_groups_and_once_in_the_total(runtime, viewer):
    runtime.append("both", start("a", "b"), reply("x", 1), reply("y", 2), FAILED)
    runtime.append("one", start("a"), reply("x", 4))
    runtime.append("bare", DONE)

    assert groups(viewer, "tag", "estimated_cost", "failure_rate") == [
        ("a", 2, 7, 1),
        ("b", 1, 3, 1),
        (None, 1, None, 0),
    ]
    assert groups(viewer, "tag", tag="b") == [("a", 1), ("b", 1)]
    assert groups(viewer, "model", "estimated_cost", "input_tokens") == [
        ("x", 2, 5, 20),
        ("y", 1, 2, 10),
        (None, 1, None, 0),
    ]
    assert groups(viewer, "metadata.absent") == [(None, 3)]
    assert viewer.read("stats", group="tag")["total"]["estimated_cost"] == 7
    assert "A run with several tags counts in each" in text(panels(viewer)["breakdown"])


def test_a_model_has_the_runs_in_which_it_only_failed_and_unnamed_calls_are_not_lost(runtime, viewer):
    asked = {"type": "model.requested", "model": "alias", "correlation_id": "m"}
    runtime.append("down", {"type": "model.responded", "model": "x", "error": "overloaded"}, FAILED)
    runtime.append("mixed", asked, reply("x", 1, correlation_id="m"), reply(None, 2), DONE)

    assert groups(viewer, "model", "failed", "estimated_cost") == [("x", 2, 1, 1), (None, 1, 0, 2)]


def test_a_forks_copied_calls_and_requests_count_once(runtime, approver):
    runtime.append("r", start("a"), reply("x", 1))
    runtime.ask("r", "first", tool="drop")
    approver.send("runs/r/fork", {"at": 3, "run": "fork"})
    runtime.append("fork", reply("x", 2))

    assert groups(approver, "tag", "estimated_cost", "approvals", "runs_with_approvals") == [("a", 2, 3, 1, 1)]
    assert groups(approver, "tag", asked="any") == [("a", 1)]


def test_days_are_utc_in_any_year(runtime, viewer):
    moments = [
        "0001-01-01T00:00:00Z",
        "1969-12-31T23:00:00Z",
        "2026-03-02T01:00:00+02:00",
        "9999-12-31T23:59:59.999999Z",
    ]
    for number, moment in enumerate(moments):
        runtime.append(f"r{number}", {**DONE, "time": moment})

    assert groups(viewer, "day") == [(day, 1) for day in ("0001-01-01", "1969-12-31", "2026-03-01", "9999-12-31")]
    assert len(rows(panels(viewer, group="day", window="all")["breakdown"])) == 4


def test_keys_stay_text(runtime, viewer):
    keys = ["=1+1", '<b>"a",&b</b>', "-2", "nul\0"]
    runtime.append("r", start(*keys, metadata={"<i>%s{x}": "<b>"}), {"type": "model.responded", "model": "<b>"})

    sheet = csv.reader(io.StringIO(viewer.get("stats.csv", group="tag").content.decode("utf-8-sig")))
    assert [row[0] for row in sheet] == ["key", "'-2", '<b>"a",&b</b>', "'=1+1", "nul␀"]
    assert len(groups(viewer, "tag")) == 4
    assert groups(viewer, "metadata.<i>%s{x}") == [("<b>", 1)]
    assert viewer.get("stats.csv", group='metadata."\r\né').status_code == 200
    for page in (
        panels(viewer),
        panels(viewer, group="metadata.<i>%s{x}"),
        panels(viewer, "compare/", a='tag=<b>"a",'),
    ):
        assert '<b>"a"' not in page["page"]
        assert "<i>%s" not in page["page"]


def test_thousands_of_keys_come_in_pages_and_the_csv_has_them_all(runtime, viewer):
    for run in range(21):
        runtime.append(f"r{run}", start(*(f"t{run}-{number}" for number in range(100))))

    panel = panels(viewer, page=2)["breakdown"]
    assert (len(rows(panel)), "13 to 24 of 2,100" in text(panel)) == (12, True)
    last = viewer.read("stats", group="tag", cursor=viewer.read("stats", group="tag", cursor=1000)["next"])
    assert (len(last["groups"]), last["next"]) == (100, None)
    assert viewer.get("stats.csv", group="tag").content.count(b"\r\n") == 2101


def test_absurd_amounts_do_not_overflow(runtime, viewer):
    for run in "abc":
        runtime.append(
            run, start("t"), *[{"type": "model.responded", "usage": {"input_tokens": 1e11, "cost": 1e11}}] * 2
        )

    assert groups(viewer, "tag", "input_tokens") == [("t", 3, 6e11)]
    assert "totals" in panels(viewer)


@pytest.mark.parametrize(
    ("route", "query", "said"),
    [
        ("stats", "", "group must be one of: agent, day, model, tag, tool, or metadata.KEY"),
        ("stats", "group=colour", "not 'colour'"),
        ("stats", "group=total", "not 'total'"),
        ("stats.csv", "group=metadata.", "metadata.KEY"),
        ("stats", "group=tag&status=odd", "status must be"),
        ("stats", "group=tag&cursor=x", "cursor must be"),
        ("stats/compare", "", "Give the filters of each set"),
        ("stats/compare", "a=v1&b=tag=v2", "a must hold filters of the run list"),
        ("stats/compare", "a=tag=v1&b=tga=v2", "b must hold filters of the run list"),
        ("stats/compare", "a=tag=", "a must hold filters of the run list"),
        ("stats/compare", "a=since=soon", "In a: since must be"),
    ],
)
def test_a_bad_question_gets_a_clear_error(viewer, route, query, said):
    response = viewer.get(route, **parse_qs(query))
    assert refusal(response) == (422, "bad_parameter")
    assert said in response.json()["detail"]


def test_the_pages_refuse_the_same_and_keep_what_was_typed(viewer):
    assert viewer.pages.get("/p/default/overview/?group=colour").status_code == 422
    page = viewer.pages.get("/p/default/overview/compare/?a=v1&b=tag=v2")
    assert (page.status_code, "A must hold filters" in page.text, 'value="tag=v2"' in page.text) == (422, True, True)


def test_figures_that_are_not_whole_say_so(runtime, viewer, monkeypatch):
    monkeypatch.setattr(downloads, "PRICING_SECONDS", 0)
    monkeypatch.setattr("runs.views.folding_time._AT_ONCE", 0)
    runtime.append("r", reply("x", 1))

    assert viewer.read("stats", group="tag")["not_priced_yet"] == 1
    assert refusal(viewer.get("stats.csv", group="tag")) == (503, "catching_up")
    found = panels(viewer)
    assert ("1 run is still to be priced" in found["page"], "Cost pricing…" in text(found["totals"])) == (True, True)
    assert "to be priced" not in viewer.pages.get("/p/default/overview/", headers={"X-Fill-In": "1"}).text


def test_the_lists_filters_hold_on_the_overview(runtime, viewer):
    for run, status in (("ada", "refunded"), ("adam", "open"), ("bob", "refunded")):
        runtime.append(run, start("t", time="2020-01-01T00:00:00Z"), write({"status": status}))
    runtime.append("new", DONE)

    for query, count in (
        ("", 4),
        ("q=ada", 2),
        ("state_path=/status&state_value=refunded", 2),
        ("wrote=/status&q=bo", 1),
    ):
        [url] = links(viewer.pages.get(f"/p/default/runs/?{query}").text, "Add up")
        page = viewer.pages.get(url)
        assert page.context["total"].figures.runs == count == listed(viewer, links(page.text, str(count))[-1])
    assert groups(viewer, "tag", state_path="/status", state_value='"open"') == [("t", 1)]


def test_sets_may_overlap_be_empty_or_be_pasted(runtime, viewer):
    for number in range(12):
        runtime.append(f"r{number}", start(*["new"] * (number < 6)), FAILED if number < 6 else DONE)

    found = viewer.read("stats/compare", b="https://foldline.example/p/default/runs/?tag=new&cursor=9")
    rate = found["measures"][0]
    assert (found["shared"], rate["a"], rate["b"]) == (6, {"runs": 6, "of": 12}, {"runs": 6, "of": 6})
    assert "With no run in both, it is 0 of 6 against 6 of 6." in rate["words"]
    assert rate["p"] == pytest.approx(2 / 924)
    assert {each["verdict"] for each in viewer.read("stats/compare", a="tag=typo")["measures"]} == {"none"}
    assert "No run passes the filters of A" in panels(viewer, "compare/", a="tag=typo")["measures"]


def test_the_times_of_calls_follow_a_run_that_grows(runtime, viewer):
    runtime.append("r", call("a", "t"), result("a", duration_ms=123.4), call("b", "t"))
    assert text(panels(viewer)["slowest"]).endswith("t 1 run 123 ms · 123 ms")
    runtime.append("r", result("b", duration_ms=9000))
    assert text(panels(viewer)["slowest"]).endswith("t 1 run 123 ms · 9.0 s")
    assert ToolTimes.objects.get().last_seq == 4


def test_no_page_reads_entries_again_or_makes_more_queries_for_more_runs(runtime, viewer):
    def queries(first, last):
        for number in range(first, last):
            runtime.append(f"r{number}", start(f"t{number}", "all"), reply("x", 1), call("c", f"tool{number}"), FAILED)
        viewer.read("stats", group="tag"), panels(viewer)
        with CaptureQueriesContext(connection) as made:
            panels(viewer), panels(viewer, "compare/", a="tag=t0", b="tag=all"), viewer.read("stats", group="tag")
        assert not [each for each in made if "FROM runs_entry" in each["sql"].replace('"', "")]
        return len(made)

    assert queries(0, 3) == queries(3, 20)


def test_a_rate_is_never_rounded_to_none_or_all():
    rates = (0, 0.0001, 0.004, 0.26, 0.996, 0.9999, 1, None)
    assert [*map(percent, rates)] == ["0%", "<0.1%", "0.4%", "26%", "99.6%", ">99.9%", "100%", "–"]


def test_a_trace_has_tags_and_metadata_too(runtime, viewer):
    def attributes(values):
        return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]

    timed = {"traceId": "ab" * 16, "name": "work", "startTimeUnixNano": 10**18, "endTimeUnixNano": 10**18 + 10**9}
    stated = {"metadata": '{"prompt": 2}', "tag.tags": '["beta"]', "langfuse.trace.metadata.team": "desk"}
    root = timed | {"spanId": "01" * 8, "attributes": attributes(stated)}
    child = timed | {
        "spanId": "02" * 8,
        "parentSpanId": "01" * 8,
        "attributes": attributes({"metadata": '{"step": 1}'}),
    }
    resource = {"attributes": attributes({"service.version": "1.4", "process.pid": "7"})}
    runtime.send("/v1/traces", {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [child, root]}]}]})

    assert groups(viewer, "tag") == [("beta", 1)]
    assert groups(viewer, "metadata.service.version") == [("1.4", 1)]
    keys = viewer.pages.get("/p/default/overview/").context["metadata_keys"]
    assert sorted(keys.values()) == ["prompt", "service.version", "team"]


def test_an_agent_has_only_its_own_calls(runtime, viewer):
    asked = {"type": "model.requested", "actor": "costly", "correlation_id": "m"}
    runtime.append("r", reply("x", 1, actor="cheap"), asked, reply("x", 8, correlation_id="m"), reply("x", 2), DONE)

    found = groups(viewer, "agent", "estimated_cost", "input_tokens")
    assert found == [("cheap", 1, 1, 10), ("costly", 1, 8, 10), (None, 1, 2, 10)]
    assert groups(viewer, "model", "estimated_cost") == [("x", 1, 11)]
    sets = {"a": "agent=cheap", "b": "agent=costly"}
    assert "of whole runs" in viewer.read("stats/compare", **sets)["whole_runs"]
    assert "of whole runs" in panels(viewer, "compare/", **sets)["page"]
    assert viewer.read("stats/compare", a="tag=a")["whole_runs"] is None


def test_forks_are_in_no_median_or_rank_test(runtime, approver):
    began, ended = {"time": "2026-03-01T09:00:00Z"}, {"time": "2026-03-01T09:00:21Z"}
    for number in range(6):
        runtime.append(f"r{number}", start(**began), reply("x", 4, **began), reply("x", 1, **began), DONE | ended)
        approver.send(f"runs/r{number}/fork", {"at": 2, "run": f"f{number}"})
        runtime.append(f"f{number}", start("fork"), reply("x", 1), DONE)

    assert groups(approver, "day", "median_duration_ms", "forks_left_out", "estimated_cost") == [
        ("2026-03-01", 12, 21_000, 6, 36)
    ]
    sets = {"a": "without=tag", "b": "tag=fork"}
    found = approver.read("stats/compare", **sets)
    assert [found[side]["forks_left_out"] for side in "ab"] == [0, 6]
    assert [(each["a"]["of"], each["b"]["of"], each["verdict"]) for each in found["measures"][1:4]] == [
        (6, 0, "none")
    ] * 3
    assert "0 in A and 6 in B" in panels(approver, "compare/", **sets)["page"]
    shown = panels(approver, window="all")
    assert all("6 forks are left out" in shown[panel] for panel in ("totals", "breakdown"))


def test_an_imported_fork_is_left_out_too(runtime, approver, outsider):
    runtime.append("r", start("a"), reply("x", 1))
    approver.send("runs/r/fork", {"at": 2, "run": "fork"})
    runtime.append("fork", DONE)
    outsider.send("imports", runtime.get("runs/fork/events").content)

    assert outsider.read("stats", group="tag")["total"]["forks_left_out"] == 1


@pytest.mark.parametrize(
    ("route", "own"),
    [("stats", {"group": "tag"}), ("stats.csv", {"group": "tag"}), ("stats/compare", {"a": "tag=a"}), ("failures", {})],
)
def test_an_unknown_parameter_is_refused_by_name(viewer, route, own):
    response = viewer.get(route, tags="a", **own)

    assert refusal(response) == (422, "bad_parameter")
    assert "'tags'" in response.json()["detail"]
    assert viewer.get(route, tag="a", **own, **{"metadata.k": "v"}).status_code == 200


def test_a_run_dated_before_1970_lasts_as_long_as_it_did(runtime, viewer):
    runtime.append("r", start("a", time="0001-01-01T00:00:00Z"), DONE | {"time": "0001-01-01T00:00:02Z"})
    assert groups(viewer, "tag", "median_duration_ms") == [("a", 1, 2000)]
