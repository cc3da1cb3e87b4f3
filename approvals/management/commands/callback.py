from typing import Any

from django.core.management import CommandError, CommandParser

from accounts import command
from accounts.command import BY, existing_project
from approvals.notifications import callbacks, targets


class Command(command.Command):
    help = "Allow, list or remove the prefixes under which a runtime key may be called back."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="allow a prefix, and print the secret that its callbacks are signed with")
        remove = actions.add_parser("remove", help="remove a prefix, and the callbacks that wait for it")
        for action in (add, remove):
            action.add_argument("key", help="the name of a runtime key")
            action.add_argument("prefix", help="such as https://agent.example.com/wake")
        for action in (add, remove, actions.add_parser("list", help="list a project's prefixes")):
            command.add_project_option(action)

    def do_add(self, key: str, prefix: str, project: str, **_: Any) -> None:
        self.say(callbacks.allow(existing_project(project), key, prefix, by=BY))

    def do_remove(self, key: str, prefix: str, project: str, **_: Any) -> None:
        allowed = callbacks.prefixes(existing_project(project))
        if not (found := [each for each in allowed if (each.name.lower(), each.prefix) == (key.lower(), prefix)]):
            raise CommandError(f"The key {key!r} has no such prefix. See: foldline callback list")
        targets.remove(found[0], by=BY)
        self.say(f"Removed {prefix}.")

    def do_list(self, project: str, **_: Any) -> None:
        for target in callbacks.prefixes(existing_project(project)):
            self.say(f"{target.name}\t{target.prefix}")
