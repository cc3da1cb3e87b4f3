"""`run.question`, and questions through `sync`."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from client.tests.console import EXAMPLES, SECRET, answer, eventually, free_port, reject
from foldline_client import Halted, MaskedAnswer, NoAnswer, NotApproved, Rejected, Run, ServerError, StepDrift
from foldline_client.questions import answer_in, question
from foldline_client.waiting import Patience


def replay(watched):
    Path("log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in watched.events()))
    return Run.replay("log.jsonl")


def test_each_answer_comes_back_as_its_own_value_and_is_asked_for_once(watched):
    given = {"Name?": "Ada", "Ship?": False, "How many?": 0, "Which?": ["a"], "Both?": {"n": 1.5}}
    schemas = {
        "Ship?": {"type": "boolean"},
        "How many?": {"type": "integer"},
        "Which?": {"type": "array", "items": {"enum": ["a", "b"]}},
        "Both?": {"type": "object", "properties": {"n": {"type": "number"}}},
    }
    watched.answers(lambda card: answer(given[card["question"]])(card))

    def program(run):
        with run:
            answers = {text: run.question(text, schemas.get(text)) for text in list(given)[:-1]}
            return json.dumps(answers | {"Both?": asyncio.run(run.aquestion("Both?", schemas["Both?"]))})

    assert {program(Run(watched.id)), program(Run(watched.id)), program(replay(watched))} == {json.dumps(given)}
    assert (len(watched.asked), watched.events("approval.claimed"), watched.calls()) == (5, [], [])
    assert watched.findings() == []


@pytest.mark.parametrize("is_answered_meanwhile", [False, True])
def test_the_example_is_killed_while_it_waits(watched, is_answered_meanwhile):
    command = [sys.executable, str(EXAMPLES / "question.py"), watched.id]
    with subprocess.Popen(command) as first:
        (card,) = eventually(watched.pending)
        first.kill()
    if is_answered_meanwhile:
        watched.decide(card, answer("voucher"))
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as second:
        if not is_answered_meanwhile:
            assert "waiting for an answer" in second.stderr.readline()
            watched.decide(card, answer("voucher"))
        assert second.stdout.read() == "voucher\n"
    assert (len(watched.events("approval.requested")), watched.findings()) == (1, [])


def test_a_fork_keeps_an_answer_from_before_its_start(watched, console):
    watched.answers(answer("Ada"))
    with Run(watched.id) as run:
        run.question("Name?")
    (answered,) = watched.events("approval.answered")
    fork = console.run(f"{watched.id}-fork")
    watched.api("/fork", {"at": answered["seq"], "run": fork.id})
    with Run(fork.id, timeout=5) as run:
        assert run.question("Name?") == "Ada"
    assert fork.events("approval.requested") == []


@pytest.mark.parametrize("changed", [("Age?", None), ("Name?", {"type": "integer"})])
def test_another_text_or_schema_is_drift(watched, changed):
    watched.answers(answer("Ada"))
    with Run(watched.id) as run:
        run.question("Name?")
    with pytest.raises(StepDrift), Run(watched.id) as run:
        run.question(*changed)


def test_a_decline_stands(watched):
    watched.answers(reject)
    for _ in range(2):
        with pytest.raises(Rejected, match="declined by user:ines: Ask for a photo"), Run(watched.id) as run:
            run.question("Name?")
    assert len(watched.asked) == 1


def test_silence_is_no_answer_and_a_restart_asks_again(watched):
    with pytest.raises(NoAnswer, match="not answered"), Run(watched.id, timeout=0.3) as run:
        run.question("Name?", {"type": "string", "default": "Ada"})
    assert watched.pending() == []
    watched.answers(answer("Grace"))
    with Run(watched.id) as run:
        assert run.question("Name?", {"type": "string", "default": "Ada"}) == "Grace"


def test_a_halt_and_an_absent_server_raise_as_for_a_gate(watched, background):
    def program(**options):
        with Run(watched.id, **options) as run:
            run.question("Name?")

    waiting = background(program)
    eventually(watched.pending)
    watched.control("halt")
    with pytest.raises(Halted):
        waiting.result(30)
    with pytest.raises(NoAnswer, match="not answered") as raised:
        program(url=f"http://127.0.0.1:{free_port()}", timeout=0.1)
    assert raised.value.status == "unavailable"


def test_a_masked_answer_raises_in_each_start_that_catches_it(watched):
    watched.answers(answer(f"Use {SECRET}"))

    def program(run):
        with run, pytest.raises(MaskedAnswer) as raised:
            run.question("Which key?")
        return raised.value.answer

    (shown,) = {program(Run(watched.id)), program(Run(watched.id)), program(replay(watched))}
    assert (shown.startswith("Use [masked:"), len(watched.asked)) == (True, 1)


def test_a_masked_answer_that_ended_the_run_is_asked_for_again(watched):
    watched.answers(answer(SECRET))
    with pytest.raises(MaskedAnswer), Run(watched.id) as run:
        run.question("Which key?")
    watched.answers(answer("The one in the vault."))
    with Run(watched.id) as run:
        assert run.question("Which key?") == "The one in the vault."


def test_a_choice_that_was_shown_masked_comes_back_as_it_was_offered(watched):
    watched.answers(lambda card: answer(card["schema"]["enum"][1])(card))
    for _ in range(2):
        with Run(watched.id) as run:
            assert run.question("Which key?", {"enum": [f"{SECRET}a", f"{SECRET}b"]}) == f"{SECRET}b"
    assert (len(watched.asked), SECRET in json.dumps(watched.events())) == (1, False)


@pytest.mark.parametrize(
    "reply",
    [
        {
            "schema": {"enum": ["[masked:x]"] * 2},
            "masked": ["/schema/enum/0", "/schema/enum/1"],
            "answer": "[masked:x]",
        },
        {"schema": "[masked:x]", "masked": ["/schema"], "answer": "any text"},
    ],
)
def test_an_answer_to_a_form_that_a_mask_made_unclear_is_not_used(reply):
    with pytest.raises(MaskedAnswer):
        answer_in(reply, question("Which?", {"enum": ["a", "b"]}))


def test_a_bad_question_says_what_is_wrong(watched):
    loop = {"$defs": {"A": {"properties": {"next": {"$ref": "#/$defs/A"}}}}, "$ref": "#/$defs/A"}
    with Run(watched.id) as run:
        with pytest.raises(ValueError, match="needs some text"):
            run.question(" ")
        with pytest.raises(ServerError, match="schema uses"):
            run.question("Next?", loop)


def test_an_older_server_is_named_as_the_cause(watched, before_questions):
    with pytest.raises(ServerError, match="too old to take questions"), Run(watched.id) as run:
        run.question("Name?")


def test_an_answer_lets_no_gate_through(watched):
    watched.answers(answer(True))
    with Run(watched.id) as run, pytest.raises(NotApproved, match="is answered"):
        run.journal.link.approvals.obtain(question("Go?", {"type": "boolean"}), Patience(30))
    assert watched.events("approval.claimed") == []


def test_sync_writes_the_answer_back(watched):
    asked = {"type": "approval.requested", "id": "q1", "data": {"question": "Go?", "schema": {"type": "boolean"}}}
    Path("agent.jsonl").write_text(json.dumps(asked) + "\n")
    watched.answers(answer(False))
    subprocess.run(["foldline-client", "sync", "agent.jsonl", "--once", "--run", watched.id], check=True, timeout=60)
    line = json.loads(Path("agent.jsonl").read_text().splitlines()[1])
    assert (line["type"], line["data"]["answer"]) == ("approval.answered", False)
