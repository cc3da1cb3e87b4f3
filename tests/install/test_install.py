"""The product as a user installs it: from a wheel or a git URL, into an environment of its own. `make test-install`."""

import re
import subprocess

import pytest

from tests.install.environments import empty_environment, pip, uv_install
from tests.support.api import Api
from tests.support.servers import ROOT, Server, Site, eventually

pytestmark = pytest.mark.install


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return empty_environment(tmp_path_factory.mktemp("environment"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_server_sets_itself_up_and_does_its_job(programs, tmp_path, source):
    pip(programs, "uninstall", "--yes", "foldline")
    if source == "wheel":
        pip(programs, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        [wheel] = tmp_path.glob("*.whl")
        uv_install(programs, "--constraint", ROOT / "constraints.txt", wheel)
    else:
        pip(programs, "install", "--constraint", ROOT / "constraints.txt", f"git+{ROOT.as_uri()}")
    site = Site(tmp_path / "data")
    site.program = [programs / "foldline"]
    server = Server(site)
    try:
        http = server.start().http
        link = eventually(lambda: re.search(r"http://\S+/link/\S+", server.log.read_text()))[0]
        form = {"csrfmiddlewaretoken": http.get(link).cookies["foldline_csrf"], "username": "first"}
        http.post(link, data=form | dict.fromkeys(("password1", "password2"), "plum staple river"))
        runtime = Api(site.run("key", "add", "agent").stdout.strip(), http)
        runtime.append("r", {"type": "state.changed", "change": {"merge": {"total": 120}}})
        runtime.ask("r", "a", tool="refund", change={"merge": {"total": 0}})

        for route in ("runs/", "runs/r/", "approvals/", "audit/", "settings/policy/?from=starter"):
            page = http.get(f"/p/default/{route}").raise_for_status().text
            assets = re.findall(r'<(?:script|link)[^>]* (?:src|href)="([^"]+)"', page)
            assert assets
            assert all(asset.startswith("/static/") and http.get(asset).status_code == 200 for asset in assets)
        assert "approval.requested" in site.run("export", "r", "--format", "csv").stdout
        assert (site.folder / "secret").stat().st_mode & 0o077 == 0
    finally:
        server.stop()


def test_the_client_installs_alone_from_the_git_url(tmp_path):
    programs = empty_environment(tmp_path)
    pip(programs, "install", f"git+{ROOT.as_uri()}#subdirectory=client")

    assert [line.split()[0] for line in pip(programs, "freeze").splitlines()] == ["foldline-client"]
    assert "exec" in subprocess.check_output([programs / "foldline-client", "--help"], text=True)
