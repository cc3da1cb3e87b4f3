import io

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from accounts.models import Project
from runs.models import PROJECT_LOG, Run
from runs.store import record_lines
from tests.support.api import Api


def foldline(words):
    output = io.StringIO()
    call_command(*words.split(), stdout=output)
    return output.getvalue()


def test_a_key_is_made_listed_and_revoked(project):
    api = Api(foldline("key add bot --days 2").strip())
    assert api.get("runs").status_code == 200

    foldline("key revoke bot")

    assert api.get("runs").status_code == 401
    assert foldline("key list").startswith("bot\truntime\trevoked\t20")


def test_disabling_a_user_shuts_them_out_and_is_logged_in_each_project(viewer, outsider):
    foldline("user add viewer --role approver --project other")
    foldline("user disable viewer")

    assert (viewer.get("runs").status_code, viewer.pages.get("/p/other/runs/").status_code) == (401, 302)
    assert ["user.disabled" in list(record_lines.after(run))[-1] for run in Run.objects.filter(slug=PROJECT_LOG)] == [
        True,
        True,
    ]
    foldline("user enable viewer")
    assert viewer.get("runs").status_code == 200


def test_a_reset_ends_sessions_and_prints_a_link(viewer):
    link = foldline("user reset viewer --two-factor").split()[-1]
    assert viewer.pages.get("/p/default/runs/").status_code == 302
    assert "Set your password" in Client().get(link).text


def test_members_are_changed_and_removed(viewer, approver):
    foldline("user change viewer --role admin --group ops")
    foldline("user remove approver")
    assert foldline("user list") == "viewer\tadmin\tactive\tops\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("user disable admin", "only admin of default"),
        ("user reset nobody", "no user 'nobody'"),
        ("user remove nobody", "not a member"),
        ("user add ADMIN --role viewer", "already a member"),
        ("key revoke nothing", "no key 'nothing'"),
        ("key add k --days 0", "--days must be"),
        ("key add k --project Default", "There is a project default"),
        ("user add omar --role viewer --project DEFAULT", "There is a project default"),
        ("key list --project nowhere", "no project 'nowhere'"),
    ],
)
def test_an_error_names_its_cause(admin, words, cause):
    with pytest.raises(CommandError, match=cause):
        foldline(words)


@pytest.mark.parametrize(
    "words", ["key add k", "user add omar --role admin", "policy set approvals/starter_policy.toml"]
)
def test_a_command_says_when_it_makes_a_project(project, words, capsys):
    foldline(f"{words} --project biling")
    assert "Made a new project, biling. If you meant one that was there, use: default." in capsys.readouterr().err
    foldline("key add another --project biling")
    assert "new project" not in capsys.readouterr().err


def test_a_command_that_fails_makes_no_project(viewer):
    with pytest.raises(CommandError, match="not a member"):
        foldline("key add k --user viewer --project biling")
    assert [project.name for project in Project.objects.all()] == ["default"]


def test_stored_projects_that_differ_only_in_case_both_stay_usable(project):
    Project.objects.create(name="Default")
    assert all(foldline(f"key add k --project {name}").startswith("fl_") for name in ("default", "Default"))
