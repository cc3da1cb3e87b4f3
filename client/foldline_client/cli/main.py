"""Parses the command line and turns errors into exit codes."""

from __future__ import annotations

import argparse
import logging
import math
import sys
from collections.abc import Sequence
from pathlib import Path

from ..connection import Connection
from ..errors import FoldlineError
from ..outbox import Outbox
from ..spool import Spool, spool_folder, spooled_runs
from ..waiting import Patience, log
from . import execute, hook, hosts, mcp, shell_command, sync


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["hook"] and words[-1] == shell_command.STRAY_ARGUMENT:
        words.pop()
    options = _parser().parse_args(words)
    logging.basicConfig(format="foldline: %(message)s", level=logging.WARNING)
    try:
        code: int = options.handler(options)
    except (FoldlineError, OSError) as error:
        log.error("%s", error)
        return 1
    except KeyboardInterrupt:
        return 130
    return code


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="foldline-client",
        description="Make commands and tool calls wait for approval. Reads FOLDLINE_URL and FOLDLINE_KEY.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, handler: object, help: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=help, description=help, allow_abbrev=False)
        sub.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="the longest wait for a decision")
        sub.set_defaults(handler=handler)
        return sub

    sub = command("exec", execute.main, "Ask, then run a command once. Exits 77 when it was not allowed.")
    sub.add_argument("--run", required=True, metavar="ID")
    sub.add_argument("--id", help="names this action: under the same id it never runs twice")
    sub.add_argument("--tool", default="exec", help="the name that policy rules match (default: exec)")
    sub.add_argument("--summary", help="a sentence for the reviewer")
    sub.add_argument("command", nargs="+", metavar="COMMAND", help="the command and its arguments, after --")

    sub = command("hook", hook.main, "Gate and record a coding agent's tool calls. Reads the host's JSON on stdin.")
    sub.add_argument("host", choices=list(hosts.HOSTS))
    sub.add_argument("--run", metavar="ID", help="default: the host's name and its session id")
    sub.add_argument(
        "--questions",
        choices=["foldline", "host"],
        default="foldline",
        help="where Claude Code's AskUserQuestion is answered (default: foldline)",
    )
    mode = sub.add_mutually_exclusive_group()
    mode.add_argument("--print-settings", action="store_true", help="print the settings to paste, and exit")
    mode.add_argument("--check", action="store_true", help="say whether the gate is in place here; exits 1 if not")

    sub = command("sync", sync.main, "Follow a JSON Lines log, and append each decision back to it.")
    sub.add_argument("file", type=Path, metavar="FILE")
    sub.add_argument("--run", metavar="ID", help="default: the file's name")
    sub.add_argument("--once", action="store_true", help="exit when the file is sent and its requests are answered")

    sub = command("mcp", mcp.main, "Gate and record the tool calls of a stdio MCP server.")
    sub.add_argument("--run", metavar="ID", help="default: a new run")
    sub.add_argument(
        "--questions",
        choices=["auto", "foldline", "host"],
        default="auto",
        help="where the server's forms are answered (default: auto, in Foldline if the host cannot show them)",
    )
    sub.add_argument("command", nargs="+", metavar="COMMAND", help="the server and its arguments, after --")

    sub = command("flush", _flush, "Send the events that were spooled while the server was away.")
    sub.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="default: this server's and key's spool")
    return parser


def _seconds(text: str) -> float:
    try:
        if 0 <= (seconds := float(text)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


def _flush(options: argparse.Namespace) -> int:
    connection = Connection()
    if options.folder and not options.folder.is_dir():
        raise FoldlineError(f"There is no folder {options.folder}.")
    folder = options.folder or spool_folder(connection)
    runs = spooled_runs(folder)
    failed = False
    for run in runs:
        try:
            Outbox(connection, run, Spool(folder, run)).flush(Patience(options.timeout, outage=5))
            print(f"Sent the spooled events of {run}.")
        except FoldlineError as error:
            log.error("%s: %s", run, error)
            failed = True
    if not runs:
        print("Nothing is spooled.")
    return int(failed)
