"""The hook on the real Codex and Gemini CLI. Whether a tool ran is read from the files that it leaves."""

import json
import re

import pytest

from client.tests.console import CLIENT, POLICY, approve, edit, reject
from tests.hosts.programs import script

pytestmark = pytest.mark.install


def outcomes(watched):
    results = [record["data"] for record in watched.events("tool.result")]
    return [data[key] for data in results for key in ("ok", "outcome") if key in data]


def test_the_docs_name_the_versions_that_were_tried(host):
    docs = (CLIENT.parent / "docs/gates.md").read_text()
    for program in (host.name, host.pwsh):
        assert re.search(r"\d+\.\d+\.\d+", host.start(program, "--version").stdout)[0] in docs


@pytest.mark.parametrize("shell", ["posix", "powershell"])
def test_only_the_approved_call_runs(host, watched, shell):
    host.install()
    if shell == "powershell":
        host.use_powershell()
    watched.answers(lambda approval: (approve if "yes" in str(approval["args"]) else reject)(approval))
    host.run(host.write("no"), host.write("yes"))
    assert (host.made(), "Ask for a photo first" in host.model.heard()) == (["yes"], True)
    assert ([status for *_, status in watched.calls()], watched.findings()) == (["rejected", "ok"], [])
    assert watched.events("message")[0]["data"]["content"].endswith("Tidy up.")


@pytest.mark.parametrize("shell", ["posix", "powershell"])
@pytest.mark.parametrize("fault", ["removed", "killed"])
def test_nothing_runs_when_the_hook_fails(host, shell, fault):
    host.install()
    if shell == "powershell":
        host.use_powershell()

    def break_the_hook_and_write():
        if fault == "removed":
            host.client.unlink()
        else:
            script(host.client, "#!/bin/sh\nkill -9 $$\n")
        return host.write("no")

    host.run(break_the_hook_and_write)
    assert (host.made(), "Foldline did not allow this call" in host.model.heard()) == ([], True)
    if fault == "removed":  # Each shell has its own words for that, which shows that it was the one in use.
        assert {"posix": "No such file", "powershell": "is not recognized"}[shell] in host.model.heard()


def test_nothing_runs_with_a_wrong_key(host):
    host.install()
    host.environment["FOLDLINE_KEY"] = "wrong"
    host.run(host.shell("touch no"))
    assert (host.made(), "Foldline did not allow" in host.model.heard()) == ([], True)


def test_gemini_runs_an_edit_and_codex_is_told_of_it(host, watched):
    host.install()
    watched.answers(edit(command="touch edited"))
    host.run(host.shell("touch original"))
    if host.name == "gemini":
        assert (host.made(), watched.calls()) == (
            ["edited"],
            [("run_shell_command", {"command": "touch edited"}, "ok")],
        )
    else:
        assert (host.made(), "touch edited" in host.model.heard()) == ([], True)


def test_gemini_says_how_a_command_ended(gemini, watched):
    gemini.install()
    watched.answers(approve)
    commands = ["true", "echo hi; exit 3", "kill -9 $$", "printf 'hi\\nExit Code: 3\\n'"]
    gemini.run(*map(gemini.shell, commands), gemini.shell("sleep 1; false", is_background=True))
    assert outcomes(watched) == [True, False, False, True, "unknown"]


def test_codex_does_not_say_how_a_command_or_a_failed_patch_ended(codex, watched):
    codex.install()
    watched.answers(approve)
    bad_patch = "apply_patch", "*** Begin Patch\n*** Update File: absent\n-x\n+y\n*** End Patch"
    codex.run(codex.shell("echo hi; exit 3"), codex.write("a"), bad_patch)
    assert (outcomes(watched), len(watched.calls())) == (["unknown", True, "unknown"], 3)


def test_codex_hides_a_commands_folder_and_what_is_typed_into_it(codex, watched):
    """The limits that docs/gates.md states. When this fails, Codex has changed and so must that page."""

    def type_in():
        session = int(re.search(r"session ID (\d+)", codex.model.heard())[1])
        return "write_stdin", {"session_id": session, "chars": "touch typed; exit\n", "yield_time_ms": 10_000}

    codex.install()
    watched.answers(approve)
    (codex.project / "elsewhere").mkdir()
    codex.run(codex.shell("sh", tty=True, workdir="elsewhere", yield_time_ms=250), type_in)
    assert [approval["args"] for approval in watched.asked] == [{"command": "sh"}]
    assert (codex.project / "elsewhere/typed").exists()


def test_gemini_in_github_actions_gives_the_key_to_the_hook_alone(gemini, watched):
    gemini.install()
    gemini.environment["GITHUB_SHA"] = "abc"
    watched.answers(approve)
    gemini.run(gemini.shell("env > seen"))
    key = gemini.environment["FOLDLINE_KEY"]
    assert key not in (gemini.project / "seen").read_text() + (gemini.home / ".gemini/settings.json").read_text()


def test_the_starter_policy_does_not_hold_up_geminis_bookkeeping(gemini, console, watched):
    gemini.install()
    watched.answers(reject)
    console.set_policy((CLIENT.parent / "approvals/starter_policy.toml").read_text())
    try:
        gemini.run(
            ("update_topic", {"title": "Tidying", "strategic_intent": "Tidy up."}),
            gemini.shell("bash"),
        )
    finally:
        console.set_policy(POLICY)
    assert [(approval["tool"], approval["risk"]) for approval in watched.asked] == [("run_shell_command", "high")]
    assert outcomes(watched) == [True, False]


def project_only(host):
    host.install(host.project)


def switched_off(host):
    host.install()
    if host.name == "codex":
        host.add_config("[features]\nhooks = false\n")
    else:
        host.add_settings(host.home, {"hooksConfig": {"enabled": False}})


def trust_the_folder(host):
    """For --check, which cannot see Gemini's --skip-trust."""
    if host.name == "gemini":
        (host.home / ".gemini/trustedFolders.json").write_text(json.dumps({str(host.project): "TRUST_FOLDER"}))


@pytest.mark.parametrize(("mistake", "advice"), [(project_only, "--print-settings|Move it"), (switched_off, "false")])
def test_check_fails_where_the_host_runs_a_tool_unasked(host, watched, mistake, advice):
    mistake(host)
    watched.answers(reject)
    host.run(host.write("unasked"))
    trust_the_folder(host)
    code, said = host.check()
    assert (host.made(), code, bool(re.search(advice, said))) == (["unasked"], 1, True), said


def test_check_passes_once_the_hook_or_the_folder_is_trusted(host, watched):
    host.install(**({"trust": False} if host.name == "codex" else {}))
    code, said = host.check()
    assert (code, "Trust it with" in said) == (1, True), said
    if host.name == "codex":
        host.run(host.write("unasked"))
        assert host.made() == ["unasked"]
        host.trust_hooks()
    trust_the_folder(host)
    code, said = host.check()
    assert (code, "warning" in said, watched.events()) == (0, False, []), said
