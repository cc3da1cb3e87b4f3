"""Answers an MCP server's form-mode elicitations from Foldline, in the place of the host.

Up to protocol 2025-11-25 the server sends `elicitation/create` as a request of its own. From 2026-07-28 it replies
`input_required`, and the request is sent again, under a new id, with the answers.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from ..approvals import Request
from ..drivers import in_thread
from ..errors import FoldlineError, Rejected
from ..questions import obtain_answer, question
from ..values import Json, present, same
from ..waiting import Abandoned, Patience, log
from .gate import CommandGate

CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
TASKS = "io.modelcontextprotocol/tasks"
RELATED_TASK = "io.modelcontextprotocol/related-task"
MAY_ASK = ("tools/call", "prompts/get", "resources/read")
BEFORE_ELICITATION = ("2024-11-05", "2025-03-26")
# A server may ask again after each refusal, and a halted run refuses at once.
MOST_REFUSALS = 3
INTERNAL_ERROR = -32603


@dataclass
class Exchange:
    """A request that may wait on questions: one of the host's, or the server's own `elicitation/create`."""

    message: Json
    sent_as: Any = None  # The id under which the server has it now.
    gone: threading.Event = field(default_factory=threading.Event)
    questions: list[Request] = field(default_factory=list)
    refusals: int = 0

    @property
    def was_sent_again(self) -> bool:
        return not same(self.sent_as, self.message["id"])


class Elicitations:
    """Stands between the proxy and the server. `deliver` takes a reply for the host, as if the server had sent it."""

    def __init__(
        self,
        gate: CommandGate,
        mode: str,
        timeout: float | None,
        introduce: Callable[[], str],
        to_server: Callable[[Json], None],
        deliver: Callable[[Json], None],
    ) -> None:
        self._gate = gate
        self._mode = mode
        self._timeout = timeout
        self._introduce = introduce
        self._to_server = to_server
        self._deliver = deliver
        self._lock = threading.RLock()
        self._answers_requests = self._host_has_forms = False
        # Both by JSON-RPC id. Each side numbers its own requests.
        self._of_host: dict[str, Exchange] = {}
        self._of_server: dict[str, Exchange] = {}
        self._cancelled: dict[str, Any] = {}  # The host's id for each that was sent again, in case a reply still comes.
        # Our part of the answers to a reply that also asks the host for something, and the request that it goes with.
        self._kept: list[tuple[list[Any], Json]] = []

    def send(self, message: Json) -> None:
        """Pass a message of the host's to the server."""
        method, params = message.get("method"), message.get("params")
        if self._mode != "host" and isinstance(params, dict):
            if method == "initialize":
                message = {**message, "params": self._initialize(params)}
            elif method in MAY_ASK and "id" in message:
                message = self._follow(message, params)
            elif method == "notifications/cancelled" and (found := self._drop(self._of_host, params.get("requestId"))):
                message = {**message, "params": {**params, "requestId": found.sent_as}}
                if found.was_sent_again:
                    self._cancelled[json.dumps(found.sent_as)] = found.message["id"]
        self._to_server(message)

    def receive(self, message: Json) -> bool:
        """Whether a message of the server's is dealt with here, and is not for the host as it stands."""
        method, params = message.get("method"), message.get("params")
        if method is None:
            return self._take_reply(message)
        if method == "notifications/cancelled" and isinstance(params, dict):
            return self._drop(self._of_server, params.get("requestId")) is not None
        if not (self._answers_requests and "id" in message and _is_form(message)):
            return False
        if "task" in message["params"] and self._host_has_forms:  # Only the host has offered to answer with a task.
            return False
        exchange = self._of_server[json.dumps(message["id"])] = Exchange(message)
        in_thread(lambda: self._answer_request(exchange), exchange.gone)
        return True

    def close(self) -> None:
        for exchanges in (self._of_host, self._of_server):
            for exchange in list(exchanges.values()):
                self._drop(exchanges, exchange.message["id"])

    def _drop(self, exchanges: dict[str, Exchange], id: Any) -> Exchange | None:
        with self._lock:
            if (exchange := exchanges.pop(json.dumps(id), None)) is None:
                return None
            exchange.gone.set()
        for request in list(exchange.questions):
            self._gate.approvals.withdraw(request)
        return exchange

    def _is_ours(self, capabilities: Any) -> bool:
        return isinstance(capabilities, dict) and (self._mode == "foldline" or not _has_forms(capabilities))

    # Up to 2025-11-25

    def _initialize(self, params: Json) -> Json:
        capabilities = params.get("capabilities", {})
        self._answers_requests = self._is_ours(capabilities) and params.get("protocolVersion") not in BEFORE_ELICITATION
        if not self._answers_requests:
            return params
        self._host_has_forms = _has_forms(capabilities)
        return {**params, "capabilities": _with_forms(capabilities)}

    def _answer_request(self, exchange: Exchange) -> None:
        id, params = exchange.message["id"], exchange.message["params"]
        result = self._ask(exchange, params)
        if task := _object(params.get("_meta")).get(RELATED_TASK):
            result["_meta"] = {RELATED_TASK: task}
        if self._of_server.pop(json.dumps(id), None):
            self._to_server({"jsonrpc": "2.0", "id": id, "result": result})

    # From 2026-07-28

    def _follow(self, message: Json, params: Json) -> Json:
        meta = _object(params.get("_meta"))
        capabilities = meta.get(CAPABILITIES)
        if capabilities is None or not self._is_ours(capabilities):
            return message
        # The host itself polls a task and answers it, so it must not be sent a form that it cannot show.
        if TASKS not in _object(capabilities.get("extensions")):
            params = {**params, "_meta": {**meta, CAPABILITIES: _with_forms(capabilities)}}
        round = _round(message, params.get("requestState"))
        with self._lock:
            kept = next((each for each in self._kept if same(each[0], round)), None)
            if kept and "inputResponses" in params:
                self._kept.remove(kept)
                params = {**params, "inputResponses": {**_object(params["inputResponses"]), **kept[1]}}
            message = {**message, "params": params}
            self._of_host[json.dumps(message["id"])] = Exchange(message, message["id"])
        return message

    def _take_reply(self, reply: Json) -> bool:
        if (id := self._cancelled.pop(json.dumps(reply.get("id")), None)) is not None:
            self._deliver({**reply, "id": id})
            return True
        with self._lock:
            exchange = next((each for each in self._of_host.values() if same(each.sent_as, reply.get("id"))), None)
        if exchange is None:
            return False
        result = _object(reply.get("result"))
        asked = _object(result.get("inputRequests")) if result.get("resultType") == "input_required" else {}
        if forms := {key: each["params"] for key, each in asked.items() if _is_form(each)}:
            in_thread(lambda: self._answer_reply(exchange, result, forms), exchange.gone)
        elif not exchange.was_sent_again:
            self._of_host.pop(json.dumps(exchange.sent_as), None)
            return False
        else:
            self._end(exchange, reply)
        return True

    def _answer_reply(self, exchange: Exchange, result: Json, forms: dict[str, Json]) -> None:
        if exchange.refusals >= MOST_REFUSALS:
            why = f"The server goes on asking, and Foldline had no answer {MOST_REFUSALS} times."
            self._end(exchange, {"jsonrpc": "2.0", "error": {"code": INTERNAL_ERROR, "message": why}})
            return

        def ask(form: Json) -> Callable[[], Json]:
            return lambda: self._ask(exchange, form)

        waits = {key: in_thread(ask(form)) for key, form in forms.items()}
        answers = {key: wait.result() for key, wait in waits.items()}
        exchange.refusals += any(answer["action"] != "accept" for answer in answers.values())
        state = result.get("requestState")
        if others := {key: each for key, each in result["inputRequests"].items() if key not in forms}:
            with self._lock:
                self._kept.append((_round(exchange.message, state), answers))
            self._end(exchange, {"jsonrpc": "2.0", "result": {**result, "inputRequests": others}})
            return
        params = {key: value for key, value in exchange.message["params"].items() if key != "requestState"}
        params |= present(inputResponses=answers, requestState=state)
        with self._lock:
            if exchange.gone.is_set():
                return
            exchange.sent_as = f"foldline-{uuid4().hex}"
        self._to_server({**exchange.message, "id": exchange.sent_as, "params": params})

    def _end(self, exchange: Exchange, reply: Json) -> None:
        if self._of_host.pop(json.dumps(exchange.message["id"]), None):
            self._deliver({**reply, "id": exchange.message["id"]})

    # Both

    def _ask(self, exchange: Exchange, form: Json) -> Json:
        """The `ElicitResult` for a form. All but a person's answer or decline is `cancel`."""
        schema, asker = _object(form.get("requestedSchema")), f"The MCP server {self._introduce()} asks."
        # A form with no fields asks only for a yes, and an empty answer is none.
        is_bare = not schema.get("properties")
        expires_in = None if self._timeout is None else int(self._timeout) + 2
        text = str(form.get("message") or "").strip() or asker
        shape = {"type": "boolean"} if is_bare else schema
        request = question(text, shape, summary=asker, actor="mcp", expires_in=expires_in)
        exchange.questions.append(request)
        try:
            answer = obtain_answer(self._gate.approvals, request, Patience(self._timeout))
        except Rejected:
            return {"action": "decline"}
        except Abandoned:
            self._gate.approvals.withdraw(request)
            return {"action": "cancel"}
        except FoldlineError as error:
            log.warning("A question of the server's was cancelled. %s", error)
            return {"action": "cancel"}
        finally:
            exchange.questions.remove(request)
        if is_bare:
            return {"action": "accept", "content": {}} if answer is True else {"action": "decline"}
        return {"action": "accept", "content": answer}


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _is_form(request: Any) -> bool:
    params = _object(request).get("params")
    is_form = isinstance(params, dict) and params.get("mode") in (None, "form")
    return is_form and request.get("method") == "elicitation/create"


def _has_forms(capabilities: Json) -> bool:
    """A capability that names no mode means forms."""
    modes = capabilities.get("elicitation")
    return isinstance(modes, dict) and ("form" in modes or "url" not in modes)


def _with_forms(capabilities: Json) -> Json:
    if _has_forms(capabilities):
        return capabilities
    return {**capabilities, "elicitation": {**_object(capabilities.get("elicitation")), "form": {}}}


def _round(request: Json, state: Any) -> list[Any]:
    """What a request has in common with the one that continues it."""
    return [request["method"], *(request["params"].get(key) for key in ("name", "uri", "arguments")), state]
