"""A question is answered by a person, in the shape that it asks for, and is never a right to run anything."""

import csv
import io

import pytest

from approvals import services
from approvals.core import questions
from runs.core.problems import Problem
from runs.models import ProjectSettings
from tests.approvals.helpers import claim, current, rule, types
from tests.support.api import refusal
from tests.support.console import HTMX, INBOX, answer, approval_url, field, words

COLOURS = {"type": "string", "enum": ["red", "green"]}
SEVERAL = {"type": "array", "items": {"anyOf": [{"const": "a", "title": "Alpha"}, {"const": "b", "title": "Beta"}]}}
FORM = {
    "type": "object",
    "properties": {
        "seats": {"type": "integer", "minimum": 1, "title": "Seats"},
        "urgent": {"type": "boolean", "default": False},
        "parts": SEVERAL,
        "note": {"type": "string"},
    },
    "required": ["seats"],
}


def ask(runtime, schema=None, id="a", **fields):
    return runtime.ask("r", id, question="Which one?", schema=schema, **fields)


@pytest.mark.parametrize(
    ("schema", "fitting", "unfit"),
    [
        ({"type": "number", "multipleOf": 0.01, "maximum": 1e300}, [19.99, 0.07, 10**40], [19.995, 10**400]),
        (None, ["yes"], ["", "  ", "\u200b", None, True, 1, {}]),
        ({"type": "number", "maximum": 10}, [0, -1.5], ["3", True, 11, None]),
        ({"type": "integer"}, [0, 10**30], [1.5]),
        ({"type": "boolean"}, [False, True], [0, "no"]),
        (COLOURS, ["red"], ["blue", ["red"]]),
        ({"enum": [1, 2]}, [1], [True, "1"]),
        (SEVERAL, [["a"], ["b", "a"]], [[], ["a", "a"], ["Alpha"], "a"]),
        ({"type": "string", "format": "email"}, ["a@example.com"], ["nobody", "@"]),
        ({"type": "string", "format": "date-time"}, ["2026-03-01T09:30:00Z"], ["2026-03-01T09:30:00", "soon"]),
        ({"type": "string", "pattern": "^(a+)+$"}, ["aaa"], ["a" * 5000 + "!"]),
        (FORM, [{"seats": 1}, {"seats": 2, "urgent": False}], [{}, {"note": "x"}, {"seats": 0}, {"seats": 1, "x": 1}]),
    ],
)
def test_an_answer_must_fit_and_say_something(schema, fitting, unfit):
    for each in fitting:
        questions.check_answer(schema, each)
    for each in unfit:
        with pytest.raises(Problem) as refused:
            questions.check_answer(schema, each)
        assert (refused.value.status, refused.value.code) == (422, "bad_answer"), each


@pytest.mark.parametrize(
    "schema",
    [
        "string",
        {},
        {"type": "object", "properties": {}},
        {"type": "object", "properties": {"inner": {"type": "object", "properties": {"a": {"type": "string"}}}}},
        {"type": "array", "items": {"type": "string"}},
        {"$ref": "schema.json"},
        {"type": "string", "pattern": "("},
        {"type": "number", "minimum": "one"},
        {"type": "number", "minimum": 2, "maximum": 1},
        {"enum": []},
    ],
)
def test_a_schema_that_no_form_can_show_is_refused(runtime, schema):
    assert refusal(runtime.post("runs/r/approvals", {"id": "a", "question": "?", "schema": schema})) == (
        422,
        "bad_request",
    )


@pytest.mark.parametrize(
    ("typed", "number"), [("7", 7), (" +007 ", 7), ("-.5", -0.5), ("1e3", 1000.0), ("9" * 30, int("9" * 30))]
)
def test_a_typed_number_is_read_exactly(typed, number):
    assert questions.answer_from(questions.fields_of({"type": "number"}), [[typed]]) == number


@pytest.mark.parametrize("typed", ["1,200", "12,5", "NaN", ".", "٣", "0." + "1" * 30])
def test_a_typed_number_that_could_be_misread_is_refused(typed):
    with pytest.raises(Problem):
        questions.answer_from(questions.fields_of({"type": "number"}), [[typed]])


def test_an_answer_closes_it_and_gives_no_right_to_run(runtime, approver, second):
    asked = ask(runtime, {"type": "boolean"})
    assert runtime.read("runs/r")["status"] == "waiting"
    assert refusal(approver.decide(asked)) == (422, "bad_body")
    assert refusal(approver.decide(asked, "answer")) == (422, "bad_answer")
    assert refusal(approver.decide(asked, "answer", answer=False, grant={"scope": "run"})) == (422, "bad_body")

    closed = approver.decide(asked, "answer", answer=False).json()

    assert (closed["status"], closed["answer"], closed["outcome"]) == ("answered", False, None)
    assert refusal(second.decide(asked, "answer", answer=True)) == (409, "already_decided")
    assert refusal(claim(runtime)) == (409, "not_approved")
    assert runtime.read("runs/r")["status"] == "running"
    runtime.append("r", {"type": "tool.called", "data": {"tool": "refund", "approval": "a"}})
    assert current(runtime)["outcome"] == "ran unapproved"


def test_a_request_for_a_tool_takes_no_answer(runtime, approver):
    asked = runtime.ask("r", "a", tool="refund", question="May I?")
    assert refusal(approver.decide(asked, "answer", answer="yes")) == (422, "bad_body")
    assert approver.decide(asked).json()["status"] == "approved"


