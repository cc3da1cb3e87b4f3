import re
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from accounts import services
from accounts.models import Key, Membership, User
from runs.models import PROJECT_LOG, Run
from runs.store import record_lines
from tests.support.api import Api

HERE = "/p/default/settings"


def shown(response, name):
    return re.search(f'<code id="{name}">(.*?)</code>', response.text)[1]


def trail(project="default"):
    return "\n".join(record_lines.after(Run.objects.get(project__name=project, slug=PROJECT_LOG)))


def test_a_key_is_shown_once_and_stored_as_a_hash(admin):
    token = shown(admin.pages.post(f"{HERE}/keys/", {"name": "bot", "kind": "runtime", "days": "7"}), "token")

    assert Api(token).append("r", {"type": "x"})["appended"] == 1
    kept = [admin.pages.get(f"{HERE}/keys/").text, trail(), list(Key.objects.values()), admin.pages.session.load()]
    assert token not in str(kept)
    assert timedelta(days=6) < Key.objects.get(name="bot").expires_at - timezone.now() < timedelta(days=7)


def test_a_key_ends_when_it_expires_or_is_revoked_and_its_name_stays_taken(admin, runtime, viewer):
    Key.objects.filter(name="viewer-key").update(expires_at=timezone.now())
    admin.pages.post(f"{HERE}/keys/runtime/revoke/")

    assert [api.get("runs").status_code for api in (runtime, viewer)] == [401, 401]
    assert "project.key.revoked" in trail()
    assert "never reused" in admin.pages.post(f"{HERE}/keys/", {"name": "Runtime", "kind": "runtime"}).text


def test_a_viewer_manages_only_their_own_personal_keys(viewer, approver, runtime):
    page = viewer.pages.post(f"{HERE}/keys/", {"name": "mine", "kind": "personal"})
    assert Api(shown(page, "token")).post("runs/r/events", {"type": "x"}).status_code == 403
    assert "approver-key" not in page.text

    viewer.pages.post(f"{HERE}/keys/", {"name": "writer", "kind": "runtime"})
    assert not Key.objects.filter(name="writer").exists()
    revoked = [viewer.pages.post(f"{HERE}/keys/{name}/revoke/") for name in ("mine", "runtime", "approver-key", "%00")]
    assert [response.status_code for response in revoked] == [302, 404, 404, 404]


def test_a_member_is_invited_changed_and_removed(admin):
    invited = admin.pages.post(f"{HERE}/members/", {"name": "omar", "role": "viewer", "groups": "ops, finance"})
    omar = Client()
    omar.post(shown(invited, "link"), {"password1": "plum staple river", "password2": "plum staple river"})
    key = Api(shown(omar.post(f"{HERE}/keys/", {"name": "omars", "kind": "personal"}), "token"))
    assert Membership.objects.get(user__username="omar").groups == ["finance", "ops"]

    admin.pages.post(f"{HERE}/members/omar/", {"role": "approver", "groups": ""})
    assert key.append("r", {"type": "x"})["appended"] == 1

    admin.pages.post(f"{HERE}/members/omar/remove/")
    assert omar.get("/p/default/runs/").status_code == 404
    admin.pages.post(f"{HERE}/members/", {"name": "omar", "role": "admin", "existing": "on"})
    assert key.get("runs").status_code == 401
    assert all(f"project.member.{what}" in trail() for what in ("added", "changed", "removed"))


@pytest.mark.parametrize(("route", "answers"), [("admin/", {"role": "viewer"}), ("admin/remove/", {})])
def test_a_project_keeps_one_admin(admin, project, route, answers):
    assert "only admin" in admin.pages.post(f"{HERE}/members/{route}", answers, follow=True).text
    assert admin.pages.get(f"{HERE}/members/").status_code == 200

    services.add_member(project=project, name="omar", role="admin", by="cli")
    assert admin.pages.post(f"{HERE}/members/{route}", answers).url == "/"
    assert admin.pages.get(f"{HERE}/members/").status_code in (403, 404)


def test_an_existing_account_is_added_only_on_purpose(admin, outsider):
    assert (
        "An account has this name" in admin.pages.post(f"{HERE}/members/", {"name": "Outsider", "role": "admin"}).text
    )
    missing = admin.pages.post(f"{HERE}/members/", {"name": "outsidr", "role": "admin", "existing": "on"})
    assert "No account has this name" in missing.text
    assert Membership.objects.filter(project__name="default").count() == 1


def test_an_admin_gets_no_link_for_another_projects_user(admin, outsider):
    assert admin.pages.post(f"{HERE}/members/outsider/link/").status_code == 404
    added = admin.pages.post(f"{HERE}/members/", {"name": "outsider", "role": "viewer", "existing": "on"}, follow=True)
    assert "/accounts/link/" not in added.text
    assert admin.pages.post(f"{HERE}/members/outsider/link/").status_code == 403

    Membership.objects.filter(project__name="other").delete()
    assert admin.pages.post(f"{HERE}/members/outsider/link/").status_code == 403


def test_a_link_dies_when_its_user_joins_a_project_that_is_not_the_issuers(admin, viewer, outsider):
    link = shown(admin.pages.post(f"{HERE}/members/viewer/link/"), "link")
    assert Client().get(link).status_code == 200

    outsider.pages.post("/p/other/settings/members/", {"name": "viewer", "role": "approver", "existing": "on"})

    assert Client().get(link).status_code == 410


def test_whoever_makes_a_project_is_its_admin_and_a_taken_name_gives_nothing(admin, outsider):
    assert admin.pages.post(f"{HERE}/projects/", {"name": "billing"}).url == "/p/billing/settings/keys/"
    assert "project.created" in trail("billing")
    for name, cause in (("Other", "is taken"), ("a/b", "cannot name a project")):
        assert cause in admin.pages.post(f"{HERE}/projects/", {"name": name}).text
    held = User.objects.get(username="admin").memberships.values_list("project__name", "role")
    assert sorted(held) == [("billing", "admin"), ("default", "admin")]


def test_a_group_with_a_space_is_refused_and_not_split(admin, approver):
    form = {"name": "omar", "role": "viewer", "groups": "ops, customer support"}
    for route in ("", "approver/"):
        assert "Write customer-support" in admin.pages.post(f"{HERE}/members/{route}", form, follow=True).text
    assert sorted(Membership.objects.values_list("groups", flat=True)) == [[], ["finance"]]
