from datetime import timedelta
from typing import Any

from django.core.management import CommandError, CommandParser

from accounts import clock, command, services
from accounts.command import BY, existing_project, existing_user

_MOST_DAYS = 36_500


class Command(command.Command):
    help = "Make, list or revoke API keys."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="make a key and print it")
        add.add_argument("name")
        add.add_argument("--user", help="make a personal key, which acts as this user")
        add.add_argument("--days", type=int, help="let it expire after this many days")
        revoke = actions.add_parser("revoke", help="end a key for good, open connections included")
        revoke.add_argument("name")
        for action in (add, revoke, actions.add_parser("list", help="list a project's keys")):
            command.add_project_option(action)

    def do_add(self, name: str, user: str | None, days: int | None, project: str, **_: Any) -> None:
        if days is not None and not 0 < days <= _MOST_DAYS:
            raise CommandError(f"--days must be from 1 to {_MOST_DAYS}.")
        owner = None if user is None else existing_user(user)
        end = clock.now() + timedelta(days=days) if days else None
        with self.project_to_change(project) as found:
            token = services.add_key(project=found, name=name, user=owner, expires_at=end, by=BY)
        self.say(token)

    def do_revoke(self, name: str, project: str, **_: Any) -> None:
        key = existing_project(project).keys.filter(name__iexact=services.check_name(name, "key")).first()
        if key is None:
            raise CommandError(f"{project} has no key {name!r}. See: foldline key list")
        services.revoke_key(key=key, by=BY)
        self.say(f"Revoked {key.name}.")

    def do_list(self, project: str, **_: Any) -> None:
        for key in existing_project(project).keys.select_related("user").order_by("name"):
            owner = f"user:{key.user.username}" if key.user else "runtime"
            self.say("\t".join([key.name, owner, key.status, f"{key.expires_at:%Y-%m-%d}" if key.expires_at else ""]))
