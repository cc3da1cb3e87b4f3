"""`hook HOST --check` on settings files. tests/hosts holds it against the real Codex and Gemini CLI."""

import json
import os
from pathlib import Path

import pytest

from client.tests.console import free_port
from foldline_client.cli.hosts import HOSTS
from foldline_client.cli.main import main


@pytest.fixture
def home(watched, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GEMINI_", "CLAUDE_", "CODEX_", "GITHUB_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GEMINI_CLI_TRUST_WORKSPACE", "true")
    return tmp_path / "home"


@pytest.fixture
def install(home, capsys):
    def install(host, folder=home, handler=(), group=(), **more):
        main(["hook", host, "--print-settings"])
        printed = capsys.readouterr()
        assert str(home / HOSTS[host].file) in printed.err
        settings = json.loads(printed.out)
        (gate,) = settings["hooks"][HOSTS[host].before]
        gate["hooks"][0].update(handler)
        gate.update(group)
        return write(folder / HOSTS[host].file, json.dumps(settings | more))

    return install


@pytest.fixture
def problems(capsys):
    def problems(host):
        code = main(["hook", host, "--check"])
        *lines, verdict = capsys.readouterr().out.splitlines()
        found = " ".join(line for line in lines if line.startswith("problem"))
        assert (code, verdict.startswith("The gate is in place")) == ((1, False) if found else (0, True))
        return found

    return problems


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("host", ["claude-code", "gemini"])
def test_the_printed_settings_pass_and_nothing_is_recorded(console, install, problems, host):
    assert "Add it from --print-settings" in problems(host)
    install(host)
    before = console.api("/runs")
    assert (problems(host), console.api("/runs")) == ("", before)


def test_a_projects_file_is_not_enough_and_its_command_is_not_run(install, problems):
    install("gemini", Path.cwd(), handler={"command": "touch ran; foldline-client hook gemini"})
    assert ("Move it to" in problems("gemini"), Path("ran").exists()) == (True, False)


@pytest.mark.parametrize(
    ("host", "change", "problem"),
    [
        ("claude-code", {"group": {"matcher": "Bash"}}, "Only tools that match 'Bash'"),
        ("claude-code", {"handler": {"if": "Bash(git *)"}}, 'Remove "if"'),
        ("claude-code", {"handler": {"async": True}}, "does not wait"),
        ("claude-code", {"handler": {"command": "/gone/foldline-client hook claude-code"}}, "exited with 127"),
        ("claude-code", {"handler": {"command": "foldline-client hook codex"}}, "says `hook codex`"),
        ("claude-code", {"disableAllHooks": True}, "disableAllHooks"),
        ("claude-code", {"hooks": {"PreToolUse": {"command": "x"}}}, "is not laid out"),
        ("gemini", {"handler": {"timeout": 570}}, "after 0.57 s, but the hook may take 548 s"),
        ("gemini", {"handler": {"command": "foldline-client hook codex"}}, "no denial that Gemini CLI reads"),
        ("gemini", {"handler": {"command": "echo hello; foldline-client hook gemini"}}, "no denial"),
        ("gemini", {"handler": {"name": "gate"}, "hooksConfig": {"disabled": ["gate"]}}, "hooksConfig.disabled"),
    ],
)
def test_a_mistake_in_the_settings_is_named(install, problems, host, change, problem):
    install(host, **change)
    assert problem in problems(host)


def test_only_gemini_takes_comments(install, problems):
    for path in map(install, ("gemini", "claude-code")):
        path.write_text("// Ours\n/* all */" + path.read_text())
    assert (problems("gemini"), "cannot be read as JSON" in problems("claude-code")) == ("", True)


def test_a_wrong_key_and_an_absent_server_are_named(install, problems, monkeypatch):
    install("gemini")
    monkeypatch.setenv("FOLDLINE_KEY", "wrong")
    assert "denies every call" in problems("gemini")
    monkeypatch.setenv("FOLDLINE_URL", f"http://127.0.0.1:{free_port()}")
    assert "cannot be reached" in problems("gemini")


def test_in_github_actions_gemini_needs_the_variables_in_its_settings(install, problems, monkeypatch):
    monkeypatch.setenv("GITHUB_SHA", "abc")
    install("gemini", handler={"env": {}})
    assert "holds no key" in problems("gemini")
    install("gemini")
    assert problems("gemini") == ""


def test_the_longest_rule_says_whether_gemini_trusts_the_folder(home, install, problems, monkeypatch):
    monkeypatch.delenv("GEMINI_CLI_TRUST_WORKSPACE")
    install("gemini")
    assert "does not trust" in problems("gemini")
    rules = {str(Path.cwd().with_name("x")): "TRUST_PARENT"}
    write(home / ".gemini/trustedFolders.json", json.dumps(rules))
    assert problems("gemini") == ""
    write(home / ".gemini/trustedFolders.json", json.dumps({**rules, str(Path.cwd()): "DO_NOT_TRUST"}))
    assert "does not trust" in problems("gemini")


def test_codex_cannot_be_checked_without_codex(home, problems, monkeypatch):
    broken = write(home / "codex", "#!/bin/sh\n")
    monkeypatch.setenv("PATH", str(home))
    assert "no `codex` on PATH" in problems("codex")
    broken.chmod(0o755)
    assert "did not list its hooks" in problems("codex")


@pytest.mark.parametrize("is_personal", [False, True])
def test_a_key_that_can_approve_is_warned_of(console, install, capsys, monkeypatch, is_personal):
    install("claude-code")
    monkeypatch.setenv("FOLDLINE_KEY", console.personal_key if is_personal else console.key)
    assert main(["hook", "claude-code", "--check"]) == 0
    assert ("warning  The key is a person's" in capsys.readouterr().out) == is_personal
