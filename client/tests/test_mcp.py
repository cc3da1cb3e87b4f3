import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from foldline_client.connection import Connection

from .console import EXAMPLES, answer, approve, edit, eventually, grant, reject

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
    async def in_host(context, params):
        return ElicitResult(action="accept", content={"text": "fragile"})

    watched.answers(approve)
    result = session(
        watched, lambda c: c.call_tool("annotate", {"order": "A"}), mode=mode, elicitation_callback=in_host
    )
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


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("host_has_forms", [False, True])
def test_a_form_is_answered_declined_or_cancelled_in_foldline(watched, mode, host_has_forms):
    async def in_host(context, params):
        return ElicitResult(action="accept", content={"text": "from the host"})

    def withdraw(card):
        Connection().post(watched.id, f"/approvals/{card['id']}/cancel", {})

    async def use(client):
        said = []
        for tool, args, act in [
            ("annotate", {"order": "A"}, lambda card: watched.decide(card, answer({"text": "fragile"}))),
            ("react", {}, lambda card: watched.decide(card, reject)),
            ("react", {}, withdraw),
        ]:
            call = asyncio.ensure_future(client.call_tool(tool, args))
            watched.decide(*await asyncio.to_thread(eventually, watched.pending), approve)
            (card,) = await asyncio.to_thread(eventually, watched.pending)
            assert (card["question"], "billing_server.py" in card["summary"]) == ("What should the note say?", True)
            act(card)
            said.append((await call).content[0].text)
        return said

    flags, options = (["--questions", "foldline"], {"elicitation_callback": in_host}) if host_has_forms else ([], {})
    assert session(watched, use, *flags, mode=mode, **options) == ["A: fragile", "decline", "cancel"]
    assert ([status for *_, status in watched.calls()], watched.findings()) == (["ok"] * 3, [])


def test_a_grant_covers_the_same_call(watched):
    async def use(client):
        for _ in range(3):
            await client.call_tool("refund", REFUND)

    watched.answers(grant())
    session(watched, use)
    assert (len(refunds()), [card["folder"] for card in watched.asked]) == (3, [str(Path.cwd())])
