import os
import sys

import pytest

from client.tests.console import CLIENT
from client.tests.fixtures import background, console, watched

__all__ = ["background", "console", "watched"]


@pytest.fixture(scope="session")
def server_command():
    """A server of their own, since these tests kill it."""
    installed = os.environ.get("FOLDLINE_BIN")
    return [installed] if installed else [sys.executable, str(CLIENT.parent / "manage.py")]
