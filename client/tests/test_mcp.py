import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from .console import EXAMPLES, approve, edit, eventually, reject

SERVER = [sys.executable, str(Path(__file__).with_name("billing_server.py"))]
REFUND = {"order": "A", "amount": 120}


def refunds():
    return Path("refunds.txt").read_text().splitlines() if Path("refunds.txt").exists() else []


def session(watched, use, *flags, **options):
    """Starts the proxy as the example configuration does."""
    config = json.loads((EXAMPLES / "mcp.json").read_text())["mcpServers"]["billing"]
    args = [*config["args"][: config["args"].index("--")], "--run", watched.id, *flags, "--", *SERVER]

    async def connect():
        proxy = StdioServerParameters(command=config["command"], args=args, env=dict(os.environ))
        async with Client(proxy, **options) as client:
            return await use(client)

    return asyncio.run(connect())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_calls_are_approved_edited_and_rejected(watched, mode):
    answers = {"A": approve, "B": edit(amount=5), "C": reject}
    watched.answers(lambda approval: answers[approval["args"]["order"]](approval))

    async def use(client):
        return await asyncio.gather(*(client.call_tool("refund", {**REFUND, "order": order}) for order in answers))

    approved, edited, rejected = session(watched, use, mode=mode)
    assert (approved.content[0].text, edited.content[0].text) == ("Refunded 120 on A.", "Refunded 5 on B.")
    assert (rejected.is_error, "Ask for a photo first." in rejected.content[0].text) == (True, True)
    assert sorted(refunds()) == ["A 120", "B 5"]
    assert (sorted(status for *_, status in watched.calls()), watched.findings()) == (["ok", "ok", "rejected"], [])


def test_the_rest_passes_while_a_call_waits_and_a_cancelled_call_is_withdrawn(watched):
    async def use(client):
        waiting = asyncio.ensure_future(client.call_tool("refund", REFUND))
        await asyncio.to_thread(eventually, watched.pending)
        assert "refund" in [tool.name for tool in (await client.list_tools()).tools]
        assert (await client.read_resource("billing://key")).contents[0].text == "no key"
        assert (await client.call_tool("get_order", {"order": "A"})).is_error
        waiting.cancel()
        await asyncio.to_thread(eventually, lambda: not watched.pending())

    session(watched, use)
    assert (refunds(), ("get_order", {"order": "A"}, "failed") in watched.calls()) == ([], True)


def test_silence_is_a_tool_error(watched):
    result = session(watched, lambda client: client.call_tool("refund", REFUND), "--timeout", "0.5")
    assert (result.is_error, refunds(), watched.pending()) == (True, [], [])


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_call_that_asks_its_client_for_input_is_approved_once(watched, mode):
    async def answer(context, params):
        return ElicitResult(action="accept", content={"text": "fragile"})

    watched.answers(approve)
    result = session(watched, lambda c: c.call_tool("annotate", {"order": "A"}), mode=mode, elicitation_callback=answer)
    assert (result.content[0].text, len(watched.asked)) == ("A: fragile", 1)
    assert watched.calls() == [("annotate", {"order": "A"}, "ok")]


def test_no_other_spelling_of_a_call_reaches_the_server(watched):
    call = '"params": {"name": "refund"}'
    lines = [
        f'[{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", {call}}}]',
        f'{{"jsonrpc": "2.0", "method": "tools/call", {call}}}',
        f'{{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "method": "ping", {call}}}',
        f'{{"jsonrpc": "2.0", "id": 3, "Method": "tools/call", {call}}}',
        "not json",
        '{"jsonrpc": "2.0", "id": 4, "method": "ping"}',
    ]
    command = ["foldline-client", "mcp", "--run", watched.id, "--", "sh", "-c", "cat > received"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as proxy:
        proxy.stdin.write("\n".join(lines) + "\n")
        proxy.stdin.flush()
        eventually(watched.pending)
    assert (proxy.returncode, Path("received").read_text(), watched.pending()) == (0, lines[-1] + "\n", [])
