from typing import Any

from django.core.management import CommandError, CommandParser

from accounts import command, services
from accounts.models import User


class Command(command.Command):
    help = "Manage API keys."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_subparsers(dest="action", required=True).add_parser("add", help="make a key and print it")
        add.add_argument("name")
        add.add_argument("--user", help="make a personal key, which acts as this user")
        command.add_project_option(add)

    def run(self, name: str, user: str | None, project: str, **options: Any) -> None:
        owner = User.objects.filter(username__iexact=user).first() if user else None
        if user and owner is None:
            raise CommandError(f"There is no user {user!r}. Add them with: foldline user add")
        self.say(services.add_key(project=services.ensure_project(project), name=name, user=owner, by=command.BY))
