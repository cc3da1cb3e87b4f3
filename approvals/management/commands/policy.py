from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from accounts import command
from accounts.models import Project
from approvals import policies
from approvals.core import policy_file
from runs.management import base


class Command(base.Command):
    help = "Check a policy file, or put it in force."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=("set", "check"))
        parser.add_argument("file", type=Path)
        command.add_project_option(parser)

    def run(self, action: str, file: Path, project: str, **options: Any) -> None:
        try:
            text = file.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise CommandError(f"{file} is not UTF-8, which TOML requires.") from None
        policy = policy_file.check(text)
        rules = f"{len(policy.rules)} rule{'s' * (len(policy.rules) != 1)}"
        if action == "set":
            with self.project_to_change(project) as changed:
                saved = policies.save(changed, text, by=command.BY)
            self.say(f"Version {saved.version} of {project}'s policy is in force, with {rules}.")
        else:
            self.say(f"The policy is valid, with {rules}.")
        for found in Project.objects.filter(name=project):
            for warning in policies.warnings_for(found, policy):
                self.remark(f"Warning: {warning}")
