"""`foldline import --watch` beside a real server, on either database."""

import json
import signal

import pytest
from websockets.sync.client import connect

from tests.support.following import append, said, write
from tests.support.servers import Site, eventually

pytestmark = pytest.mark.once


def texts(api, run):
    if run not in [each["run"] for each in api.read("runs")["runs"]]:
        return []
    return [message["content"] for message in api.read(f"runs/{run}/state")["messages"]]


def test_a_growing_file_reaches_an_open_socket_and_half_a_line_is_no_warning(machine, site, serve, tmp_path):
    server, second = serve(site), said("a", "Two")
    log = write(tmp_path / "run.jsonl", said("a", "One") + second[:20])
    watch = machine.watch(site, log)
    headers = {"Authorization": f"Bearer {site.keys['runtime']}"}

    with connect(f"{server.ws_url}/ws/v1/runs/a", additional_headers=headers, proxy=None) as socket:
        assert json.loads(socket.recv(15))["data"]["content"] == "One"
        append(log, second[20:] + second[:9])
        assert json.loads(socket.recv(15))["data"]["content"] == "Two"

    watch.wait_for("a: 1 event added, 1 already there")
    assert watch.stop(signal.SIGINT) == 0
    assert "Warning" not in watch.output


def test_no_file_stops_it_and_each_fault_is_told_once(machine, site, serve, tmp_path):
    api, logs = serve(site).api(), tmp_path / "logs"
    empty, replaced, gone = (write(logs / f"{name}.jsonl", "") for name in ("empty", "replaced", "gone"))
    broken = write(logs / "broken.jsonl", said("broken", "One") + "oops\n" + said("broken", "Two"))
    write(replaced, said("first", "One") + said("first", "Two"))
    watch = machine.watch(site, logs)
    watch.wait_for("broken.jsonl: Line 2")
    eventually(lambda: texts(api, "first") == ["One", "Two"])

    gone.unlink()
    append(broken, said("broken", "Three"))
    write(replaced, said("first", "One"))
    append(empty, said("filled", "Hello"))
    eventually(lambda: texts(api, "filled"))
    write(tmp_path / "draft", said("second", "Hello")).replace(replaced)
    write(logs / "deeper/new.jsonl", said("new", "Hello"))
    eventually(lambda: texts(api, "second") and texts(api, "new"))
    write(broken, said("broken", "Mended"))

    eventually(lambda: texts(api, "broken") == ["Mended"])
    assert texts(api, "first") == ["One", "Two"]
    assert watch.stop() == 0
    assert watch.output.count("broken.jsonl: Line 2") == 1
    assert "Traceback" not in watch.output


def test_a_new_table_of_one_row_needs_no_line_ending(machine, site, tmp_path):
    (tmp_path / "logs").mkdir()
    watch = machine.watch(site, tmp_path / "logs")

    write(tmp_path / "logs/log.csv", "run,event,message\nb,user,One")

    watch.wait_for(r"b: 1 event added \(1 message")
    assert "Passed over" not in watch.output


def test_the_last_row_of_a_table_is_read_once_writing_has_stopped(machine, site, serve, tmp_path):
    api = serve(site).api()
    machine.watch(site, write(tmp_path / "log.csv", "run,event,message\nb,user,One\n"))
    eventually(lambda: texts(api, "b"))

    append(tmp_path / "log.csv", "b,user,Two")

    eventually(lambda: texts(api, "b") == ["One", "Two"])


@pytest.mark.parametrize(
    ("arguments", "error"),
    [(["-"], "cannot follow a pipe"), (["nowhere"], "There is no file"), ([".", "--run", "a"], "give it one file")],
)
def test_what_cannot_be_followed_is_refused(site, arguments, error):
    done = site.run("import", "--watch", *arguments, stdin="", check=False)
    assert (done.returncode, error in done.stderr) == (1, True)


def test_an_outage_of_the_database_is_waited_out(machine, cluster, tmp_path):
    site, log = Site(tmp_path / "data", cluster.url), write(tmp_path / "run.jsonl", said("a", "One"))
    watch = machine.watch(site, log)
    watch.wait_for("a: 1 event added")

    cluster.stop()
    append(log, said("a", "Two"))
    watch.wait_for("Storage is not available")
    cluster.start()

    watch.wait_for("Storage is back")
    assert [each["content"] for each in json.loads(site.run("state", "a").stdout)["messages"]] == ["One", "Two"]
    assert watch.stop() == 0
    assert watch.output.count("Storage is not available") == 1
    assert len(watch.output.splitlines()) == 7, watch.output
