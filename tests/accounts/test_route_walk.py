"""Calls every route in routes.py as everyone, and checks that the table has them all."""

import json
import re
from datetime import timedelta

import pytest
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from django.db import transaction
from django.test import Client
from django.urls import get_resolver
from django.utils import timezone
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from accounts import one_time_links, services
from accounts.models import Key, Membership, Project
from approvals.models import ApprovalRow, GrantRow, PolicyVersion, StandIn, Target
from approvals.slack.models import SlackTarget
from config import asgi
from runs.models import PROJECT_LOG, Failure, Run
from tests.accounts.routes import ANYONE, API, OUTSIDER, PAGES, SIGNED_IN, SOCKETS, STRANGER

pytestmark = pytest.mark.once
PRIVATE = "confidential"  # The id of the run that is walked. Nobody outside its project may see it in a list.
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
# By a route's last part: a body that gets each call as far as the question of who is calling.
BODIES = {
    "events": {"type": "x"},
    "fork": {"at": 1, "run": "forked"},
    "control": {"action": "pause", "reason": "walk"},
    "approvals": {"id": "another", "tool": "refund"},
    "decision": {"decision": "approve", "digest": "0"},
    "claim": {"claimant": "a token for one attempt"},
}


def patterns(entries, prefix="/"):
    for entry in entries:
        if hasattr(entry, "url_patterns"):
            yield from patterns(entry.url_patterns, prefix + str(entry.pattern))
        else:
            yield re.sub(r"\(\?P(<\w+>).*?\)|[$^]|(?<=<)\w+:", r"\1", prefix + str(entry.pattern))


def by_path(table):
    routes = {}
    for line, callers in table.items():
        *methods, path = line.split()
        routes.setdefault(path, {}).update(dict.fromkeys(methods, callers))
    return routes


ROUTES = by_path(API | PAGES)


def test_every_route_and_socket_is_listed():
    assert set(patterns(get_resolver().url_patterns)) == ROUTES.keys()
    assert set(patterns(asgi.SOCKETS)) == SOCKETS.keys()


@pytest.fixture
def callers(runtime, viewer, approver, admin, outsider):
    for person in (viewer, approver, admin, outsider):  # Or the pages about second factors have nothing to show.
        TOTP.activate(person.user, generate_totp_secret())
        RecoveryCodes.activate(person.user)
    return {"runtime": runtime, "viewer": viewer, "approver": approver, "admin": admin, "outsider": outsider}


@pytest.fixture
def values(project, runtime, admin, approver):
    """What goes in place of each parameter. The approval, the stand-in and the notification target share an id."""
    runtime.append(PRIVATE, {"type": "run.started", "change": {"snapshot": {"a": 1}}})
    runtime.append(PRIVATE, {"type": "model.responded"}, {"type": "error"})
    target = Target.objects.create(project=project, name="chat", kind="webhook", encrypted="", notify_on=[])
    SlackTarget.objects.create(target=target, workspace="T1", workspace_name="Acme")
    runtime.ask(PRIVATE, str(target.pk), tool="refund", args={})
    grant = approver.decide(runtime.ask(PRIVATE, "granted", tool="test"), grant={"scope": "run"}).json()["gave_grant"]
    period = {"starts_at": timezone.now(), "ends_at": timezone.now() + timedelta(days=1)}
    project.stand_ins.create(pk=target.pk, absent=approver.user, user=admin.user, **period)
    PolicyVersion.objects.create(project=project, version=1, text="", by="cli")
    member = services.add_member(project=project, name="runtime", role="viewer", by="cli")
    token = one_time_links.for_password(member.user, "cli").split("/")[3]
    named = {"project": "default", "run": PRIVATE, "name": "runtime", "file": "audit.csv", "version": 1}
    named |= {"grant": grant["id"], "group": Failure.objects.get().group}
    return named | {"id": target.pk, "approval": target.pk, "token": token}


def call(method, route, values, caller):
    client, headers = Client(), caller.headers if caller else {}
    path = re.sub(r"<(\w+)>", lambda found: str(values[found[1]]), route)
    if route.endswith("/blame"):
        path += "?path=/state"
    if route in by_path(API):
        body = json.dumps(BODIES.get(route.rpartition("/")[2], {}))
        return client.generic(method, path, body, "application/json", headers=headers)
    if hasattr(caller, "user"):
        client.force_login(caller.user)
    return client.generic(method, path, "", "application/x-www-form-urlencoded", headers=headers)


def is_denied(response, route):
    to_sign_in = response.get("Location", "").startswith("/accounts/login/") and "logout" not in route
    return to_sign_in or response.status_code in (401, 403, 404)


def stored(*, with_project_log):
    runs = Run.objects.filter(project__name="default").exclude(slug=None if with_project_log else PROJECT_LOG)
    tables = (
        runs,
        *(model.objects for model in (ApprovalRow, GrantRow, StandIn, Membership, Key, Project, PolicyVersion, Target)),
    )
    return [list(rows.order_by("pk").values()) for rows in tables]


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_lets_in_those_listed_and_nobody_else(route, callers, values):
    before = {with_project_log: stored(with_project_log=with_project_log) for with_project_log in (True, False)}
    for method, allowed in ROUTES[route].items():
        for name in sorted(ANYONE):
            with transaction.atomic():
                response = call(method, route, values, callers.get(name))
                content, case = response.getvalue(), (method, name, response.status_code)
                assert response.status_code < 500, case
                assert response.status_code != 405, case
                assert is_denied(response, route) == (name not in allowed), (*case, content[:300])
                if name not in allowed:
                    assert stored(with_project_log=True) == before[True], case
                elif method == "GET":  # An export is noted in the project's own log, and that is all.
                    assert stored(with_project_log=False) == before[False], case
                if name in (STRANGER, OUTSIDER) and "<run>" not in route:
                    assert PRIVATE.encode() not in content, case
                transaction.set_rollback(True)


def test_no_route_takes_a_method_that_is_not_listed(admin, values):
    for route, listed in ROUTES.items():
        if all(callers not in (ANYONE, SIGNED_IN, set()) for callers in listed.values()):
            for method in set(METHODS) - listed.keys():
                assert call(method, route, values, admin).status_code == 405, (method, route)


@pytest.mark.parametrize("route", SOCKETS)
def test_a_socket_lets_in_those_listed_and_nobody_else(server, route):
    url = server.ws_url + route.replace("<project>", "default").replace("<run>", PRIVATE)
    server.api().append(PRIVATE, {"type": "theirs"})
    server.api(OUTSIDER).append(PRIVATE, {"type": "own"})

    def first_frame(name):
        headers = {"Authorization": f"Bearer {server.site.keys.get(name)}"}
        headers["Cookie"] = f"foldline_session={server.site.sessions.get(name)}"
        try:
            with connect(url, origin=server.url, additional_headers=headers, proxy=None) as socket:
                return socket.recv(20)
        except InvalidStatus:
            return ""

    frames = {name: first_frame(name) for name in ANYONE}
    assert {name for name, frame in frames.items() if frame} == SOCKETS[route]
    assert "theirs" not in frames[OUTSIDER]
