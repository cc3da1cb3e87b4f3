"""The `mcp` command: a proxy for a stdio MCP server. It gates `tools/call`, answers forms, and passes on the rest."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast
from uuid import uuid4

from ..approvals import Request
from ..connection import Connection
from ..drivers import in_thread
from ..errors import FoldlineError
from ..values import Json, describe, parse_strictly, present, same
from ..waiting import Abandoned, Patience
from . import results
from .gate import CommandGate, needs_object
from .mcp_questions import Elicitations
from .mcp_tasks import Tasks

PARSE_ERROR, INVALID_REQUEST = -32700, -32600


@dataclass
class Call:
    request: Request
    gone: threading.Event = field(default_factory=threading.Event)
    admission: Future[None] | None = None
    approved: Json | None = None
    # The server's `requestState`, from when it paused this call to ask its client for input.
    request_state: Any = None
    has_result: bool = False


def main(options: argparse.Namespace) -> int:
    gate = CommandGate(Connection(), options.run or f"mcp-{uuid4().hex[:12]}", "mcp")
    # Withhold the key: the gated server has no use for it, and must not write to its own log.
    environment = {name: value for name, value in os.environ.items() if name != "FOLDLINE_KEY"}
    server = subprocess.Popen(options.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    signal.signal(signal.SIGTERM, lambda number, frame: server.terminate())
    name = " ".join(Path(part).name for part in options.command[:3])
    proxy = Proxy(gate, server, name, options.timeout, options.questions)
    try:
        code = proxy.serve()
    finally:
        server.kill()
        proxy.close_open_calls()
        if proxy.named and not options.run:
            gate.record("run.completed", {})
        gate.close(1.5)
    return code


class Proxy:
    def __init__(
        self, gate: CommandGate, server: subprocess.Popen[bytes], name: str, timeout: float | None, questions: str
    ) -> None:
        self.named = False
        self._gate = gate
        self._server = server
        self._name = name
        # Two servers may have a tool of one name, and a grant is for one of them. A command line may hold a secret.
        self._where = {"folder": str(Path.cwd()), "server": gate.connection.fingerprint(server.args)}
        self._timeout = timeout
        self._to_server = _Pipe(cast(IO[bytes], server.stdin))
        self._to_client = _Pipe(os.fdopen(sys.stdout.fileno(), "wb", closefd=False))
        self._lock = threading.Lock()
        self._calls: dict[str, Call] = {}
        self._awaiting_input: list[Call] = []
        self._tasks = Tasks(lambda call_id, outcome: gate.record("tool.result", outcome, call_id))
        self._forms = Elicitations(gate, questions, timeout, self._name_run, self._to_server.send, self._deliver)

    def serve(self) -> int:
        reading: list[Future[None]] = [in_thread(self._read_client), in_thread(self._read_server)]
        wait(reading, return_when=FIRST_COMPLETED)
        # A call that the policy allows still goes through; one that waits for a person is withdrawn.
        wait([call.admission for call in list(self._calls.values()) if call.admission], 1)
        for key in list(self._calls):
            self._withdraw(key)
        self._forms.close()
        self._to_server.close()
        try:
            code = self._server.wait(5)
        except subprocess.TimeoutExpired:
            return 0
        wait(reading[1:], 2)
        return code if code >= 0 else 128 - code

    def close_open_calls(self) -> None:
        with self._lock:
            for call in [*self._calls.values(), *self._awaiting_input]:
                if call.approved is not None and not call.has_result:
                    self._finish(call, results.unknown("The session ended before the server gave a result."))
            self._tasks.close()

    def _read_client(self) -> None:
        # Not sys.stdin: a thread still blocked on that at exit aborts the interpreter.
        for line in os.fdopen(os.dup(0), "rb"):
            if not line.strip():
                continue
            try:
                parsed = parse_strictly(line)
            except ValueError as error:
                # Do not forward it: the server's parser might find a call in what ours cannot read.
                self._send_protocol_error(None, PARSE_ERROR, f"The message is not valid JSON: {error}")
                continue
            for message in parsed if isinstance(parsed, list) else [parsed]:
                self._from_client(message)

    def _from_client(self, message: Any) -> None:
        if not isinstance(message, dict) or _has_case_variant(message, "method"):
            self._send_protocol_error(None, INVALID_REQUEST, "The message is not a JSON-RPC object.")
        elif message.get("method") == "tools/call":
            self._hold(message)
        else:
            if message.get("method") == "notifications/cancelled" and isinstance(message.get("params"), dict):
                self._cancel(json.dumps(message["params"].get("requestId")))
            with self._lock:
                self._tasks.from_client(message)
            self._forms.send(message)

    def _hold(self, message: Json) -> None:
        params, key = message.get("params"), json.dumps(message.get("id"))
        if not _is_call(message) or not isinstance(params, dict) or key in self._calls:
            self._send_protocol_error(
                message.get("id"), INVALID_REQUEST, "tools/call needs a new id, a name and arguments."
            )
            return
        tool, args = params["name"], params.get("arguments") or {}
        if call := self._continued(tool, args, params):
            self._calls[key] = call
            self._forward(message, call)
            return
        expires_in = None if self._timeout is None else int(self._timeout) + 2
        details = present(actor="mcp", expires_in=expires_in, logs_result=True, **self._where)
        call = self._calls[key] = Call(Request(tool, args, details=details))
        call.admission = in_thread(lambda: self._admit(message, key, call), call.gone)

    def _continued(self, tool: str, args: Json, params: Json) -> Call | None:
        """Find the approved call that this one continues. A client resends a call to answer the server's question."""
        if "inputResponses" not in params and "requestState" not in params:
            return None
        for call in self._awaiting_input:
            if same(
                [call.request.tool, call.request.args, call.request_state], [tool, args, params.get("requestState")]
            ):
                self._awaiting_input.remove(call)
                return call
        return None

    def _name_run(self) -> str:
        if not self.named:
            self._gate.name_run(f"mcp: {self._name}")
            self.named = True
        return self._name

    def _admit(self, message: Json, key: str, call: Call) -> None:
        try:
            self._name_run()
            approval = self._gate.admit(call.request, Patience(self._timeout), needs_object)
        except Exception as error:
            self._calls.pop(key, None)
            if isinstance(error, Abandoned) or call.gone.is_set():
                self._gate.approvals.withdraw(call.request)
            else:
                self._send_tool_error(
                    message["id"], str(error) if isinstance(error, FoldlineError) else describe(error)
                )
            return
        self._gate.called(call.request, approval, call.request.id)
        with self._lock:
            call.approved = None if call.gone.is_set() else approval.args
        if call.approved is None:
            self._gate.record("tool.result", results.failed("Cancelled before it ran."), call.request.id)
        else:
            self._forward(message, call)

    def _forward(self, message: Json, call: Call) -> None:
        self._forms.send({**message, "params": {**message["params"], "arguments": call.approved}})

    def _cancel(self, key: str) -> None:
        self._withdraw(key)
        with self._lock:
            call = self._calls.get(key)
            # The server need not stop the work, and should not answer.
            if call is not None and call.approved is not None and not call.has_result:
                self._finish(call, results.unknown("The client cancelled it after the server had it."))

    def _withdraw(self, key: str) -> None:
        with self._lock:
            call = self._calls.get(key)
            if call is None or call.approved is not None:
                return
            call.gone.set()
        self._gate.approvals.withdraw(call.request)

    def _read_server(self) -> None:
        for line in cast(IO[bytes], self._server.stdout):
            with contextlib.suppress(ValueError, RecursionError):
                if isinstance(message := json.loads(line), dict):
                    if self._forms.receive(message):
                        continue
                    self._note(message)
            self._to_client.write(line)

    def _deliver(self, reply: Json) -> None:
        self._note(reply)
        self._to_client.send(reply)

    def _note(self, message: Json) -> None:
        with self._lock:
            self._tasks.from_server(message)
            self._note_reply(message)

    def _note_reply(self, message: Json) -> None:
        if "method" in message:
            return
        key = json.dumps(message.get("id"))
        if (call := self._calls.get(key)) is None or call.approved is None:
            return
        del self._calls[key]
        result = message.get("result")
        if call.has_result:  # A second `tool.result` would count as another call.
            late = present(tool=call.request.tool, result=result, error=message.get("error"))
            self._gate.record("mcp.late_reply", late, call.request.id)
        elif not isinstance(result, dict):
            self._finish(call, results.failed(message.get("error")))
        elif result.get("resultType") == "input_required":
            call.request_state = result.get("requestState")
            self._awaiting_input.append(call)
        elif not self._tasks.begin(call.request.id, result):
            self._finish(call, results.of_mcp(result))

    def _finish(self, call: Call, outcome: Json) -> None:
        call.has_result = True
        self._gate.record("tool.result", outcome, call.request.id)

    def _send_tool_error(self, id: Any, why: str) -> None:
        """Reply with a tool error and not a protocol error, so that the model reads the reason."""
        result = {"content": [{"type": "text", "text": why}], "isError": True, "resultType": "complete"}
        self._to_client.send({"jsonrpc": "2.0", "id": id, "result": result})

    def _send_protocol_error(self, id: Any, code: int, why: str) -> None:
        self._to_client.send({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": why}})


def _is_call(message: Json) -> bool:
    params = message.get("params")
    if message.get("id") is None or not isinstance(params, dict):
        return False
    if (
        _has_case_variant(message, "params")
        or _has_case_variant(params, "name")
        or _has_case_variant(params, "arguments")
    ):
        return False
    return isinstance(params.get("name"), str) and isinstance(params.get("arguments") or {}, dict)


def _has_case_variant(document: Json, name: str) -> bool:
    """Whether a key is `name` in another case. Some servers ignore case, and would read a field that we did not."""
    return any(key != name and key.casefold() == name for key in document)


class _Pipe:
    """Writes whole lines to a stream, from any thread."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._lock = threading.Lock()

    def send(self, message: Json) -> None:
        # Serialise again, so that a reader that also ends lines at a carriage return sees the message that we saw.
        self.write(json.dumps(message).encode() + b"\n")

    def write(self, line: bytes) -> None:
        with self._lock, contextlib.suppress(OSError, ValueError):
            self._stream.write(line)
            self._stream.flush()

    def close(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._stream.close()
