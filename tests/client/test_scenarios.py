"""One table of cases that the Python and the TypeScript client must both pass, against a real server."""

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest

from client.tests.console import approve, edit, eventually, reject
from tests.support.node import PACKAGE, node
from tests.support.relay import Relay

pytestmark = pytest.mark.once

LARGE = 2**53 - 1


class Scenario(NamedTuple):
    steps: str  # Methods of `Stage`.
    prints: list[str]  # What each start of the agent ends with.
    refunds: list[int]
    card: tuple[str, str | None]  # Its status and outcome.
    status: str
    options: dict = {}


RAN, DONE, NO_WAIT = ("approved", "succeeded"), "refunded 120", {"wait": False}
SCENARIOS = {
    "approve": Scenario("start approve end", [DONE], [120], RAN, "completed"),
    "edit": Scenario("start edit end", [f"refunded {LARGE}"], [LARGE], RAN, "completed"),
    "reject": Scenario("start reject end start end", ["Rejected rejected"] * 2, [], ("rejected", None), "failed"),
    "expiry": Scenario("start end", ["NoAnswer expired"], [], ("expired", None), "failed", {"expires_in": 0.5}),
    "stale": Scenario(
        "start pause approve move_state resume end", ["NotApproved stale"], [], ("stale", "not run"), "failed"
    ),
    "halt": Scenario("start halt end start end", ["Halted"] * 2, [], ("cancelled", None), "halted"),
    "a server restart": Scenario("start restart_server approve end", [DONE], [120], RAN, "completed"),
    "a lost reply": Scenario("lose_replies start approve end", [DONE], [120], RAN, "completed"),
    "killed while it waits": Scenario("start kill start approve end", [DONE], [120], RAN, "completed"),
    "suspended": Scenario("start end start end", ["Suspended"] * 2, [], ("pending", None), "waiting", NO_WAIT),
    "resumed twice": Scenario(
        "start end approve start end start end", ["Suspended", DONE, DONE], [120], RAN, "completed", NO_WAIT
    ),
}

# What either client writes, in this order, however often it starts.
RECORDS = ["message", "state.changed", "step.started", "tool.called", "tool.result", "step.finished", "state.changed"]


class Stage:
    def __init__(self, watched, command):
        self.watched, self.command = watched, command
        self.printed, self.url, self.process = [], watched.console.url, None
        self.relay, self.to_lose = Relay(watched.console.port), []

    def start(self):
        spool = Path(f"spool-{len(self.printed)}").absolute()  # As on another machine.
        environment = {**os.environ, "FOLDLINE_URL": self.url, "FOLDLINE_SPOOL": str(spool)}
        self.process = subprocess.Popen(self.command, env=environment, stdout=subprocess.PIPE, text=True)

    def end(self):
        self.printed.append(self.process.communicate(timeout=120)[0].strip())

    def kill(self):
        self.watched.next_request()
        self.process.kill()
        self.process.communicate()

    def approve(self):
        self.watched.decide(self.watched.next_request(), approve)

    def edit(self):
        self.watched.decide(self.watched.next_request(), edit(amount=LARGE))

    def reject(self):
        self.watched.decide(self.watched.next_request(), reject)

    def pause(self):
        self.watched.next_request()
        self.watched.control("pause")

    def resume(self):
        self.watched.control("resume")

    def halt(self):
        self.watched.next_request()
        self.watched.control("halt")

    def move_state(self):
        self.watched.api("/events", {"type": "state.changed", "change": {"merge": {"total": 5}}})

    def restart_server(self):
        self.watched.next_request()
        self.watched.console.stop()
        self.watched.console.start()

    def lose_replies(self):
        """The server acts on the first append, request and claim, and the agent never hears of it."""
        self.url, self.to_lose = f"http://127.0.0.1:{self.relay.port}", [b"/events", b"/approvals", b"/claim"]
        doomed = {}

        def on_data(line, data, is_reply):
            if is_reply and (route := doomed.pop(line, None)):
                self.to_lose.remove(route)
                line.drop()
            elif data.startswith(b"POST "):
                doomed[line] = next((route for route in self.to_lose if data.split()[1].endswith(route)), None)

        self.relay.on_data = on_data

    def close(self):
        self.relay.close()
        if self.process:
            self.process.kill()


