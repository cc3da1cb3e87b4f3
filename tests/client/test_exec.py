import signal
import subprocess

import pytest

from client.tests.console import EXAMPLES, SECRET, approve, edit, eventually, free_port, reject
from foldline_client.cli.execute import KEPT_BYTES


@pytest.fixture
def command(watched):
    return lambda *more: ["foldline-client", "exec", "--run", watched.id, *more]


def finish(command, **options):
    return subprocess.run(command, capture_output=True, timeout=60, **options)


def test_a_command_runs_once_and_its_outcome_is_recorded(watched, command, tmp_path):
    watched.answers(approve)
    gated = command("--id", "a", "--", "sh", "-c", r"cat >> ran; printf 'out\377'; echo err >&2; exit 3")
    first, second = finish(gated, input=b"x"), finish(gated, input=b"x")
    assert (first.returncode, first.stdout, second.returncode, second.stdout) == (3, b"out\xff", 3, b"")
    assert (tmp_path / "ran").read_text() == "x"
    (result,) = watched.events("tool.result")
    assert result["data"]["result"] == {"exit_code": 3, "stdout": "out\ufffd", "stderr": "err\n"}
    assert watched.findings() == []

    other = finish(command("--id", "a", "--", "touch", "other"))
    assert (other.returncode, (tmp_path / "other").exists()) == (77, False)
    assert b"another command" in other.stderr


def test_the_release_example_survives_being_retried(console, watched, tmp_path):
    release = console.run(f"release-{watched.id}")
    jobs = [subprocess.Popen(["sh", EXAMPLES / "release.sh", watched.id]) for _ in range(2)]
    release.decide(eventually(release.pending)[0], approve)
    assert 0 in [job.wait() for job in jobs]
    assert (tmp_path / "released.txt").read_text() == f"{watched.id}\n"


def test_an_edited_command_runs_in_place_of_the_original(watched, command):
    watched.answers(edit(command="echo 'dry run'"))
    assert finish(command("--", "echo", "for real")).stdout == b"dry run\n"


def test_a_secret_reaches_the_command_and_not_the_log(watched, command):
    watched.answers(approve)
    assert finish(command("--", "echo", SECRET)).stdout.decode().strip() == SECRET
    assert SECRET not in str(watched.events())


@pytest.mark.parametrize("answer", [reject, edit(command="'unclosed"), edit(command=7)])
def test_a_command_that_is_not_allowed_exits_77(watched, command, tmp_path, answer):
    watched.answers(answer)
    assert finish(command("--", "touch", "ran")).returncode == 77
    assert (not (tmp_path / "ran").exists(), watched.findings()) == (True, [])


@pytest.mark.parametrize("options", [[], ["--id", "a"]], ids=["unnamed", "named"])
def test_the_card_says_why_an_edited_command_did_not_run(watched, command, options):
    watched.answers(edit(command="'unclosed"))
    finish(command(*options, "--", "true"))
    assert (watched.card()["outcome"], "not a command line" in watched.card()["reason"]) == ("not run", True)


@pytest.mark.parametrize("setting", [{}, {"FOLDLINE_KEY": "wrong"}, {"FOLDLINE_KEY": ""}, {"FOLDLINE_URL": None}])
def test_silence_and_errors_exit_77(watched, command, tmp_path, monkeypatch, setting):
    for name, value in setting.items():
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}" if value is None else value)
    assert finish(command("--timeout", "0.3", "--", "touch", "ran")).returncode == 77
    assert (not (tmp_path / "ran").exists(), watched.pending()) == (True, [])


def test_a_named_request_can_be_answered_between_two_waits(watched, command):
    gated = command("--id", "a", "--timeout", "1", "--", "true")
    assert finish(gated).returncode == 77
    watched.decide(watched.pending()[0], approve)
    assert finish(gated).returncode == 0


def test_a_command_that_never_reported_back_is_not_run_again(watched, command, tmp_path):
    watched.answers(approve)
    gated = command("--id", "a", "--", "sh", "-c", "echo x >> ran; kill -9 $PPID")
    assert (finish(gated).returncode, finish(gated).returncode) == (-signal.SIGKILL, 77)
    assert (tmp_path / "ran").read_text() == "x\n"


def test_long_output_passes_whole_and_is_recorded_cut(watched, command):
    watched.answers(approve)
    assert finish(command("--", "seq", "300000")).stdout.count(b"\n") == 300_000
    recorded = watched.events("tool.result")[0]["data"]["result"]["stdout"]
    assert (recorded[:4], "bytes left out" in recorded, recorded[-7:]) == ("1\n2\n", True, "300000\n")


def test_a_cut_in_long_output_leaves_no_part_of_a_secret(watched, command, tmp_path):
    lines = "a line.\n" * (KEPT_BYTES // 8 - 2)
    (tmp_path / "output").write_text(f"{lines}{SECRET}\n{lines}{SECRET}\n{lines}")
    watched.answers(approve)
    finish(command("--", "cat", "output"))
    recorded = watched.events("tool.result")[0]["data"]["result"]["stdout"]
    assert recorded.replace(lines, "") == f"\n[{len(lines) + 2 * len(SECRET) + 2} bytes left out]\n"


def test_the_commands_own_flags_are_its_own(watched, command):
    watched.answers(approve)
    assert finish(command("--", "echo", "--id", "--", "a  b", "$HOME")).stdout == b"--id -- a  b $HOME\n"


def test_a_missing_program_exits_127(watched, command):
    watched.answers(approve)
    assert finish(command("--", "./not-there")).returncode == 127
