"""Starts the real hosts with a scratch home, no telemetry and a scripted model. Their own prompts are off, so
only the hook stands between the model and the tool."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from foldline_client.cli.hosts import HOSTS

# A folder name that each shell would misread unquoted.
AWKWARD = "Ann's $HOME (x86) & ‘é’ `a` #1"


class Program:
    def __init__(self, installed, model, watched, folder):
        self.model, self.watched, self.folder = model, watched, folder
        self.home, self.project = folder / "home", folder / "project"
        self.project.mkdir()
        self.pwsh = installed / "powershell/powershell/pwsh"
        self.prefix = []
        self.environment = {
            **{name: os.environ[name] for name in ("FOLDLINE_URL", "FOLDLINE_KEY", "FOLDLINE_SPOOL")},
            "PATH": f"{installed / 'node_modules/.bin'}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "POWERSHELL_TELEMETRY_OPTOUT": "1",
            "POWERSHELL_UPDATECHECK": "Off",
        }
        self.client = script(
            folder / AWKWARD / "foldline-client",
            f"#!{sys.executable}\nimport sys\nsys.path.insert(0, {os.environ['PYTHONPATH']!r})\n"
            "from foldline_client.cli.main import main\nsys.exit(main())\n",
        )
        self.configure()

    def start(self, *command):
        options = {"env": self.environment, "cwd": self.project, "stdin": subprocess.DEVNULL, "timeout": 120}
        return subprocess.run([*self.prefix, *command], capture_output=True, text=True, **options)

    def install(self, folder=None):
        printed = self.start(self.client, "hook", self.name, "--print-settings", "--run", self.watched.id)
        self.add_settings(folder or self.home, json.loads(printed.stdout))

    def add_settings(self, folder, settings):
        path = folder / HOSTS[self.name].file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))

    def check(self):
        done = self.start(self.client, "hook", self.name, "--check")
        return done.returncode, done.stdout + done.stderr

    def run(self, *calls):
        self.model.script = list(calls)
        done = self.start(*self.command)
        assert (done.returncode, self.model.script) == (0, []), done.stderr

    def made(self):
        return sorted(path.name for path in self.project.iterdir() if not path.name.startswith("."))


class Codex(Program):
    name = "codex"
    command = ("codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "Tidy up.")

    def configure(self):
        self.add_config(
            'model = "gpt-5.5"\nmodel_provider = "scripted"\ncheck_for_update_on_startup = false\n'
            "[analytics]\nenabled = false\n[feedback]\nenabled = false\n"
            f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{self.model.url}/v1"\n'
        )

    def add_config(self, text):
        (self.home / ".codex").mkdir(parents=True, exist_ok=True)
        with (self.home / ".codex/config.toml").open("a") as file:
            file.write(text)

    def install(self, folder=None, trust=True):
        super().install(folder)
        if trust:
            self.trust_hooks()

    def trust_hooks(self):
        """Store what /hooks stores."""
        code = (
            f"import json, sys; sys.path.insert(0, {os.environ['PYTHONPATH']!r})\n"
            "from foldline_client.cli.installed_hooks import codex_hooks\n"
            f"print(json.dumps(codex_hooks({str(self.project)!r})))"
        )
        for hook in json.loads(self.start(sys.executable, "-c", code).stdout)["hooks"]:
            self.add_config(f'[hooks.state.{json.dumps(hook["key"])}]\ntrusted_hash = "{hook["currentHash"]}"\n')

    def use_powershell(self):
        """Codex starts hooks in the account's shell, so give it a passwd file of its own, in a mount namespace."""
        passwd = self.folder / "passwd"
        passwd.write_text(f"root:x:0:0::{self.home}:{self.pwsh}\n")
        self.prefix = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/passwd && exec "$@"', passwd]

    def shell(self, command, **more):
        return "exec_command", {"cmd": command, **more}

    def write(self, name):
        return "apply_patch", f"*** Begin Patch\n*** Add File: {name}\n+hello\n*** End Patch"


class Gemini(Program):
    name = "gemini"
    command = ("gemini", "--skip-trust", "--yolo", "--model", "gemini-2.5-flash", "--prompt", "Tidy up.")

    def configure(self):
        self.environment |= {"GEMINI_API_KEY": "none", "GOOGLE_GEMINI_BASE_URL": self.model.url}
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "telemetry": {"enabled": False},
        }
        self.add_settings(self.home, settings)

    def use_powershell(self):
        """Gemini CLI picks PowerShell only on Windows. This `bash` starts it with the command that Windows gets."""
        command = '"$2; if (\\$LASTEXITCODE -ne 0) { exit \\$LASTEXITCODE }"'
        text = f"#!/bin/sh\nexec {shlex.quote(str(self.pwsh))} -NoProfile -NonInteractive -Command {command}\n"
        bash = script(self.folder / "shells/bash", text)
        self.environment["PATH"] = f"{bash.parent}{os.pathsep}{self.environment['PATH']}"

    def shell(self, command, **more):
        return "run_shell_command", {"command": command, **more}

    def write(self, name):
        return "write_file", {"file_path": name, "content": "hello\n"}


def script(path: Path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path
