"""A real Foldline server, and a person at its console. Standard library only: both test environments use it."""

import contextlib
import json
import os
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

CLIENT = Path(__file__).parent.parent
EXAMPLES = CLIENT / "examples"
SECRET = "sk-" + "Test0" * 6
PRIVATE_KEY = "-----BEGIN {0} KEY-----\n{1}-----END {0} KEY-----\n".format("PRIVATE", ("Test0Key" * 8 + "\n") * 3)

POLICY = """
[[rule]]
name = "small credits"
tool = "credit"
when = "args.amount <= 500"
action = "allow"

[[rule]]
name = "other credits"
tool = "credit"
action = "deny"

[[rule]]
name = "refunds"
tool = "refund"
action = "review"

""" + (EXAMPLES / "policy.toml").read_text()


def free_port():
    """A port left in TIME_WAIT. A server can listen on it, but for a minute no other test is given it."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


def pause(since):
    """The seconds until the next look. They grow, since looking takes the processor from what is awaited."""
    return min(0.03 + (time.monotonic() - since) / 4, 0.2)


def eventually(look, seconds=60):
    began = time.monotonic()
    while not (found := look()):
        assert time.monotonic() < began + seconds, "It never happened."
        time.sleep(pause(began))
    return found


def approve(approval):
    return {"decision": "approve"}


def reject(approval):
    return {"decision": "reject", "reason": "Ask for a photo first."}


def edit(**changed):
    return lambda approval: {"decision": "approve", "args": {**approval["args"], **changed}}


def answer(value):
    return lambda approval: {"decision": "answer", "answer": value}


def grant(scope="run"):
    return lambda approval: {"decision": "approve", "grant": {"scope": scope, "for": "1h"}}


class Console:
    def __init__(self, command, folder):
        self.command, self.folder, self.port = command, folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
        self.environment = {**inherited, "FOLDLINE_DATA": str(folder / "data"), "FOLDLINE_NOTIFY_PRIVATE": "1"}
        self.key = self.manage("key", "add", "agent")
        self.manage("user", "add", "ines", "--role", "approver", "--password-stdin", stdin="a long test password")
        self.personal_key = self.manage("key", "add", "laptop", "--user", "ines")
        self.set_policy(POLICY)
        self.start()

    def manage(self, *arguments, stdin=""):
        done = subprocess.run(
            [*self.command, *arguments], env=self.environment, input=stdin, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def set_policy(self, text):
        (self.folder / "policy.toml").write_text(text)
        self.manage("policy", "set", str(self.folder / "policy.toml"))

    def start(self):
        with (self.folder / "server.log").open("a") as log:
            command = [*self.command, "serve", "--port", str(self.port)]
            self.process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        eventually(self._is_up)

    def stop(self):
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def away(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / "server.log").read_text()
        with contextlib.suppress(OSError):
            return self.fetch("/healthz")

    def fetch(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.personal_key}", "Content-Type": "application/json"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(self.url + path, data, headers), timeout=30) as response:
            return response.read()

    def api(self, path, body=None):
        return json.loads(self.fetch(f"/api/v1{path}", body))

    def run(self, id):
        return Watched(self, id)


NOT_INHERITED = ("FOLDLINE_", "DJANGO_", "DATABASE_URL")


class Watched:
    """One run, as a person at the console sees and steers it."""

    def __init__(self, console, id):
        self.console, self.id = console, id
        self.asked = []
        self._done = threading.Event()
        self._reviewer = None

    def api(self, path="", body=None):
        return self.console.api(f"/runs/{self.id}{path}", body)

    def events(self, type=None):
        try:
            records = self.api("/events")["events"]
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
            return []
        return [record for record in records if type in (None, record["type"])]

    def view(self):
        return self.api("/state")

    def calls(self):
        return [(call["tool"], call["args"], call["status"]) for call in self.view()["calls"]]

    def findings(self):
        return [finding["kind"] for finding in self.api("/findings")["findings"]]

    def pending(self):
        return [each for each in self.console.api("/approvals?status=pending")["approvals"] if each["run"] == self.id]

    def next_request(self):
        """The pending request, once there is one. It looks less often than `eventually`, which costs the server."""
        return eventually(lambda: self.pending() or time.sleep(0.2))[0]

    def card(self):
        """The last request that was answered, as it stands now."""
        return self.api(f"/approvals/{self.asked[-1]['id']}")

    def control(self, action, **more):
        return self.api("/control", {"action": action, "reason": "On call.", **more})

    def decide(self, approval, answer):
        return self.api(f"/approvals/{approval['id']}/decision", {"digest": approval["digest"], **answer(approval)})

    def answers(self, answer):
        """From now on, answer each request of this run in the background."""
        self.stop_answering()
        self._done = done = threading.Event()

        def review():
            answered_at = time.monotonic()
            while not done.wait(pause(answered_at)):
                for approval in self.pending():
                    self.asked.append(approval)
                    self.decide(approval, answer)
                    answered_at = time.monotonic()

        self._reviewer = threading.Thread(target=review)
        self._reviewer.start()

    def stop_answering(self):
        self._done.set()
        if self._reviewer:
            self._reviewer.join()
