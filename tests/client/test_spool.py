"""Events reach the spool before their call returns, in any process. The agents are real processes, and really die."""

import hashlib
import json
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from client.tests.console import approve, eventually
from foldline_client import FoldlineError, Run, Unavailable
from foldline_client.cli.main import main
from foldline_client.connection import Connection
from foldline_client.spool import spool_folder

PRELUDE = """
import multiprocessing as mp, os, sys, threading
from foldline_client import Run
from foldline_client.connection import Connection

ID, answering, send = sys.argv[1], threading.Event(), Connection._send
Connection._send = lambda *args: (__name__ != "__main__" or answering.wait()) and send(*args)
if "slow" not in sys.argv:
    answering.set()

def die():
    os.kill(os.getpid(), 9)
"""
needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork.")


@pytest.fixture
def agent(watched):
    """Runs a program. With "slow", the server does not answer it until it sets `answering`."""

    def agent(code, *words, dies=False):
        Path("agent.py").write_text(PRELUDE + code)
        done = subprocess.run(
            [sys.executable, "agent.py", watched.id, *words], capture_output=True, text=True, timeout=90
        )
        assert done.returncode == (-signal.SIGKILL if dies else 0), done.stderr
        return done.stdout.strip()

    return agent


def said(run):
    return [record["data"]["content"] for record in run.events("message")]


def types(run):
    return [record["type"] for record in run.events()]


def spooled():
    return list(spool_folder(Connection()).iterdir())


def test_a_kill_before_the_past_is_read_loses_nothing(agent, watched):
    code = """
with Run(ID) as run:
    for n in range(3):
        run.message("user", n)
        run.tool(lambda: n)()
        run.set_state({"seen": list(range(n + 1))})
    die()
"""
    agent(code, "slow", dies=True)
    assert main(["flush"]) == 0
    assert types(watched) == ["run.started", *["message", "tool.called", "tool.result", "state.changed"] * 3]
    assert (watched.view()["state"], spooled()) == ({"seen": [0, 1, 2]}, [])


@pytest.mark.parametrize("flush", [True, False])
def test_resumes_that_are_killed_early_repeat_nothing_and_keep_what_is_new(agent, watched, flush):
    code = """
with Run(ID) as run:
    run.message("user", "hello")
    run.set_state({"n": 0})
    if "slow" in sys.argv:
        run.message("user", "new")
        die()
    run.step("count", lambda: run.set_state({"n": 1}))
"""
    agent(code)
    for _ in range(2):
        agent(code, "slow", dies=True)
    main(["flush"]) if flush else agent(code)
    assert (said(watched), watched.view()["state"], spooled()) == (["hello", "new"], {"n": 1}, [])
    assert (types(watched).count("run.started"), types(watched).count("state.changed")) == (3 if flush else 4, 2)


def test_a_resume_that_never_reaches_the_server_repeats_nothing(watched, monkeypatch):
    def refuse(*args):
        raise Unavailable("The network is down.")

    with Run(watched.id) as run:
        run.message("user", "hello")
        run.step("one", int)
    with monkeypatch.context() as network:
        network.setattr(Connection, "_send", refuse)
        with Run(watched.id) as run:
            run.obey()
            run.message("user", "hello")
            run.message("user", "hello")
    main(["flush"])
    assert (said(watched), types(watched)[-1], spooled()) == (["hello", "hello"], "run.completed", [])


def test_a_flush_leaves_the_held_events_of_a_living_process_to_it(agent, watched):
    code = """
import subprocess
with Run(ID) as run:
    run.set_state({"n": 1})
    subprocess.run(["foldline-client", "flush"], check=True)
    send(Connection(), ID, "/events", {}, b'{"type": "probe"}', 9)
    answering.set()
    run.flush()
"""
    agent(code, "slow")
    assert (types(watched), watched.findings()) == (["probe", "run.started", "state.changed", "run.completed"], [])


def test_a_spool_of_an_earlier_release_is_sent_first(watched):
    folder, header = spool_folder(Connection()), f"{watched.id}\n".encode()
    folder.mkdir(parents=True)
    for number in range(2):  # Their clock was far ahead.
        name = f"{hashlib.sha256(header).hexdigest()[:16]}-{9 * 10**18 + number:020}-0a1b2c3d.event"
        event = {"id": f"old{number}", "type": "message", "data": {"role": "user", "content": number}}
        (folder / name).write_bytes(header + json.dumps(event).encode())
    with Run(watched.id) as run:
        run.message("user", "new")
    assert (said(watched), spooled()) == ([0, 1, "new"], [])


POOL = """
run = Run(ID)

def work(n, given=None):
    (given or run).tool(lambda: n)()
    (given or run).message("user", n % 2)

if __name__ == "__main__":
    with run:
        run.message("user", "before")
        if "slow" not in sys.argv:
            run.flush()
        with mp.get_context(sys.argv[2]).Pool(2) as pool:
            pool.starmap(work, [(n, run if "passed" in sys.argv else None) for n in range(int(sys.argv[3]))], 1)
        run.message("user", "after")
        answering.set()
        run.step("last", int)
"""


@pytest.mark.parametrize(
    "how",
    [
        pytest.param(["fork"], marks=needs_fork),
        pytest.param(["fork", "slow"], marks=needs_fork),
        ["spawn", "slow"],
        ["spawn", "passed"],
    ],
    ids=" ".join,
)
def test_a_pools_events_are_sent_in_their_place_and_a_resume_adds_only_the_new(agent, watched, how):
    agent(POOL, how[0], "6", *how[1:])
    first, *workers, last = said(watched)
    assert (first, sorted(workers), last) == ("before", [0, 0, 0, 1, 1, 1], "after")
    assert [status for *_, status in watched.calls()] == ["ok"] * 6
    assert (types(watched)[0], types(watched)[-1], spooled()) == ("run.started", "run.completed", [])

    agent(POOL, how[0], "8", *how[1:])
    assert (sorted(said(watched)[8:]), len(watched.calls()), spooled()) == ([0, 1], 14, [])


