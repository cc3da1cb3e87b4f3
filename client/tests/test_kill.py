import itertools
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from .console import EXAMPLES

AGENT = str(EXAMPLES / "durable_agent.py")
KILLER = str(Path(__file__).with_name("killer.py"))


def entries(folder):
    ledger = folder / "ledger.txt"
    return [line.split()[0] for line in ledger.read_text().splitlines()] if ledger.exists() else []


def kill_and_restart(run, folder, kind, moment):
    """False once there is no such moment left, and the agent ran to its end."""

    def answer(approval):
        if approval["tool"] == "foldline.repeat_step" and "email" in entries(folder):
            return {"decision": "approve", "args": {**approval["args"], "landed": True}}
        return {"decision": "approve"}

    run.answers(answer)
    try:
        first = subprocess.run([sys.executable, KILLER, kind, str(moment), AGENT, run.id], cwd=folder, timeout=60)
        if kind == "write":  # As when it comes back on another machine.
            shutil.rmtree(folder.parent / "spool", ignore_errors=True)
        second = subprocess.run([sys.executable, AGENT, run.id], cwd=folder, capture_output=True, text=True, timeout=60)
    finally:
        run.stop_answering()
    assert first.returncode in (0, -signal.SIGKILL)
    assert (second.stdout, entries(folder)) == ("refunded\n", ["refund", "email"]), (moment, second.stderr)
    view = run.view()
    assert (view["status"], view["state"]["status"], run.findings()) == ("completed", "refunded", []), moment
    assert [message["role"] for message in view["messages"]].count("user") == 1, moment
    assert [each["step"] for each in run.events("step.finished")].count("plan") == 1, moment
    return first.returncode != 0


@pytest.mark.parametrize(("kind", "at_least"), [("line", 15), ("write", 8)])
def test_an_agent_killed_at_each_moment_in_turn_finishes_and_repeats_no_effect(
    console, watched, tmp_path, kind, at_least
):
    for moment in itertools.count(1):
        folder = tmp_path / str(moment)
        folder.mkdir()
        if not kill_and_restart(console.run(f"{watched.id}-{moment}"), folder, kind, moment):
            break
    assert moment > at_least