@pytest.mark.parametrize("action", ["allow", "deny"])
def test_no_rule_or_time_out_answers(runtime, set_policy, later, action):
    set_policy(rule(action) + '[[limit]]\nname="none"\nmax=0\nwithin="1h"\naction="deny"')
    assert ask(runtime, {"type": "boolean", "default": True}, expires_in=60)["status"] == "pending"
    later(seconds=61)
    services.sweep()
    assert (current(runtime)["status"], current(runtime)["answer"]) == ("expired", None)


def test_whoever_it_was_asked_for_may_not_answer(runtime, approver, viewer):
    asked = ask(runtime, on_behalf_of="approver")
    assert refusal(approver.decide(asked, "answer", answer="x")) == (403, "own_request")
    assert viewer.decide(asked, "answer", answer="x").status_code == 403


def test_an_answer_is_masked_and_is_a_row_of_the_audit(runtime, approver):
    secret = "sk-ant-api03-" + "aB3" * 30
    closed = approver.decide(ask(runtime), "answer", answer=f"=use {secret}").json()

    assert closed["masked"] == ["/answer"]
    exported = approver.get("audit.csv", decision="answered").getvalue().decode("utf-8-sig")
    [row] = csv.DictReader(io.StringIO(exported))
    assert (row["by"], row["decision"]) == ("user:approver", "answered")
    assert "Which one?" in row["data"]
    assert "=use " in row["data"]
    pages = [
        approver.pages.get(path).text for path in (approval_url(closed), "/p/default/audit/", "/p/default/runs/r/")
    ]
    for text in (exported, str(closed), approver.get("runs/r/transcript.md").getvalue().decode(), *pages):
        assert "=use " in text
        assert secret not in text


def test_a_path_masks_a_fields_values_and_keeps_the_form(project, runtime, approver):
    ProjectSettings.objects.create(project=project, mask_paths=["/email", "/copy", "/type", "/required"])
    fields = {
        "carrier": {"enum": ["DHL", "UPS"]},
        "email": {"type": "string", "format": "email", "title": "Their address", "default": "ana@example.com"},
        "copy": {"oneOf": [{"const": "ben@example.com", "title": "Ben Okafor"}]},
    }
    asked = ask(runtime, schema={"type": "object", "properties": fields, "required": ["email"]})

    said = words(approver.pages.get(approval_url(asked)))
    assert all(each in said for each in ("DHL", "Their address", "An e-mail address"))
    assert field(approver.pages.get(approval_url(asked)), "field-1") == ""
    closed = approver.decide(asked, "answer", answer={"carrier": "DHL", "email": "jo@example.com"}).json()

    assert (closed["answer"]["carrier"], "/answer/email" in closed["masked"]) == ("DHL", True)
    assert not any(each in str(runtime.records("r")) for each in ("example.com", "Okafor"))


def test_a_declined_question_leaves_the_call_that_asked_it_running(runtime, approver):
    runtime.append("r", {"type": "tool.called", "correlation_id": "c", "data": {"tool": "book"}})
    approver.decide(ask(runtime, correlation_id="c"), "reject")
    runtime.append("r", {"type": "tool.result", "correlation_id": "c", "data": {"ok": True}})
    assert runtime.read("runs/r/findings")["findings"] == []
    assert "QuestionWhich one?" in words(approver.pages.get("/p/default/runs/r/")).replace("Question ", "Question")
    assert "Declined by approver" in words(approver.pages.get(f"{INBOX}r/a/"))


def test_a_fork_and_a_halt_leave_no_question_open(runtime, approver):
    ask(runtime)
    runtime.send("runs/r/fork", {"at": 1, "run": "copy"})
    approver.send("runs/r/control", {"action": "halt"})
    assert [each["status"] for each in runtime.read("approvals")["approvals"]] == ["cancelled"]


def test_the_form_keeps_what_was_typed_and_a_second_click_is_one_answer(runtime, approver):
    asked = ask(runtime, FORM)
    page = words(approver.pages.get(INBOX))
    assert "Answer Decline" in page
    assert "Approve " not in page.partition("Which one?")[2].partition("Decline")[0]
    typed = {"field-0": "many", "field-1": "false", "field-2": ["1", "0"], "field-3": "<b>two\r\nlines"}

    refused = answer(approver, asked, "answer", **typed)
    assert "Seats must be a number" in words(refused, 422)
    assert "&lt;b&gt;two" in refused.text

    for _ in range(2):
        shown = words(answer(approver, asked, "answer", HTMX, **typed | {"field-0": "3"}))
        assert "Not recorded" not in shown
    assert "Beta, Alpha" in shown
    assert current(runtime)["answer"] == {"seats": 3, "urgent": False, "parts": ["b", "a"], "note": "<b>two\nlines"}
    assert types(runtime) == ["approval.requested", "approval.answered"]
    assert "Beta, Alpha" in words(approver.pages.get(INBOX, {"view": "history", "status": "answered"}))


def test_a_batch_leaves_a_question_alone(runtime, approver):
    asked = ask(runtime)
    for action in ("approve", "reject"):
        approver.pages.post(f"{INBOX}answers/", {"action": action, "card": f"r/a/{asked['digest']}"})
    assert current(runtime)["status"] == "pending"
