import html
import re

import pytest

from runs.models import ProjectSettings, Run
from tests.audit.helpers import body, notes, rows, rows_in, sql
from tests.support.api import refusal
from tests.support.console import field

AUDIT, DATA = "/p/default/audit/", "/p/default/settings/data/"


@pytest.fixture
def history(runtime, approver, second):
    runtime.append("long", *notes(120))
    approver.decide(runtime.ask("a", "a1", tool="refund"))
    second.decide(runtime.ask("b", "a1", tool="drop_table"), "reject", reason="<b>No</b>")
    call = {"type": "tool.called", "data": {"tool": "refund", "approval": "a1"}}
    runtime.append("a", call, {"type": "tool.result"}, {"type": "step.started", "data": {"name": "refund"}})
    # 2020-01-01T12:00:00Z
    sql("UPDATE runs_entry SET recorded = 1577880000000000 WHERE run_id = %s", Run.objects.get(slug="b").pk)


def pages_from(person, query, direction="next"):
    """The records on each page, and the last page's HTML."""
    found = []
    while query is not None:
        text = person.pages.get(AUDIT + query).text
        found.append(re.findall('data-record="(.*?)"', text))
        link = re.search(f'rel="{direction}"[^>]* href="(.*?)"', text)
        query = link and html.unescape(link[1])
    return found, text


def test_the_csv_holds_exactly_what_the_filter_shows(history, viewer):
    for query, expected in {
        "": None,
        "run=long": [f"long {seq}" for seq in range(1, 121)],
        "decision=any": ["b 2", "a 2"],
        "decision=rejected": ["b 2"],
        "by=approver": ["a 2"],
        "by=user:second&decision=any": ["b 2"],
        "tool=refund": ["a 1", "a 2", "a 3", "a 4"],
        "tool=refund&decision=any": ["a 2"],
        "type=tool.*": ["a 3", "a 4"],
        "type=approval.requested&since=2021-01-01": ["a 1"],
        "until=2020-01-01": ["b 1", "b 2"],
        "until=2020-01-01T12:00": [],
        "since=2020-01-01T21:00:00%2B09:00&until=2020-01-01T12:01": ["b 1", "b 2"],
        "run=b&since=2020-01-01T12:00&until=2020-01-01": ["b 1", "b 2"],
        "run=b&since=2020-01-02": [],
        "run=a&until=2020-01-01": [],
        "type=message&since=2021-01-01&until=9000-01-01": [f"long {seq}" for seq in range(1, 121)],
        "run=nope": [],
        "tool=%00&by=%00&run=%00&type=%00": [],
        "until=9999-12-31&decision=reject": ["b 2"],
    }.items():
        pages, text = pages_from(viewer, f"?{query}")
        shown = [record for page in pages for record in page][::-1]
        link = html.unescape(re.search(r'href="(\S*audit\.csv\S*)"', text)[1])

        assert [f"{row['run']} {row['seq']}" for row in rows_in(body(viewer.pages.get(link)))] == shown, query
        if expected is not None:
            assert [f"{row['run']} {row['seq']}" for row in rows(viewer, f"audit.csv?{query}")] == shown == expected


def test_paging_back_gives_the_same_pages(history, viewer, runtime):
    forward, text = pages_from(viewer, "")
    link = html.unescape(re.search('rel="prev"[^>]* href="(.*?)"', text)[1])

    assert [len(page) for page in forward[:2]] == [50, 50]
    assert pages_from(viewer, link, "prev")[0] == forward[-2::-1]


def test_what_a_log_says_is_never_markup(history, viewer):
    text = viewer.pages.get(f"{AUDIT}?decision=any").text

    assert "&lt;b&gt;No&lt;/b&gt;" in text


@pytest.mark.parametrize("query", ["since=soon", "until=2026-13-01", "decision=maybe"])
def test_a_bad_filter_is_explained(viewer, query):
    response = viewer.pages.get(f"{AUDIT}?{query}")

    assert (response.status_code, f"{query.partition('=')[0]} must be" in response.text) == (422, True)
    assert refusal(viewer.get(f"audit.csv?{query}")) == (422, "bad_parameter")


def test_only_an_admin_sets_masks_and_the_change_is_logged(admin, approver, runtime):
    form = {"action": "mask", "mask_paths": "/pin\r\n\r\n/pin", "mask_patterns": "hunter2"}
    assert approver.pages.post(DATA, form).status_code == approver.pages.get(DATA).status_code == 403

    assert admin.pages.post(DATA, form).status_code == 302

    runtime.append("r", {"type": "x", "data": {"pin": 1, "note": "hunter2"}})
    assert runtime.records("r")[0]["masked"] == ["/data/pin", "/data/note"]
    assert rows(admin, type="project.masks.changed")[0]["data"] == '{"paths":["/pin"],"patterns":1}'


@pytest.mark.parametrize(
    ("form", "status", "message"),
    [
        ({"action": "mask", "mask_paths": "/ok\npin"}, 422, "Line 2: "),
        ({"action": "mask", "mask_patterns": "(a"}, 422, "Line 1: RE2 refuses this (missing )"),
        ({"action": "keep", "retention_days": "0"}, 422, "greater than or equal to 1"),
        ({"action": "try", "mask_paths": "/pin", "sample": '{"pin": 1234}'}, 200, "It would be stored as"),
        ({"action": "try", "mask_paths": "/pin", "sample": "pin"}, 200, "Nothing in the sample"),
        ({"action": "preview", "retention_days": "30"}, 200, "would remove nothing"),
    ],
)
def test_mistakes_and_trials_save_nothing(admin, form, status, message):
    response = admin.pages.post(DATA, form)

    assert (response.status_code, message in response.text) == (status, True)
    assert not ProjectSettings.objects.exists()


def test_retention_that_would_remove_runs_asks_first(admin, runtime):
    runtime.append("r", {"type": "run.completed"})
    Run.objects.update(updated=0)

    assert "would remove 1 run," in admin.pages.post(DATA, {"action": "keep", "retention_days": 30}).text
    assert not ProjectSettings.objects.exists()
    admin.pages.post(DATA, {"action": "remove", "retention_days": 30, "archive": "on"})
    assert list(ProjectSettings.objects.values_list("retention_days", "archive")) == [(30, True)]
    admin.pages.post(DATA, {"action": "keep"})
    assert ProjectSettings.objects.get().retention_days is None


@pytest.mark.parametrize("change", [{"retention_days": 7}, {"archive": ""}])
def test_retention_asks_again_if_the_fields_would_keep_less_than_the_dry_run(admin, runtime, change):
    runtime.append("r", {"type": "run.completed"})
    Run.objects.update(updated=0)
    page = admin.pages.post(DATA, {"action": "preview", "retention_days": 30, "archive": "on"})

    for asks_again in (True, False):
        form = {name: shown for name in ("shown_days", "shown_archive") if (shown := field(page, name))}
        page = admin.pages.post(DATA, {"action": "remove", "retention_days": 30, "archive": "on", **form, **change})
        assert ("Not saved" in page.text, ProjectSettings.objects.exists()) == (asks_again, not asks_again)