@pytest.fixture(params=["python", pytest.param("typescript", marks=pytest.mark.install)])
def agent(request):
    """Gives the command of the agent with that name, in each language."""
    if request.param == "python":
        return lambda name: [sys.executable, Path(__file__).with_name(f"{name}_agent.py")]
    # Otherwise each start spends a third of its time optimising the parser behind `fetch`.
    return lambda name: [node(20), "--liftoff-only", PACKAGE / "test" / f"{name}-agent.js"]


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, agent, watched):
    scenario, ledger = SCENARIOS[name], Path("ledger.txt")
    ledger.touch()

    with closing(Stage(watched, [*agent("scenario"), watched.id, json.dumps(scenario.options)])) as stage:
        for step in scenario.steps.split():
            getattr(stage, step)()

    assert (stage.printed, stage.to_lose) == (scenario.prints, [])
    assert ledger.read_text().splitlines() == [f"A-4417 {amount}" for amount in scenario.refunds]
    card = watched.api("/approvals/step-1-1")
    assert (card["status"], card["outcome"]) == scenario.card
    assert (watched.view()["status"], watched.findings()) == (scenario.status, [])
    types = [record["type"] for record in watched.events() if record["by"] == "key:agent"]
    written = 3 if card["status"] == "pending" else 7 if scenario.refunds else 6
    assert [type for type in types if type in RECORDS] == RECORDS[:written]
    assert types.count("approval.requested") == 1


@pytest.fixture
def callbacks(console, monkeypatch):
    """A receiver on loopback that the agent's key may be called back at. Gives a queue of headers and bodies."""
    arrived = queue.Queue()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            arrived.put((json.dumps(dict(self.headers)), self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/wake"
        monkeypatch.setenv("CALLBACK_URL", url)
        monkeypatch.setenv("CALLBACK_SECRET", console.manage("callback", "add", "agent", url))
        yield arrived
        server.shutdown()


def test_the_example_asks_exits_is_woken_by_the_callback_and_refunds_once(agent, watched, callbacks):
    def invoke(*arguments):
        environment = {**os.environ, "FOLDLINE_SPOOL": tempfile.mkdtemp(dir=Path.cwd())}
        return subprocess.check_output([*agent("woken"), *arguments], env=environment, text=True, timeout=120).strip()

    assert invoke(watched.id) == "waiting"
    assert watched.view()["status"] == "waiting"

    watched.decide(*watched.pending(), approve)
    headers, body = callbacks.get(timeout=90)

    assert invoke(headers, body.replace("approved", "rejected")).startswith("401 ")
    assert not Path("ledger.txt").exists()
    assert [invoke(headers, body), invoke(headers, body)] == ["200 refunded"] * 2
    assert Path("ledger.txt").read_text() == f"refund {watched.id} 120\n"
    assert (watched.view()["status"], watched.api("/approvals/step-1-1")["outcome"]) == ("completed", "succeeded")
    assert len(watched.view()["messages"]) == 1


@pytest.fixture
def start(agent, watched, callbacks):
    """Starts the agent with two parallel gates."""

    def start(expires_in=600):
        environment = {**os.environ, "FOLDLINE_SPOOL": tempfile.mkdtemp(dir=Path.cwd())}
        return subprocess.Popen(
            [*agent("parallel"), watched.id, str(expires_in)], env=environment, stdout=subprocess.PIPE, text=True
        )

    return start


def ending(process):
    return process.communicate(timeout=120)[0].strip()


def test_the_callbacks_of_two_expired_gates_ask_nothing_anew(start, watched):
    ending(start(expires_in=3))
    eventually(lambda: not watched.pending())

    assert [ending(start(expires_in=3)) for _ in range(3)] == ["expired"] * 3
    assert (len(watched.events("approval.requested")), watched.view()["status"]) == (2, "failed")


def test_two_starts_that_each_run_one_parallel_gate_have_a_third_woken(start, watched, callbacks):
    (ledger := Path("ledger.txt")).touch()
    assert ending(start()) == "left"
    cards, starts = {card["args"]["order"]: card for card in watched.pending()}, {}
    try:
        for order in "AB":
            watched.decide(cards[order], approve)
            callbacks.get(timeout=90)
            starts[order] = start()
            eventually(lambda order=order: order in ledger.read_text())
    finally:
        for order in starts:
            Path(order).touch()
            assert ending(starts[order]) == "left"

    callbacks.get(timeout=90)

    assert (ending(start()), ledger.read_text().split()) == ("completed", ["A", "B"])
    assert (watched.view()["status"], watched.findings()) == ("completed", [])
