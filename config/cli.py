"""The `foldline` command."""

import os
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import django
from django.core import management
from django.core.exceptions import ImproperlyConfigured

from config import isolation
from config.server import tuning

_APPS = ("config", "accounts", "runs", "approvals")


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    tuning.tune_command()
    try:
        _run(sys.argv[1:])
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


def _run(arguments: list[str]) -> None:
    if arguments in (["--version"], ["version"]):
        print(f"foldline {_version()}")
        return
    if arguments[:1] in (["demo"], ["view"]):
        isolation.isolate(arguments[0])
    if arguments[:1] == ["view"]:
        os.environ["DJANGO_SETTINGS_MODULE"] = "config.view.settings"
    from config import settings  # Django would hide a bad setting behind "unknown command".

    if arguments in ([], ["help"], ["--help"], ["-h"]):
        print(_usage())
        return
    if arguments[0] in ("migrate", "makemigrations", "showmigrations"):  # These do not create the data folder.
        settings.FOLDLINE_DATA.mkdir(mode=0o700, parents=True, exist_ok=True)
    _Commands(["foldline", *arguments]).execute()


class _Commands(management.ManagementUtility):
    def fetch_command(self, subcommand: str) -> management.BaseCommand:
        command = super().fetch_command(subcommand)
        tuning.freeze_imports()
        return command


def _usage() -> str:
    django.setup()
    ours = [(name, app) for name, app in management.get_commands().items() if app in _APPS]
    lines = [
        f"  {name:<10}{management.load_command_class(app, name).help.partition('. ')[0].rstrip('.')}"
        for name, app in sorted(ours, key=lambda command: (_APPS.index(command[1]), command[0]))
    ]
    return "\n".join(
        [
            "Foldline: a run inspector and approval console for AI agents.\n",
            "Usage: foldline COMMAND [OPTIONS]\n",
            *lines,
            "\n`foldline COMMAND --help` gives a command's options.",
            "Settings come from the environment: FOLDLINE_DATA, DATABASE_URL and FOLDLINE_URL are the main ones.",
        ]
    )


def _version() -> str:
    try:
        return metadata.version("foldline")
    except metadata.PackageNotFoundError:  # A checkout that was never installed.
        return str(tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]["version"])
