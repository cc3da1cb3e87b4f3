"""The client under an admin's masks."""

import contextlib
import json

import pytest

from foldline_client import Run

ACCOUNT = "ACCT-20000001"


class Crash(BaseException):
    pass


@pytest.fixture
def rule(console):
    """It stays for the server's later tests, none of which has such an account."""
    script = (
        "from runs.models import ProjectSettings as S; from accounts.models import Project as P; "
        "S.objects.update_or_create(project=P.objects.get(), defaults={'mask_patterns': ['ACCT-[0-9]{8}']})"
    )
    console.manage("shell", "-c", script)


def test_a_run_resumes_although_a_rule_matches_its_names(rule, watched):
    ran = []

    def charge(idempotency_key):
        ran.append(idempotency_key)
        if len(ran) == 2:
            raise Crash

    for _ in range(2):
        with contextlib.suppress(Crash), Run(watched.id, name=f"Refund {ACCOUNT}") as run:
            run.message(ACCOUNT, f"Refund {ACCOUNT}")
            run.step(f"look up {ACCOUNT}", lambda: ran.append("looked up"))
            run.step(f"charge {ACCOUNT}", charge, repeatable=True)

    assert ran == ["looked up", ran[1], ran[1]]
    assert (watched.view()["status"], watched.findings(), len(watched.events("message"))) == ("completed", [], 1)
    assert ACCOUNT not in json.dumps([watched.events("run.started"), watched.events("message")])
