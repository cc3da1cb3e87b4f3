import os
import socket
from pathlib import Path

import pytest

from tests.client.conftest import console, server_command, watched
from tests.hosts.model import Model
from tests.hosts.programs import Codex, Gemini

__all__ = ["console", "server_command", "watched"]


@pytest.fixture(scope="session")
def installed():
    """The folder of the real programs. They are never started where they could reach a network."""
    if "FOLDLINE_HOSTS" not in os.environ or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail("Run these with `make test-hosts`, in its network namespace.")
    return Path(os.environ["FOLDLINE_HOSTS"])


@pytest.fixture
def model():
    with Model() as model:
        yield model
        model.shutdown()


@pytest.fixture
def codex(installed, model, watched, tmp_path):
    return Codex(installed, model, watched, tmp_path)


@pytest.fixture
def gemini(installed, model, watched, tmp_path):
    return Gemini(installed, model, watched, tmp_path)


@pytest.fixture(params=["codex", "gemini"])
def host(request):
    return request.getfixturevalue(request.param)
