"""Empty virtual environments, and the dependencies that pyproject.toml declares."""

import subprocess
import sys
import tomllib
import venv

from packaging.requirements import Requirement

from tests.support.servers import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DEPENDENCIES = [Requirement(text) for text in PROJECT["dependencies"]]


def empty_environment(folder):
    """Create one, and return its `bin` folder."""
    venv.create(folder, symlinks=True)
    return folder / "bin"


def pip(programs, *arguments):
    command = [sys.executable, "-m", "pip", "--python", programs / "python", *arguments]
    return subprocess.check_output(command, cwd=programs, text=True)


def uv_install(programs, *arguments):
    """For many packages, which take pip half a minute."""
    command = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", programs / "python", *arguments]
    subprocess.check_call(command, cwd=programs)


def lowest_version(requirement):
    [version] = [bound.version for bound in requirement.specifier if bound.operator == ">="]
    return version
