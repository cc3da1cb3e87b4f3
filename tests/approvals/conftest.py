from datetime import timedelta

import pytest
from django.utils import timezone

from approvals import policies


@pytest.fixture
def set_policy(project):
    return lambda text: policies.save(project, text, by="cli")


@pytest.fixture
def later(monkeypatch):
    real = timezone.now
    return lambda **delta: monkeypatch.setattr(timezone, "now", lambda: real() + timedelta(**delta))
