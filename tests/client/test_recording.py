import asyncio
import socket
import subprocess
import threading

import pytest

from client.tests.console import SECRET, eventually, free_port
from foldline_client import ConfigurationError, Run, ServerError, Unavailable, Unrestorable
from foldline_client.connection import Connection

SEND = Connection._send


def refuse(*args):
    raise Unavailable("The network is down.")


def test_a_run_records_messages_calls_and_state(watched):
    with Run(watched.id, name="Support", tags=["eu"], actor="billing") as run:

        @run.tool
        def get_order(order, fresh=False):
            return {"total": 2**70}

        run.message("user", "Where is it?")
        state = {"order": get_order("A-1"), "notes": []}
        run.set_state(state)
        state["notes"].append("late")
        run.set_state(state)
        run.set_state(state)
        run.model_response("m", "On its way.", input_tokens=7, output_tokens=3)
        run.result = "answered"

    view = watched.view()
    assert (view["status"], view["state"], view["usage"]["input_tokens"]) == ("completed", state, 7)
    assert [message["content"] for message in view["messages"]] == ["Where is it?", "On its way."]
    assert watched.calls() == [("get_order", {"order": "A-1", "fresh": False}, "ok")]
    _, second = watched.events("state.changed")
    assert second["change"] == {"patch": [{"op": "add", "path": "/notes/0", "value": "late"}]}
    assert watched.events("run.completed")[0]["data"] == {"result": "answered"}
    assert (watched.api()["name"], watched.findings()) == ("Support", [])


def test_an_error_fails_the_call_and_the_run_and_still_reaches_the_caller(watched):
    async def agent():
        async with Run(watched.id) as run:

            @run.tool
            async def lookup(order):
                raise LookupError(order)

            await lookup("A-1")

    with pytest.raises(LookupError):
        asyncio.run(agent())
    assert watched.calls() == [("lookup", {"order": "A-1"}, "failed")]
    assert watched.events("run.failed")[0]["data"] == {"error": "LookupError: A-1"}


def test_events_from_many_threads_all_arrive_in_each_threads_order(watched):
    with Run(watched.id) as run:

        def chatter(who):
            for number in range(200):
                run.message(who, number)

        threads = [threading.Thread(target=chatter, args=(who,)) for who in "abcd"]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        run.flush()
    messages = watched.view()["messages"]
    for who in "abcd":
        assert [each["content"] for each in messages if each["role"] == who] == list(range(200))


def test_events_recorded_while_the_server_is_away_arrive_later(console, watched, tmp_path):
    other = console.run(f"{watched.id}-other")
    with Run(watched.id) as outlasting:
        with console.away():
            outlasting.message("user", "kept")
            with Run(other.id) as ended_meanwhile:
                ended_meanwhile.set_state({"n": 1})
                ended_meanwhile.set_state({"n": 2})
        eventually(lambda: watched.events("message"))
    assert other.events() == []

    subprocess.run(["foldline-client", "flush"], check=True)

    assert (other.view()["status"], other.view()["state"]) == ("completed", {"n": 2})
    assert list((tmp_path / "spool").glob("*/*")) == []


def test_the_next_start_sends_what_the_last_one_left(console, watched, monkeypatch):
    monkeypatch.setattr(Connection, "_send", refuse)
    with Run(watched.id) as run:
        run.message("user", "first")
    monkeypatch.setattr(Connection, "_send", SEND)
    with Run(watched.id) as run:
        run.message("user", "second")
    assert [message["content"] for message in watched.view()["messages"]] == ["first", "second"]


def test_a_batch_whose_reply_was_lost_is_not_recorded_twice(watched, monkeypatch):
    lost = []

    def lose_first_reply(self, run, route, query, body, timeout):
        reply = SEND(self, run, route, query, body, timeout)
        if body and b"once" in body and not lost:
            lost.append(reply)
            refuse()
        return reply

    monkeypatch.setattr(Connection, "_send", lose_first_reply)
    with Run(watched.id) as run:
        run.message("user", "once")
        run.flush()
    assert lost
    assert len(watched.events("message")) == 1


def test_recording_does_not_wait_for_a_server_that_never_answers(watched, monkeypatch):
    monkeypatch.setattr("foldline_client.run.CLOSING_SECONDS", 0.1)
    silent = socket.create_server(("127.0.0.1", 0))
    with silent, Run(watched.id, url=f"http://127.0.0.1:{silent.getsockname()[1]}") as run:
        run.set_state({"n": 1})
        assert run.tool(lambda: "done")() == "done"
        assert run.state == {"n": 1}


def test_a_refused_event_is_set_aside_and_the_rest_arrive(watched, tmp_path):
    with Run(watched.id) as run:
        run.message("user", "before")
        run.event("approval.approved", {"approval": "forged"})
        run.message("user", "after")
    assert [event["type"] for event in watched.events()][1:4] == ["message", "error", "message"]
    assert "forged" in next((tmp_path / "spool").glob("*/*.refused")).read_text()


def test_a_spool_that_cannot_be_written_falls_back_to_memory(watched, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FOLDLINE_SPOOL", str(tmp_path / "file"))
    with Run(watched.id) as run:
        run.message("user", "hello")
    assert len(watched.events("message")) == 1


def test_a_wrong_key_never_breaks_recording_but_flush_says_so(watched):
    with Run(watched.id, key="wrong") as run:
        run.message("user", "hello")
        with pytest.raises(ServerError) as refusal:
            run.flush()
    assert refusal.value.status == 401


def test_a_revert_is_noticed_even_under_a_later_change_of_our_own(watched):
    with Run(watched.id) as run:
        run.set_state({"a": 1})
        run.set_state({"a": 2})
        run.flush()
        watched.control("revert", to=watched.events("state.changed")[0]["seq"])
        run.set_state({"a": 2, "b": 1})
        run.obey()
        assert run.state == watched.view()["state"] == {"a": 1, "b": 1}


def test_a_masked_state_is_not_passed_off_as_real(watched):
    with Run(watched.id) as run:
        run.set_state({"token": SECRET})
        run.flush()
        assert run.state == {"token": SECRET}
    with Run(watched.id) as run, pytest.raises(Unrestorable, match="masked"):
        _ = run.state


@pytest.mark.parametrize(
    ("options", "named"),
    [({"id": "no spaces"}, "run id"), ({"url": "localhost:8000"}, "FOLDLINE_URL"), ({"key": "\n"}, "FOLDLINE_KEY")],
)
def test_bad_settings_are_named(options, named):
    with pytest.raises(ConfigurationError, match=named):
        Run(**{"url": f"http://127.0.0.1:{free_port()}", "key": "k", **options})
