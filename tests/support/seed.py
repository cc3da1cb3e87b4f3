"""The accounts that tests use. Run as a program, it sets a data folder up and prints their keys and sessions."""

import json
import os

PASSWORD = "correct horse battery"
# Name: project, role and groups.
PEOPLE = {
    "admin": ("default", "admin", []),
    "approver": ("default", "approver", ["finance"]),
    "second": ("default", "approver", ["finance"]),
    "viewer": ("default", "viewer", []),
    "outsider": ("other", "admin", []),
}


def add_person(name):
    """Give the user and a personal key."""
    from accounts import services

    project, role, groups = PEOPLE[name]
    project = services.ensure_project(project)
    user = services.add_member(project=project, name=name, role=role, groups=groups, by="cli").user
    return user, services.add_key(project=project, name=f"{name}-key", user=user, by="cli")


def main():
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    django.setup()
    from django.conf import settings
    from django.contrib.auth.hashers import make_password
    from django.test import Client

    from accounts import command, services

    command.prepare()
    keys = {"runtime": services.add_key(project=services.ensure_project("default"), name="runtime", by="cli")}
    sessions, password = {}, make_password(PASSWORD)
    for name in PEOPLE:
        user, keys[name] = add_person(name)
        user.password = password
        user.save()
        client = Client()
        client.force_login(user)
        sessions[name] = client.cookies[settings.SESSION_COOKIE_NAME].value
    print(json.dumps({"keys": keys, "sessions": sessions}))


if __name__ == "__main__":
    main()
