import json
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from approvals.models import Delivery, Target
from approvals.notifications import new_failures, outbox
from runs.models import Failure, Run
from tests.support.logs import call, result


@pytest.fixture
def announce(monkeypatch):
    """`announce(seconds)` lets that time pass, runs the job as two servers would, and gives the new messages."""
    real, passed, seen = timezone.now, [timedelta()], []
    monkeypatch.setattr(timezone, "now", lambda: real() + passed[0])
    monkeypatch.setattr(new_failures, "_done_until", 0)

    def run(seconds=11):
        passed[0] += timedelta(seconds=seconds)
        new_failures.announce()
        new_failures._done_until = 0
        new_failures.announce()
        new = list(Delivery.objects.exclude(pk__in=seen).order_by("pk"))
        seen.extend(each.pk for each in new)
        return [outbox._message(each) for each in new]

    return run


@pytest.fixture
def target(project):
    Target.objects.create(project=project, name="old", notify_on=["requested", "escalated", "decided"])
    return Target.objects.create(project=project, name="chat", notify_on=["failures"])


def ended(error, **fields):
    return {"type": "run.failed", "error": error, **fields}


def titles(messages):
    return [each["title"] for each in messages]


def test_a_new_group_is_told_once_as_inert_masked_text_with_a_link(target, runtime, announce, settings):
    settings.FOLDLINE_URL = "https://example.com"
    error = f"@all *stop* sk-ant-api03-{'aB3' * 30}"
    for run in "ab":
        runtime.append(run, call("c"), result("c", error=error), ended(error))
    assert announce(1) == []

    [message] = announce()

    [group] = runtime.read("failures")["failures"]
    url = f"https://example.com/p/default/failures/{group['id']}/"
    assert message["title"] == "New failure: refund: ＠all ∗stop∗ ‹masked›"
    assert message["text"] == f"First seen in run a in default, at step 2\n{url}"
    data = {"project": "default", "id": group["id"], "title": group["title"], "run": "a", "seq": 2, "url": url}
    assert json.loads(message["json"])["data"] == data
    assert Delivery.objects.get().target == target

    runtime.append("c", call("c"), result("c", error=error))
    runtime.send("runs/a/fork", {"run": "fork"})
    call_command("rebuild")
    assert announce() == []
    Failure.objects.update(group="0" * 16)  # As a release with other rules would.
    assert announce() == []


def test_what_was_known_or_imported_or_taken_back_is_not_told(target, runtime, announce):
    Target.objects.update(notify_on=[])
    runtime.append("before", ended("Known before anyone asked"))
    assert announce() == []
    target.save()
    for name, fields in (
        ("Old", {"time": "2020-01-01T00:00:00Z"}),
        ("Undated", {}),
        ("Followed", {"time": timezone.now().isoformat()}),
    ):
        runtime.send("imports", "\n".join(map(json.dumps, [{"type": "run.started"}, ended(name, **fields)])), run=name)
    runtime.append("again", ended("Old"))
    runtime.append("resumed", ended("Passing"), {"type": "run.started"})

    assert titles(announce()) == ["New failure: Followed"]


def test_nothing_is_told_until_an_upgrade_has_caught_up(target, runtime, announce):
    runtime.append("r", ended("Disk full"))
    Run.objects.update(versions="")
    assert announce() == []
    call_command("rebuild")
    assert titles(announce()) == ["New failure: Disk full"]


def test_a_flood_of_groups_is_bounded(target, runtime, announce):
    errors = [{"type": "error", "message": f"Unknown word {'z' * length}"} for length in range(1, 31)]
    runtime.append("r", *errors[:4])
    assert len(announce()) == 4
    runtime.append("r", *errors[4:20])
    assert titles(announce())[5:] == [f"New failure: Unknown word {'z' * 10}", "More new failures"]
    runtime.append("r", *errors[20:29])
    assert announce() == []

    assert announce(3600) == []
    runtime.append("r", *errors[29:], errors[25])
    assert len(announce()) == 1
