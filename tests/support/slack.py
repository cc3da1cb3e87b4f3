"""Slack on loopback: the Web API methods that we call, and Socket Mode. It is written from Slack's documentation."""

import itertools
import json
import queue
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support import block_kit

BOT_TOKEN, APP_TOKEN = "xoxb-mock", "xapp-mock"
TEAM, APP = "T0ACME", "A0FOLD"
CHANNELS = {"#approvals": "C0APPROVALS", "#finance": "C0FINANCE", "#closed": "C0CLOSED"}
MOST_CONNECTIONS = 10
LONGEST_BLOCKS = 13_000  # Not documented, but reported to Slack's maintainers as `msg_blocks_too_long`.


class Refused(Exception):
    pass


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])) or "{}")
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        status, reply = self.server.slack.answer(self.path, token, body)
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        if status == 429:
            self.send_header("retry-after", "30")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class Slack:
    def __init__(self):
        self.calls, self.messages, self.replies, self.views, self.sockets = [], [], [], [], []
        self.private = []  # What was said to one person: their id, and the words.
        self.failures = []  # For the next calls, each an HTTP status or an error's name.
        self.joined = {"C0APPROVALS", "C0FINANCE"}
        self._lock = threading.Lock()
        self.most_connections = MOST_CONNECTIONS
        self._numbers, self._triggers, self._tickets, self._acks = itertools.count(1), {}, set(), {}

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.slack, self._ws = self, serve(self._on_socket, "127.0.0.1", 0, close_timeout=0.1)
        self._origin = f"http://127.0.0.1:{self._http.server_port}"
        self.url = f"{self._origin}/api/"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        threading.Thread(target=self._ws.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._http.shutdown()
        self._http.server_close()
        for socket in list(self.sockets):
            socket.close()
        self._ws.shutdown()

    # The Web API.

    def answer(self, path, token, body):
        kind, name = path.strip("/").split("/")
        if kind == "respond":
            assert (body["response_type"], body["replace_original"]) == ("ephemeral", False)
            assert not block_kit.mistakes(block_kit.MESSAGE, body["blocks"])
            self.private.append((name, block_kit.words(body["blocks"])))
            return 200, {"ok": True}
        self.calls.append(name)
        try:
            if self.failures and isinstance(self.failures[0], int):
                status = self.failures.pop(0)
                return status, {"ok": False, **({"error": "ratelimited"} if status == 429 else {})}
            if self.failures:
                raise Refused(self.failures.pop(0))
            if token not in (BOT_TOKEN, APP_TOKEN):
                raise Refused("invalid_auth")
            if (token == APP_TOKEN) != (name == "apps.connections.open"):
                raise Refused("not_allowed_token_type")
            with self._lock:
                return 200, {"ok": True, **getattr(self, "_" + name.replace(".", "_").lower())(**body)}
        except Refused as refusal:
            return 200, {"ok": False, "error": str(refusal)}

    def _auth_test(self):
        return {"team": "Acme", "team_id": TEAM, "user_id": "U0BOT", "bot_id": "B0BOT", "is_enterprise_install": False}

    def _apps_connections_open(self):
        self._tickets.add(path := f"/link/?ticket={uuid.uuid4()}")
        return {"url": f"ws://127.0.0.1:{self._ws.socket.getsockname()[1]}{path}"}

    def _check(self, text, blocks):
        if block_kit.mistakes(block_kit.MESSAGE, blocks):
            raise Refused("invalid_blocks")
        if len(json.dumps(blocks, ensure_ascii=False)) > LONGEST_BLOCKS:
            raise Refused("msg_blocks_too_long")
        if len(text) > 4000:
            raise Refused("msg_too_long")

    def _chat_postmessage(self, channel, text, blocks, **options):
        channel = CHANNELS.get(channel, channel)
        if channel not in self.joined:
            raise Refused("not_in_channel" if channel in CHANNELS.values() else "channel_not_found")
        self._check(text, blocks)
        where = {"channel": channel, "ts": f"1700000000.{next(self._numbers):06}"}
        posted = where | {"text": text, "blocks": blocks, **options}
        (self.replies if "thread_ts" in options else self.messages).append(posted)
        return where

    def _chat_update(self, channel, ts, text, blocks, **options):
        self._check(text, blocks)
        for message in self.messages:
            if (message["channel"], message["ts"]) == (channel, ts):
                message.update(text=text, blocks=blocks, **options)
                return {"channel": channel, "ts": ts}
        raise Refused("message_not_found")

    def _views_open(self, trigger_id, view):
        if error := self._triggers.get(trigger_id, "invalid_trigger_id"):
            raise Refused(error)
        if block_kit.mistakes(block_kit.MODAL, view):
            raise Refused("invalid_arguments")
        self._triggers[trigger_id] = "exchanged_trigger_id"
        self.views.append(view)
        return {"view": view | {"id": "V0VIEW"}}

    # What people do, each as the kind of an envelope and its payload.

    def _from(self, user):
        return {"api_app_id": APP, "team": {"id": TEAM, "domain": "acme"}, "user": {"id": user, "team_id": TEAM}}

    def click(self, user, message, label):
        button = buttons(message)[label]
        self._triggers[trigger := uuid.uuid4().hex] = None
        return "interactive", {
            "type": "block_actions",
            **self._from(user),
            "container": {"type": "message", "channel_id": message["channel"], "message_ts": message["ts"]},
            "trigger_id": trigger,
            "response_url": f"{self._origin}/respond/{user}",
            "actions": [{key: button[key] for key in ("type", "action_id", "value", "text")} | {"block_id": "b"}],
        }

    def submit(self, user, view, *typed):
        """`typed` has, for each input in turn, its text or the labels of what was chosen."""
        inputs, values = [block for block in view["blocks"] if block["type"] == "input"], {}
        for block, given in itertools.zip_longest(inputs, typed):
            element = block["element"]
            labels = [given] if isinstance(given, str) else given or []
            chosen = [each for each in element.get("options", ()) if each["text"]["text"] in labels]
            if element["type"] == "plain_text_input":
                state = {"value": given}
            elif element["type"] in ("checkboxes", "multi_static_select"):
                state = {"selected_options": chosen}
            else:
                state = {"selected_option": chosen[0] if chosen else None}
            values[block["block_id"]] = {element["action_id"]: {"type": element["type"], **state}}
        view = view | {"id": "V0VIEW", "state": {"values": values}}
        return "interactive", {"type": "view_submission", **self._from(user), "view": view}

    def command(self, user, text):
        sender = {"team_id": TEAM, "user_id": user, "user_name": user.lower(), "api_app_id": APP}
        url = f"{self._origin}/respond/{user}"
        return "slash_commands", {**sender, "command": "/foldline", "text": text, "response_url": url}

    # Socket Mode.

    def _on_socket(self, socket):
        self._tickets.remove(socket.request.path)
        if len(self.sockets) >= self.most_connections:
            socket.send(json.dumps({"type": "disconnect", "reason": "too_many_websockets"}))
            return
        hello = {"type": "hello", "num_connections": len(self.sockets) + 1, "connection_info": {"app_id": APP}}
        socket.send(json.dumps(hello))
        self.sockets.append(socket)
        with suppress(ConnectionClosed):
            for text in socket:
                ack = json.loads(text)
                self._acks[ack["envelope_id"]].put(ack.get("payload"))
        self.sockets.remove(socket)

    def send(self, socket, kind, payload):
        """Send an envelope, and return a function that waits for its acknowledgement's payload."""
        acks = self._acks[id := str(uuid.uuid4())] = queue.Queue()
        takes_reply = payload.get("type") != "block_actions"
        envelope = {"envelope_id": id, "type": kind, "payload": payload, "accepts_response_payload": takes_reply}
        socket.send(json.dumps(envelope))
        return lambda: acks.get(timeout=20)


def buttons(message):
    rows = [block for block in message["blocks"] if block["type"] == "actions"]
    return {button["text"]["text"]: button for row in rows for button in row["elements"]}
