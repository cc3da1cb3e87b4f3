"""Claude Code's `AskUserQuestion`, answered in Foldline."""

import json

import pytest

from client.tests.console import SECRET, answer, approve, reject
from foldline_client.cli import hook_check, hosts

QUESTIONS = [
    {
        "question": "Which database?",
        "header": "Database",
        "options": [{"label": "SQLite", "description": "One file"}, {"label": "PostgreSQL"}],
        "multiSelect": False,
    },
    {
        "question": "Which checks?",
        "header": "Checks",
        "options": [{"label": "Lint"}, {"label": "Types"}],
        "multiSelect": True,
    },
]


def event(name="PreToolUse", **args):
    tool = {"tool_name": "AskUserQuestion", "tool_input": {"questions": QUESTIONS, **args}, "tool_use_id": "toolu_1"}
    return {"hook_event_name": name, **tool}


def test_the_questions_are_one_card_whose_answer_goes_back(watched, run_hook):
    watched.answers(answer({"q1_other": "DuckDB", "q2": ["Lint", "Types"], "q2_other": "Docs"}))
    reply = run_hook(event())
    answers = {"Which database?": "DuckDB", "Which checks?": "Lint, Types, Docs"}
    assert (reply["permissionDecision"], reply["updatedInput"]) == (
        "allow",
        {"questions": QUESTIONS, "answers": answers},
    )
    (card,) = watched.asked
    assert card["schema"]["properties"]["q1"]["oneOf"][0] == {"const": "SQLite", "title": "SQLite: One file"}
    run_hook({**event("PostToolUse", answers=answers), "tool_response": reply["updatedInput"]})
    assert (watched.calls(), watched.findings(), watched.card()["status"]) == ([], [], "answered")


def test_the_model_cannot_fill_in_what_the_person_left_open(watched, run_hook):
    watched.answers(answer({"q1": "SQLite"}))
    reply = run_hook(event(answers={"Which checks?": "Lint"}, annotations={"Which database?": {"notes": "Drop it"}}))
    assert reply["updatedInput"] == {"questions": QUESTIONS, "answers": {"Which database?": "SQLite"}}


@pytest.mark.parametrize(
    ("decide", "said"),
    [(reject, "Ask for a photo first."), (answer({"q1_other": SECRET}), "holds a secret"), (None, "nobody answered")],
)
def test_anything_but_an_answer_is_a_denial_that_says_why(watched, run_hook, decide, said):
    if decide:
        watched.answers(decide)
    reply = run_hook(event(), "--timeout", "30" if decide else "0.3")
    assert (reply["permissionDecision"], said in reply["permissionDecisionReason"]) == ("deny", True)
    assert ("updatedInput" in reply, watched.pending()) == (False, [])


@pytest.mark.parametrize("cause", ["the flag", "an older server", "another shape"])
def test_it_is_otherwise_gated_as_a_tool(watched, run_hook, request, cause):
    flags, args = ["--questions", "host"] * (cause == "the flag"), {"questions": 7} if cause == "another shape" else {}
    if cause == "an older server":
        request.getfixturevalue("before_questions")
    watched.answers(approve)
    reply = run_hook(event(**args), *flags)
    run_hook({**event("PostToolUse", **args), "tool_response": {}}, *flags)
    assert (reply["permissionDecision"], "updatedInput" in reply) == ("allow", False)
    assert [(tool, status) for tool, _, status in watched.calls()] == [("AskUserQuestion", "ok")]


def test_the_check_tells_an_older_server_and_records_nothing(watched, console, request):
    def found():
        return json.loads(hook_check.report(hosts.HOSTS["claude-code"], 53, "foldline"))["questions"]

    assert (found(), console.run("foldline-check").events()) == ("foldline", [])
    request.getfixturevalue("before_questions")
    assert found() == "unknown"
