"""What the `mcp` proxy sends each side about forms. client/tests/test_mcp.py has the real SDK."""

import queue

import pytest

from client.tests.console import answer, eventually, reject
from foldline_client.cli.gate import CommandGate
from foldline_client.cli.mcp_questions import CAPABILITIES, TASKS, Elicitations
from foldline_client.connection import Connection

NOTE = {"type": "object", "properties": {"text": {"type": "string"}}}
FORM = {"method": "elicitation/create", "params": {"message": "Note?", "requestedSchema": NOTE}}
URL = {"method": "elicitation/create", "params": {"mode": "url", "message": "Sign in.", "url": "https://example.com"}}
ACCEPTED = {"action": "accept", "content": {"text": "fragile"}}


class Sides:
    def __init__(self, watched, mode="auto"):
        self.server, self.host = queue.Queue(), queue.Queue()
        gate = CommandGate(Connection(), watched.id, "mcp")
        self.forms = Elicitations(gate, mode, None, lambda: "billing", self.server.put, self.host.put)

    def send(self, method, **params):
        self.forms.send({"id": 1, "method": method, "params": params})
        return self.server.get(timeout=30)["params"]

    def call(self, capabilities=None, **params):
        return self.send("prompts/get", name="note", _meta={CAPABILITIES: capabilities or {}}, **params)

    def needs(self, id=1, **requests):
        result = {"resultType": "input_required", "inputRequests": requests, "requestState": "s"}
        return self.forms.receive({"id": id, "result": result})


@pytest.mark.parametrize(
    ("mode", "declared", "advertised", "is_ours"),
    [
        ("auto", None, {"form": {}}, True),
        ("auto", {"url": {}}, {"url": {}, "form": {}}, True),
        ("auto", {}, {}, False),
        ("foldline", {"form": {}, "url": {}}, {"form": {}, "url": {}}, True),
        ("host", None, None, False),
    ],
)
def test_forms_are_advertised_and_taken_only_where_foldline_answers(watched, mode, declared, advertised, is_ours):
    watched.answers(reject)
    sides, capabilities = Sides(watched, mode), {} if declared is None else {"elicitation": declared}
    assert sides.send("initialize", capabilities=capabilities)["capabilities"].get("elicitation") == advertised
    assert sides.call(capabilities)["_meta"][CAPABILITIES].get("elicitation") == advertised
    assert (sides.forms.receive({"id": 1, **URL}), sides.needs(url=URL)) == (False, False)
    assert sides.forms.receive({"id": 1, **FORM}) == is_ours
    if is_ours:
        assert sides.server.get(timeout=30)["result"] == {"action": "decline"}


def test_no_form_is_offered_where_it_could_not_be_answered(watched):
    sides, with_tasks = Sides(watched), {"extensions": {TASKS: {}}}
    assert sides.send("initialize", protocolVersion="2024-11-05", capabilities={})["capabilities"] == {}
    assert sides.call(with_tasks)["_meta"][CAPABILITIES] == with_tasks


@pytest.mark.parametrize(("yes", "result"), [(True, {**ACCEPTED, "content": {}}), (False, {"action": "decline"})])
def test_a_form_with_no_fields_is_a_yes_or_a_no(watched, yes, result):
    watched.answers(answer(yes))
    sides = Sides(watched)
    sides.send("initialize", capabilities={})
    sides.forms.receive({**FORM, "id": 1, "params": {"message": "Go?", "requestedSchema": {"properties": {}}}})
    assert sides.server.get(timeout=30)["result"] == result


def test_a_reply_that_asks_both_gets_both_answers(watched):
    watched.answers(answer({"text": "fragile"}))
    sides = Sides(watched)
    sides.call()
    assert sides.needs(note=FORM, url=URL)
    assert sides.host.get(timeout=30)["result"]["inputRequests"] == {"url": URL}
    again = sides.call(requestState="s", inputResponses={"url": {"action": "accept"}})
    assert again["inputResponses"] == {"url": {"action": "accept"}, "note": ACCEPTED}


@pytest.mark.parametrize("who", ["host", "server", "nobody: the session ends"])
def test_a_cancelled_form_leaves_the_inbox(watched, who):
    sides, cancel = Sides(watched), {"method": "notifications/cancelled", "params": {"requestId": 1}}
    if who == "server":
        sides.send("initialize", capabilities={})
        sides.forms.receive({"id": 1, **FORM})
    else:
        sides.call()
        sides.needs(note=FORM)
    eventually(watched.pending)
    {"host": sides.forms.send, "server": sides.forms.receive}.get(who, lambda _: sides.forms.close())(cancel)
    assert (watched.pending(), list(sides.server.queue)) == ([], [cancel] * (who == "host"))


def test_a_server_that_will_not_take_no_is_stopped(watched):
    watched.answers(reject)
    sides, id = Sides(watched), 1
    sides.call()
    for _ in range(3):
        sides.needs(id, note=FORM)
        id = sides.server.get(timeout=30)["id"]
    sides.needs(id, note=FORM)
    reply = sides.host.get(timeout=30)
    assert (reply["id"], "goes on asking" in reply["error"]["message"], len(watched.asked)) == (1, True, 3)


def test_each_side_sees_its_own_id_after_the_request_was_sent_again(watched):
    watched.answers(answer({"text": "fragile"}))
    sides = Sides(watched)
    sides.call()
    sides.needs(note=FORM)
    again = sides.server.get(timeout=30)
    assert (again["id"] != 1, again["params"]["inputResponses"]) == (True, {"note": ACCEPTED})
    assert sides.send("notifications/cancelled", requestId=1) == {"requestId": again["id"]}
    sides.forms.receive({"id": again["id"], "result": {}})
    assert sides.host.get(timeout=30) == {"id": 1, "result": {}}
