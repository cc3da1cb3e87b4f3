"""An MCP server, made with the official SDK, for the proxy to stand in front of."""

import os
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import Elicit, ElicitationResult, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("billing")


class Note(BaseModel):
    text: str


def ask_for_note() -> Elicit[Note]:
    return Elicit("What should the note say?", Note)


@server.tool()
def refund(order: str, amount: int) -> str:
    with Path("refunds.txt").open("a") as refunds:
        refunds.write(f"{order} {amount}\n")
    return f"Refunded {amount} on {order}."


@server.tool()
def get_order(order: str) -> str:
    raise LookupError(order)


@server.tool()
def annotate(order: str, note: Annotated[Note, Resolve(ask_for_note)]) -> str:
    return f"{order}: {note.text}"


@server.tool()
def react(note: Annotated[ElicitationResult[Note], Resolve(ask_for_note)]) -> str:
    return note.action


@server.resource("billing://key")
def key() -> str:
    return os.environ.get("FOLDLINE_KEY", "no key")


if __name__ == "__main__":
    server.run()
