"""A scripted model on loopback. It speaks OpenAI's Responses API to Codex, and the Gemini API to Gemini CLI."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Model(ThreadingHTTPServer):
    """Makes each call of `script` in turn, then says "Done". A call is `(tool, args)`, or a function that gives one."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = []
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def heard(self):
        """The last request as text. It holds the result of each call so far."""
        return json.dumps(self.requests[-1])

    def next_call(self):
        call = self.script.pop(0) if self.script else None
        return call() if callable(call) else call


def _openai_events(call, number):
    if call is None:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]}
    elif isinstance(call[1], str):
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": call[0], "input": call[1]}
    else:
        item = {"type": "function_call", "call_id": f"call_{number}", "name": call[0], "arguments": json.dumps(call[1])}
    return [
        {"type": "response.created", "response": {"id": f"response_{number}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"response_{number}"}},
    ]


def _gemini_events(call, number):
    part = {"text": "Done"} if call is None else {"functionCall": {"name": call[0], "args": call[1]}}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not (self.path.endswith("/responses") or ":streamGenerateContent" in self.path):
            self.send_error(404)
            return
        self.server.requests.append(json.loads(body))
        events = _openai_events if self.path.endswith("/responses") else _gemini_events
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events(self.server.next_call(), len(self.server.requests)):
            self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *args):
        pass
