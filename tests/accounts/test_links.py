from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from accounts import one_time_links, services
from accounts.models import Membership, Ticket, User

GOOD = {"password1": "plum staple river", "password2": "plum staple river"}


def signed_in(client):
    return client.get("/p/default/runs/").status_code == 200


def test_the_first_admin_is_made_by_the_form_and_not_by_looking_at_it(client, project):
    link, earlier = one_time_links.for_first_admin(), one_time_links.for_first_admin()
    assert [client.get(link).status_code for _ in range(2)] == [200, 200]

    assert client.post(link, {"username": "ines", **GOOD}).status_code == 302

    assert Membership.objects.get(user__username="ines").role == "admin"
    assert signed_in(client)
    assert one_time_links.for_first_admin() is None
    for used in (link, earlier):
        assert Client().post(used, {"username": "omar", **GOOD}).status_code == 410


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        ({"username": "in es"}, "cannot name a user"),
        ({"username": "VIEWER"}, "already"),
        ({"password2": "other"}, "differ"),
        ({"password1": "password", "password2": "password"}, "too common"),
    ],
)
def test_a_mistake_in_the_form_leaves_the_link_working(client, viewer, answers, cause):
    link = one_time_links.for_first_admin()
    assert cause in client.post(link, {"username": "ines", **GOOD, **answers}).text
    assert client.post(link, {"username": "ines", **GOOD}).status_code == 302


def test_a_new_password_ends_old_sessions_and_uses_the_link_up(client, admin):
    earlier, link = (one_time_links.for_password(admin.user, "cli") for _ in range(2))
    assert client.get(earlier).status_code == 410

    client.post(link, GOOD)

    assert User.objects.get(username="admin").check_password(GOOD["password1"])
    assert signed_in(client)
    assert not signed_in(admin.pages)
    assert "foldline user reset" in Client().get(link).text


def test_the_demo_link_signs_in_once(client, approver):
    link = one_time_links.issue(Ticket.Purpose.SIGN_IN, approver.user)
    Client().head(link)

    assert client.get(link).url == "/p/default/runs/"
    assert signed_in(client)
    assert Client().get(link).status_code == 410


def test_links_die_with_time_and_with_their_user(client, viewer):
    old = one_time_links.for_first_admin()
    Ticket.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    link = one_time_links.for_password(viewer.user, "cli")
    services.set_active(user=viewer.user, is_active=False, by="cli")

    assert "Start the server again" in client.get(old).text
    assert client.get(link).status_code == 410


def test_a_link_dies_when_its_owner_changes_the_password(client, viewer):
    services.set_password(user=viewer.user, password="old and forgotten", by="cli")
    client.force_login(viewer.user)
    link = one_time_links.for_password(viewer.user, "cli")

    client.post("/accounts/password/change/", {"oldpassword": "old and forgotten", **GOOD})

    assert Client().get(link).status_code == 410