@needs_fork
def test_a_fork_while_another_thread_is_recording_does_not_hang(agent, watched):
    code = """
from foldline_client.spool import Spool
inside, forked, store = threading.Event(), threading.Event(), Spool._store

def slow_store(*args):
    if threading.current_thread().name == "chatter":
        inside.set()
        forked.wait()
    return store(*args)

Spool._store = slow_store
with Run(ID) as run:
    run.flush()
    chatter = threading.Thread(target=run.message, args=("user", "thread"), name="chatter")
    chatter.start()
    inside.wait()
    child = mp.get_context("fork").Process(target=run.message, args=("user", "child"), daemon=True)
    child.start()
    forked.set()
    child.join(30)
    chatter.join()
    print(child.exitcode)
"""
    assert (agent(code), sorted(said(watched))) == ("0", ["child", "thread"])


@needs_fork
def test_the_state_follows_a_workers_write(agent, watched):
    code = """
def in_worker(state):
    child = mp.get_context("fork").Process(target=run.set_state, args=(state,))
    child.start()
    child.join()

with Run(ID) as run:
    run.set_state({"items": [1, 2, 3]})
    in_worker({"items": [], "by": "worker"})
    print(run.state["by"])
    in_worker({"other": 1})
    run.set_state({"items": [4]})
"""
    assert (agent(code), watched.view()["state"], watched.findings(), spooled()) == ("worker", {"items": [4]}, [], [])


@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_a_gate_with_a_key_runs_once_in_a_worker(agent, watched, method):
    code = """
run = Run(ID)

@run.gate(key=lambda args: args["n"])
def refund(n):
    with open("ran", "a") as ran:
        ran.write(str(n))
    return n

if __name__ == "__main__":
    with run, mp.get_context(sys.argv[2]).Pool(2) as pool:
        run.message("user", "Refund them.")
        print(pool.map(refund, range(3), 1))
"""
    watched.answers(approve)
    assert [agent(code, method), agent(code, method)] == ["[0, 1, 2]"] * 2
    assert (sorted(Path("ran").read_text()), said(watched), watched.findings()) == (list("012"), ["Refund them."], [])


@needs_fork
def test_a_forked_worker_never_gets_the_result_of_anothers_step(agent):
    code = """
from foldline_client import InDoubt
context = mp.get_context("fork")

def work(n, turn):
    turn.wait()
    answering.set()
    try:
        print(run.step("fetch", lambda: n))
    except InDoubt as error:
        print("key=" in str(error))

with Run(ID) as run:
    turns = [context.Event(), context.Event()]
    children = [context.Process(target=work, args=each) for each in enumerate(turns)]
    for child in children:
        child.start()
    answering.set()
    for turn, child in zip(turns, children):
        turn.set()
        child.join()
"""
    assert agent(code, "slow") == "0\nTrue"


def test_a_step_without_a_key_is_refused_in_a_spawned_worker(watched):
    with Run(watched.id) as run, pytest.raises(FoldlineError, match="key="):
        pickle.loads(pickle.dumps(run)).step("charge", int)


@needs_fork
@pytest.mark.parametrize("spool", ["spool", "agent.py"], ids=["on disk", "unwritable"])
def test_a_worker_that_outlives_the_block_sends_its_own_events(agent, watched, monkeypatch, spool):
    code = """
context = mp.get_context("fork")
left = context.Event()
with Run(ID) as run:
    child = context.Process(target=lambda: left.wait() and run.message("user", "late"))
    child.start()
left.set()
child.join()
"""
    monkeypatch.setenv("FOLDLINE_SPOOL", spool)
    agent(code)
    assert eventually(lambda: said(watched), 10) == ["late"]


@needs_fork
def test_a_program_that_forks_into_the_background_still_resumes(agent, watched):
    code = """
with Run(ID) as run:
    if os.fork():
        os._exit(0)
    for n in range(2):
        run.message("user", n)
        run.step("count", lambda: print("ran"))
        run.flush()
"""
    assert [agent(code), agent(code)] == ["ran\nran", ""]
    assert (said(watched), watched.view()["status"], spooled()) == ([0, 1], "completed", [])


@needs_fork
@pytest.mark.parametrize("code", [0, 3])
def test_a_forked_child_that_leaves_the_block_does_not_end_the_run(agent, watched, code):
    agent(f"""
with Run(ID) as run:
    if not (child := os.fork()):
        run.message("user", "child")
        sys.exit({code})
    os.waitpid(child, 0)
    run.message("user", "parent")
""")
    assert types(watched) == ["run.started", "message", "message", "run.completed"]


@needs_fork
@pytest.mark.parametrize(
    ("parent", "child", "endings"),
    [
        ("os._exit(0)", "pass", ["run.completed"]),
        ("os._exit(0)", "1 / 0", ["run.failed"]),
        ("os._exit(0)", "sys.exit()", []),
        ("sys.exit()", "1 / 0", ["run.completed"]),
    ],
)
def test_a_forked_child_ends_the_run_only_for_a_parent_that_vanished(agent, watched, parent, child, endings):
    agent(f"""
with Run(ID) as run:
    run.flush()
    pid = os.getpid()
    if os.fork():
        {parent}
    while os.getppid() == pid:
        threading.Event().wait(0.01)
    {child}
""")
    assert types(watched) == ["run.started", *endings]
