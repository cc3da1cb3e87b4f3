"""How the demo's live agents reach the server. They need nothing but the HTTP API, as any runtime would."""

import secrets
import time
import urllib.request
from collections.abc import Callable

from runs.core.json.values import Json, JsonObject, dumps, loads

# Asks for approval, waits, claims, and returns the approval in its final state.
Gate = Callable[[JsonObject], JsonObject]


class Runtime:
    def __init__(self, url: str, key: str, run: str) -> None:
        self._url, self._key = f"{url}/api/v1/runs/{run}", key
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, route: str, body: Json = None) -> Json:
        headers = {"Authorization": f"Bearer {self._key}"}
        request = urllib.request.Request(self._url + route, None if body is None else dumps(body), headers)
        with self._opener.open(request, timeout=90) as response:
            return loads(response.read())

    def send(self, event: JsonObject) -> None:
        self._apply_control(self.call("/events", event)["control"])

    def _apply_control(self, control: str) -> None:
        while control == "pause":
            time.sleep(0.5)
            control = self.call("")["control"]
        if control == "halt":
            raise InterruptedError

    def gate(self, request: JsonObject) -> Json:
        route = f"/approvals/{request['id']}"
        approval = self.call("/approvals", request)
        while approval["status"] == "pending":
            approval = self.call(f"{route}?wait=60")
        self._apply_control(self.call("")["control"])
        if approval["status"] == "approved":
            return self.call(f"{route}/claim", {"claimant": secrets.token_hex(16), "args": approval["args"]})
        return approval
