"""Finds our hooks in each host's settings, and what would keep the host from running them."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

from ..drivers import in_thread
from ..errors import FoldlineError
from ..values import Json, describe
from .hosts import Host

CODEX_SECONDS = 30.0
_OURS = re.compile(r"foldline[-_]client\S*\s+hook\s")
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


@dataclass(frozen=True)
class Handler:
    event: str
    command: str
    matcher: Any
    seconds: float
    path: Path
    in_project: bool
    background: bool = False
    env: dict[str, str] = field(default_factory=dict)
    # Why the host skips it.
    off: str | None = None
    only_if: Any = None  # Claude Code's `if`: a permission rule, outside which the hook does not start.


@dataclass(frozen=True)
class Installed:
    handlers: list[Handler]
    # What turns every hook off.
    problems: list[str]


def home_file(host: Host) -> Path:
    if host.name == "gemini":
        return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), host.file)
    moved = os.environ.get("CODEX_HOME" if host.name == "codex" else "CLAUDE_CONFIG_DIR")
    return Path(moved, Path(host.file).name) if moved else Path.home() / host.file


def find(host: Host, folder: Path) -> Installed:
    """What `host` would load if it were started in `folder`."""
    return {"claude-code": _claude_code, "codex": _codex, "gemini": _gemini}[host.name](host, folder)


def _claude_code(host: Host, folder: Path) -> Installed:
    home, project = home_file(host), folder / host.file
    system = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}
    managed = Path(system.get(sys.platform, "/etc/claude-code"), "managed-settings.json")
    files = {path: _read(path) for path in (home, project, project.with_name("settings.local.json"), managed)}
    problems = []
    value, source = _setting(files, "disableAllHooks")
    if value is True:
        problems.append(f"disableAllHooks is true in {source}.")
    only_managed = files[managed].get("allowManagedHooksOnly")
    handlers = []
    for path, settings in files.items():
        off = f"allowManagedHooksOnly is true in {managed}." if only_managed and path != managed else None
        for event, matcher, entry in _entries(settings, path):
            background = bool(entry.get("async"))
            seconds = _seconds(host, entry)
            in_project = path not in (home, managed)
            env = _strings(_setting({home: files[home], managed: files[managed]}, "env")[0])
            command, only_if = entry["command"], entry.get("if")
            handlers.append(Handler(event, command, matcher, seconds, path, in_project, background, env, off, only_if))
    return Installed(handlers, problems)


def _gemini(host: Host, folder: Path) -> Installed:
    home = home_file(host)
    folders = {"darwin": "/Library/Application Support/GeminiCli", "win32": "C:/ProgramData/gemini-cli"}
    default = Path(folders.get(sys.platform, "/etc/gemini-cli"), "settings.json")
    system = Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or default)
    files = {path: _read(path, comments=True) for path in (home, folder / host.file, system)}
    problems = []
    value, source = _setting(files, "hooksConfig", "enabled")
    if value is False:
        problems.append(f"hooksConfig.enabled is false in {source}.")
    asks_for_trust = _setting({home: files[home], system: files[system]}, "security", "folderTrust", "enabled")[0]
    if not _gemini_trusts(folder, home.with_name("trustedFolders.json"), asks_for_trust is not False):
        problems.append(
            f"Gemini CLI does not trust {folder}, and runs no hook there. "
            "Trust it with /permissions, or set GEMINI_CLI_TRUST_WORKSPACE=true, as --skip-trust does."
        )
    disabled = {
        name: f"hooksConfig.disabled lists it in {path}."
        for path, settings in files.items()
        for name in _setting({path: settings}, "hooksConfig", "disabled")[0] or ()
    }
    handlers = []
    for path, settings in files.items():
        for event, matcher, entry in _entries(settings, path):
            env = {name: _expanded(value) for name, value in _strings(entry.get("env")).items()}
            command, in_project = entry["command"], path not in (home, system)
            off = disabled.get(entry.get("name") or command)
            handlers.append(Handler(event, command, matcher, _seconds(host, entry), path, in_project, env=env, off=off))
    return Installed(handlers, problems)


def _gemini_trusts(folder: Path, rules_file: Path, asks: bool) -> bool:
    forced = os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")
    if forced == "false" or os.environ.get("GEMINI_RESTRICTED_MODE") == "true":
        return False
    if forced == "true" or not asks:
        return True
    rules = _read(Path(os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or rules_file), comments=True)
    for path in sorted(rules, key=len, reverse=True):
        covered = Path(path).parent if rules[path] == "TRUST_PARENT" else Path(path)
        if folder.resolve().is_relative_to(covered.resolve()):
            return rules[path] in ("TRUST_FOLDER", "TRUST_PARENT")
    return False


def _expanded(value: str) -> str:
    """Gemini CLI replaces $NAME, ${NAME} and ${NAME:-default} in its settings."""

    def replace(match: re.Match[str]) -> str:
        found, default = os.environ.get(match[1] or match[2]), match[3]
        if default is not None:
            return found or default
        return match[0] if found is None else found

    return re.sub(r"\$(?:(\w+)|\{([^}]+?)(?::-([^}]*))?\})", replace, value)


def _codex(host: Host, folder: Path) -> Installed:
    """Ask Codex itself. Its trust in a hook is a hash that only it can compute."""
    listed = codex_hooks(str(folder))
    handlers = []
    for hook in listed["hooks"]:
        if not _OURS.search(hook.get("command") or ""):
            continue
        off = None
        if not hook["enabled"]:
            off = "it is turned off. Turn it on with /hooks."
        elif hook["trustStatus"] not in ("trusted", "managed"):
            off = "it is new or changed. Trust it with /hooks."
        event, path = hook["eventName"][0].upper() + hook["eventName"][1:], Path(hook["sourcePath"])
        in_project, background = hook["source"] == "project", bool(hook.get("async"))
        handlers.append(
            Handler(
                event, hook["command"], hook.get("matcher"), hook["timeoutSec"], path, in_project, background, off=off
            )
        )
    problems = [f"{error['path']}: {error['message']}" for error in listed["errors"]]
    if not handlers and any(_entries(_read(home_file(host)), home_file(host))):
        why = " ".join(listed["warnings"]) or "Look for `hooks = false` under [features] in a config.toml."
        problems.append(f"Codex does not load {home_file(host)}. {why}")
    return Installed(handlers, problems)


def codex_hooks(folder: str) -> Json:
    if (codex := shutil.which("codex")) is None:
        raise FoldlineError("There is no `codex` on PATH, and only Codex can say whether it trusts the hook.")
    messages = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "foldline-client", "version": "1"}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [folder]}},
    ]
    pipe = subprocess.PIPE
    server = subprocess.Popen([codex, "app-server"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    stdin, stdout = cast(IO[bytes], server.stdin), cast(IO[bytes], server.stdout)

    def ask() -> Json:
        stdin.write("".join(f"{json.dumps(message)}\n" for message in messages).encode())
        stdin.flush()
        return next((reply for reply in map(json.loads, stdout) if reply.get("id") == 2), {})

    try:
        reply = in_thread(ask).result(CODEX_SECONDS)
    except Exception as error:
        reply = {"error": {"message": describe(error)}}
    finally:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            stdin.close()
            server.wait(5)
        server.terminate()
    if "result" not in reply:
        why = reply.get("error", {}).get("message", "it ended without an answer")
        raise FoldlineError(f"`codex app-server` did not list its hooks: {why}")
    return cast(Json, reply["result"]["data"][0])


def _read(path: Path, comments: bool = False) -> Json:
    try:
        text = path.read_text("utf-8")
        settings = json.loads(_STRING_OR_COMMENT.sub(lambda match: match[1] or "", text) if comments else text)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise FoldlineError(f"{path} cannot be read as JSON in UTF-8: {error}") from None
    if not isinstance(settings, dict):
        raise FoldlineError(f"{path} does not hold a JSON object.")
    return settings


def _setting(files: dict[Path, Json], *keys: str) -> tuple[Any, Path | None]:
    """A setting's value in the last file that has it, and that file."""
    for path in reversed(files):
        value: Any = files[path]
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value, path
    return None, None


def _entries(settings: Json, path: Path) -> list[tuple[str, Any, Json]]:
    """The event, matcher and entry of each of our hooks."""
    try:
        return [
            (event, group.get("matcher"), entry)
            for event, groups in settings.get("hooks", {}).items()
            if event[:1].isupper()  # Gemini CLI once kept switches here too.
            for group in groups
            for entry in group["hooks"]
            if entry.get("type") == "command" and _OURS.search(entry["command"])
        ]
    except (AttributeError, KeyError, TypeError):
        raise FoldlineError(f'"hooks" in {path} is not laid out as --print-settings shows.') from None


def _seconds(host: Host, entry: Json) -> float:
    timeout = entry.get("timeout")
    return timeout / host.units_a_second if isinstance(timeout, (int, float)) else host.default_seconds


def _strings(value: Any) -> dict[str, str]:
    return {name: str(item) for name, item in value.items()} if isinstance(value, dict) else {}
