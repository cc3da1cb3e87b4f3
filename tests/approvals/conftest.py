from datetime import timedelta

import pytest
from django.utils import timezone

from approvals import policies
from tests.support.slack import Slack


@pytest.fixture
def set_policy(project):
    return lambda text: policies.save(project, text, by="cli")


@pytest.fixture
def later(monkeypatch):
    real = timezone.now
    return lambda **delta: monkeypatch.setattr(timezone, "now", lambda: real() + timedelta(**delta))


@pytest.fixture
def slack(settings, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Slack() as slack:
        settings.FOLDLINE_SLACK_API, settings.FOLDLINE_URL = slack.url, "https://example.com/ops"
        yield slack
