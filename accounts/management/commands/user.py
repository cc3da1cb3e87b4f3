import sys
from typing import Any

from django.core.management import CommandError, CommandParser

from accounts import command, one_time_links, server_address, services
from accounts.command import BY, existing_project, existing_user
from accounts.models import Role, User


class Command(command.Command):
    help = "Add, list, change, remove, disable or reset users."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="add a user to a project")
        change = actions.add_parser("change", help="set a member's role and groups")
        remove = actions.add_parser("remove", help="remove a member from a project, and revoke their keys in it")
        listing = actions.add_parser("list", help="list a project's members")
        disable = actions.add_parser("disable", help="shut a user out of every project")
        enable = actions.add_parser("enable", help="let a disabled user back in")
        reset = actions.add_parser("reset", help="sign a user out, clear their password and print a link to set one")
        for action in (add, change, remove, disable, enable, reset):
            action.add_argument("name")
        for action in (add, change):
            action.add_argument("--role", required=True, choices=Role.values)
            action.add_argument("--group", action="append", default=[], help="a group that policy rules can name")
        for action in (add, change, remove, listing):
            command.add_project_option(action)
        add.add_argument("--password-stdin", action="store_true", help="read the password, in place of printing a link")
        reset.add_argument("--two-factor", action="store_true", help="also remove their second factor")

    def do_add(self, name: str, role: str, group: list[str], password_stdin: bool, project: str, **_: Any) -> None:
        password = sys.stdin.readline().rstrip("\r\n") if password_stdin else None
        if password == "":
            raise CommandError("The password on standard input is empty.")
        is_new = services.find_user(name) is None
        with self.project_to_change(project) as found:
            user = services.add_member(project=found, name=name, role=role, groups=group, password=password, by=BY).user
        self.say(f"Added {user.username} to {project} as {role}.")
        if not is_new:
            self.say("They had an account already, and sign in as before.")
        elif password is None:
            self._say_link(user)

    def do_change(self, name: str, role: str, group: list[str], project: str, **_: Any) -> None:
        services.change_member(project=existing_project(project), name=name, role=role, groups=group, by=BY)
        self.say(f"{name} is now {role} in {project}, in {'the groups ' + ', '.join(group) if group else 'no group'}.")

    def do_remove(self, name: str, project: str, **_: Any) -> None:
        services.remove_member(project=existing_project(project), name=name, by=BY)
        self.say(f"Removed {name} from {project}.")

    def do_list(self, project: str, **_: Any) -> None:
        for member in existing_project(project).memberships.select_related("user").order_by("user__username"):
            status = "active" if member.user.is_active else "disabled"
            self.say("\t".join([member.user.username, member.role, status, ",".join(member.groups)]))

    def do_disable(self, name: str, **_: Any) -> None:
        services.set_active(user=existing_user(name), is_active=False, by=BY)
        self.say(f"Disabled {name}.")

    def do_enable(self, name: str, **_: Any) -> None:
        services.set_active(user=existing_user(name), is_active=True, by=BY)
        self.say(f"Enabled {name}.")

    def do_reset(self, name: str, two_factor: bool, **_: Any) -> None:
        user = existing_user(name)
        if not user.is_active:
            raise CommandError(f"{user.username} is disabled. First run: foldline user enable {user.username}")
        services.reset(user=user, second_factor=two_factor, by=BY)
        self._say_link(user)

    def _say_link(self, user: User) -> None:
        base_url = server_address.for_links()
        self.say(f"{user.username} sets a password here, once: {base_url}{one_time_links.for_password(user, BY)}")
