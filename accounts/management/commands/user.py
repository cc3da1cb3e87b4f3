import sys
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser

from accounts import command, services, tickets
from accounts.models import Role, Ticket


class Command(command.Command):
    help = "Manage users."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_subparsers(dest="action", required=True).add_parser("add", help="add a user to a project")
        add.add_argument("name")
        add.add_argument("--role", required=True, choices=Role.values)
        add.add_argument("--group", action="append", default=[], help="a group that policy rules can name")
        add.add_argument(
            "--password-stdin", action="store_true", help="read the password; else print a link to set one"
        )
        command.add_project_option(add)

    def run(self, name: str, role: str, group: list[str], password_stdin: bool, project: str, **options: Any) -> None:
        password = sys.stdin.readline().rstrip("\r\n") if password_stdin else None
        if password == "":
            raise CommandError("The password on standard input is empty.")
        member = services.add_member(
            project=services.ensure_project(project),
            name=name,
            role=role,
            groups=group,
            password=password,
            by=command.BY,
        )
        self.say(f"Added {member.user.username} to {project} as {role}.")
        if not member.user.has_usable_password():
            link = tickets.issue(Ticket.Purpose.SET_PASSWORD, member.user)
            self.say(f"They set their password here, once: {settings.FOLDLINE_URL or 'http://127.0.0.1:8000'}{link}")
