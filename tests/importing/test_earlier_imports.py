"""Importing a file again, after an earlier release or a wrong option has read it.

`read_by_9a89168.json.gz` holds the events that that release made of some of our logs. Never remake it.
"""

import gzip
import json
from pathlib import Path

import pytest

from runs import log
from runs.core.events.event import Event
from runs.formats.readers import generic
from runs.importing import earlier
from runs.models import ProjectSettings
from tests.formats.helpers import jsonl
from tests.support.api import refusal

TESTS = Path(__file__).parents[1]
RELEASED = json.loads(gzip.decompress(Path(__file__).with_name("read_by_9a89168.json.gz").read_bytes()))
RIGHT = [
    name
    for name in RELEASED
    if any(word in name for word in ("fork-origin", "otlp-remote", "otlp-same", "vercel", "langgraph", "/otlp/"))
    or name.split("/")[1] in ("ag-ui", "temporal", "openai-agents")
]
HOME_GROWN = jsonl(
    {"kind": "prompt", "session": "s1", "text": "Refund order 17"},
    {"kind": "does", "session": "s1", "tool": "refund", "args": {"order": 17}},
)


def import_as_released(project, name, most=None):
    old = RELEASED[name]
    with log.writing(project, "cli", *old["runs"]) as transaction:
        for run, writer in transaction.open_all(old["runs"]).items():
            writer.append([log.Incoming(Event(**event)) for event in old["runs"][run][:most]], via=old["format"])
    return list(old["runs"])


def import_now(runtime, name):
    return runtime.send("imports", (TESTS / name).read_bytes(), name=Path(name).name)


def added(report):
    return {run["run"]: run["appended"] for run in report["runs"]}


@pytest.mark.once  # These two vary the reader. The tests below take the same way through each database.
@pytest.mark.parametrize("name", sorted(RELEASED.keys() - set(RIGHT)), ids=lambda name: Path(name).stem)
def test_a_misread_file_gets_a_new_run_once_and_says_so(project, runtime, name):
    old = import_as_released(project, name)
    before = [runtime.records(run) for run in old]

    report = import_now(runtime, name)

    ((new, count),) = added(report).items()
    assert (new not in old, count > 0) == (True, True)
    assert [text for text in report["warnings"] if any(f"the run {run}." in text for run in old) and new in text]
    assert [runtime.records(run) for run in old] == before
    assert added(import_now(runtime, name)) == {new: 0}


@pytest.mark.once
@pytest.mark.parametrize("name", RIGHT, ids=lambda name: Path(name).stem)
def test_a_file_that_was_read_rightly_adds_nothing(project, runtime, name):
    runs = import_as_released(project, name)
    report = import_now(runtime, name)
    assert (added(report), report["warnings"]) == (dict.fromkeys(runs, 0), [])


def test_it_adds_the_rest_once_it_has_grown(project, runtime):
    name = "formats/cases/claude-fork-origin.jsonl"
    import_as_released(project, name, most=3)
    assert added(import_now(runtime, name)) == {"origin": len(RELEASED[name]["runs"]["origin"]) - 3}


def test_an_origin_is_not_mixed_into_the_run_that_holds_its_fork(project, runtime):
    import_as_released(project, "formats/cases/claude-fork-session.jsonl")
    assert list(added(import_now(runtime, "formats/cases/claude-fork-origin.jsonl"))) == ["origin.reread"]


def test_fields_that_a_later_release_adds_make_no_other_reading(project, runtime, monkeypatch):
    ProjectSettings.objects.create(project=project, mask_patterns=["order \\d+"])
    runtime.send("imports", HOME_GROWN)
    read = generic.read

    def with_more(source):
        return (item._replace(event=item.event | {"data": item.event["data"] | {"more": 1}}) for item in read(source))

    monkeypatch.setattr(generic, "read", with_more)
    monkeypatch.setattr(earlier, "_readers_digest", lambda: "later")
    assert added(runtime.send("imports", HOME_GROWN + jsonl({"kind": "answer", "text": "Done"}))) == {"s1": 1}


def test_a_corrected_mapping_gets_a_new_run_and_an_edited_file_is_refused(project, runtime):
    runtime.send("imports", HOME_GROWN)
    assert refusal(runtime.post("imports", HOME_GROWN.replace(b"17", b"18"))) == (409, "conflict")

    ProjectSettings.objects.create(project=project, mapping='[fields]\ntype = "kind"\n[types]\ndoes = "tool.called"')

    assert added(runtime.send("imports", HOME_GROWN)) == {"s1.reread": 2}
    assert [runtime.read(f"runs/{run}/state")["calls"] != [] for run in ("s1", "s1.reread")] == [False, True]


def test_a_wrong_format_that_was_named_is_put_right_by_leaving_it_out(runtime):
    content = (TESTS / "formats/cases/gemini-cli-session.json").read_bytes()
    (old,) = added(runtime.send("imports", content, format="generic"))
    assert list(added(runtime.send("imports", content))) == [f"{old}.reread"]


def test_the_next_file_of_a_run_goes_on_with_it_after_an_upgrade(runtime, monkeypatch):
    def day(number):
        return jsonl(
            {"kind": "prompt", "id": f"e{number}", "session": "s1", "ts": f"2026-03-0{number}", "text": "Go on"}
        )

    runtime.send("imports", day(1))
    monkeypatch.setattr(earlier, "_readers_digest", lambda: "later")
    assert added(runtime.send("imports", day(2))) == {"s1": 1}


def test_a_table_whose_decimals_were_text_is_not_added_as_revisions(project, runtime):
    table = b"run_id;step;scratchpad;price;updated_at\nr;1;a;7,75;2026-03-21 09:30:00\n"
    state = {"scratchpad": "a", "price": "7,75", "step": 1}
    old = Event(
        id="1:old", type="checkpoint", time="2026-03-21T09:30:00Z", step="1", data={}, change={"snapshot": state}
    )
    with log.writing(project, "cli", "r") as transaction:
        transaction.open("r").append([log.Incoming(old)], via="checkpoints")

    assert list(added(runtime.send("imports", table))) == ["r.reread"]


def test_a_file_that_has_changed_what_was_imported_says_so(runtime):
    def warnings(turns, tokens):
        messages = [{"role": role, "content": role} for role in ("user", "assistant") * turns]
        document = {"messages": messages, "usage": {"input_tokens": tokens, "output_tokens": 1}}
        return runtime.send("imports", json.dumps(document).encode(), name="chat.json")["warnings"]

    assert warnings(1, 100) == warnings(1, 100) == []
    assert "The file has changed 1 event" in warnings(2, 250)[0]
