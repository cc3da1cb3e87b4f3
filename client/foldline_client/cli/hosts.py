"""The hook protocol of each coding agent (a host): Claude Code, Codex and Gemini CLI. No I/O."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from ..adapters.edits import edit_error
from ..values import Json, present, same
from . import results, shell_command

# How much longer the host's time-out is than the hook's own deadline.
MARGIN_SECONDS = 30
VARIABLES = ("FOLDLINE_URL", "FOLDLINE_KEY", "FOLDLINE_SPOOL")


class Reply(NamedTuple):
    """The exit code is always 0. PowerShell would turn any other into 1, on which the hosts run the tool."""

    stdout: str = ""
    stderr: str = ""


class Host:
    """Claude Code's protocol, and the base class of the others."""

    name, title = "claude-code", "Claude Code"
    file = ".claude/settings.json"
    next_step = ""
    before = "PreToolUse"
    after: tuple[str, ...] = ("PostToolUse", "PostToolUseFailure")
    prompt = "UserPromptSubmit"
    # The event at the end of a turn, if the host leaves some calls without an `after` event.
    turn_end: str | None = None
    # The tool by which the model asks its user, if a hook can give the answer.
    question_tool: str | None = "AskUserQuestion"
    units_a_second = 1
    default_seconds = 60.0
    environment: Json | None = None

    @property
    def recorded(self) -> tuple[str, ...]:
        """The events that are recorded, and decide nothing."""
        return (*self.after, self.prompt, *filter(None, [self.turn_end]))

    def vet(self, tool: str, asked: Json, approved: Json) -> None:
        """Raise if the host cannot be made to run exactly `approved`."""

    def allow(self, reason: str, edited: Json | None) -> Reply:
        return self._decision("allow", reason, {} if edited is None else {"updatedInput": edited})

    def deny(self, reason: str) -> Reply:
        return self._decision("deny", reason, {})

    def reason_denied(self, stdout: str) -> str | None:
        """The reason in a hook's output, if the host would read that output as a denial."""
        try:
            reply = json.loads(stdout)
            reason = reply.get("reason") or reply["hookSpecificOutput"]["permissionDecisionReason"]
        except (AttributeError, LookupError, TypeError, ValueError):
            return None
        return str(reason) if reply == json.loads(self.deny(reason).stdout) else None

    def outcome(self, event: Json) -> Json:
        return results.of_claude_code(event)

    def settings(self, command: str, timeout: float) -> Json:
        def entry(event: str, command: str, seconds: float) -> list[Json]:
            units = round(seconds * self.units_a_second)
            handler = present(type="command", command=command, timeout=units, env=self.environment)
            return [present(matcher=".*" if event in (self.before, *self.after) else None, hooks=[handler])]

        gate = entry(self.before, shell_command.or_block(command), timeout + MARGIN_SECONDS)
        recorders = {event: entry(event, command, MARGIN_SECONDS) for event in self.recorded}
        return {"hooks": {self.before: gate, **recorders}}

    def _decision(self, decision: str, reason: str, more: Json) -> Reply:
        output = {"hookEventName": self.before, "permissionDecision": decision, "permissionDecisionReason": reason}
        return _json_reply({"hookSpecificOutput": {**output, **more}})


class Codex(Host):
    name, title = "codex", "Codex"
    file = ".codex/hooks.json"
    next_step = ", trust it with /hooks (Codex skips it until then)"
    after = ("PostToolUse",)
    turn_end = "Stop"
    question_tool = None

    def vet(self, tool: str, asked: Json, approved: Json) -> None:
        # Deny any edit: a release that does not know `updatedInput` counts the hook as failed, and runs the original.
        if not same(asked, approved):
            raise edit_error(f"{self.title} cannot apply an edit", tool, approved)

    def allow(self, reason: str, edited: Json | None) -> Reply:
        return Reply()

    def outcome(self, event: Json) -> Json:
        return results.of_codex(event)


class Gemini(Host):
    name, title = "gemini", "Gemini CLI"
    file = ".gemini/settings.json"
    before = "BeforeTool"
    after = ("AfterTool",)
    prompt = "BeforeAgent"
    question_tool = None
    units_a_second = 1000
    # In GitHub Actions a hook inherits only a fixed list of variables. Gemini fills these in as it loads its settings.
    environment = {name: f"${{{name}:-}}" for name in VARIABLES}

    def vet(self, tool: str, asked: Json, approved: Json) -> None:
        # Deny an edit that removes an argument: Gemini merges ours over the model's, so it would stay.
        if asked.keys() - approved.keys():
            raise edit_error(f"{self.title} cannot remove an argument", tool, approved)

    def allow(self, reason: str, edited: Json | None) -> Reply:
        edit = {"hookSpecificOutput": {"hookEventName": self.before, "tool_input": edited}}
        return _json_reply({"decision": "allow", **({} if edited is None else edit)})

    def deny(self, reason: str) -> Reply:
        return _json_reply({"decision": "deny", "reason": reason})

    def outcome(self, event: Json) -> Json:
        return results.of_gemini(event)


def _json_reply(document: Any) -> Reply:
    return Reply(stdout=json.dumps(document))


HOSTS = {host.name: host for host in (Host(), Codex(), Gemini())}
