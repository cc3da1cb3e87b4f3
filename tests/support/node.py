"""The Node versions that `make test-typescript` installs."""

import os
import subprocess
from pathlib import Path

from client.tests.console import CLIENT

PACKAGE = CLIENT / "typescript"


def node(version):
    return Path(os.environ["FOLDLINE_NODES"]) / str(version) / "bin" / "node"


def run_with(version, *command, **environment):
    """Run `node` or `npm` of that version, and give what it printed."""
    path = f"{node(version).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, **environment}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()
