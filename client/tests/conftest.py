import os

import pytest

from .fixtures import background, console, watched
from .replaying import world

__all__ = ["background", "console", "watched", "world"]

# No framework may report anywhere from a test.
os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    OTEL_SDK_DISABLED="true",
    DO_NOT_TRACK="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)


@pytest.fixture(scope="session")
def server_command():
    return [os.environ.get("FOLDLINE_BIN", "foldline")]
