"""The server on the lowest declared version of every direct dependency. Run it with `make test-lowest`.

Many libraries are imported on first use, so starting is not enough: the test uses each of them once.
"""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.benchmarks.workloads import otlp_requests
from tests.install.environments import DEPENDENCIES, empty_environment, lowest_version, uv_install
from tests.support.api import Api
from tests.support.seed import PASSWORD
from tests.support.servers import ROOT, Site, eventually
from tests.support.wire import follow

pytestmark = pytest.mark.install

POLICY = '[[rule]]\nname = "large"\ntool = "refund"\nwhen = "args.amount > 500"\naction = "review"\nrisk = "high"\n'
TABLE = "time;type;role;content\n1 March 2026 09:30;message;user;Où est le café que j'ai commandé à Genève ?\n"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lowest")
    programs = empty_environment(folder / "environment")
    lowest = [f"{each.name}=={lowest_version(each)}" for each in DEPENDENCIES]
    uv_install(programs, "--refresh-package", "foldline", ROOT, *lowest)
    return programs


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.paths.add(self.path)
        self.send_response(200)
        self.end_headers()


@pytest.fixture
def receiver():
    """Takes notifications on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        receiver.paths, receiver.host = set(), f"127.0.0.1:{receiver.server_port}"
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        yield receiver
        receiver.shutdown()


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, programs, receiver, tmp_path):
    site = Site(tmp_path / "data", request.getfixturevalue("cluster").url if request.param == "postgresql" else None)
    site.program = [programs / "foldline"]
    site.env |= {
        "FOLDLINE_NOTIFY_PRIVATE": "1",
        # Nobody signs in this way, but the settings make the server import allauth's provider.
        "FOLDLINE_OIDC_ISSUER": f"http://{receiver.host}",
        "FOLDLINE_OIDC_CLIENT_ID": "id",
        "FOLDLINE_OIDC_CLIENT_SECRET": "secret",
    }
    return site


def submit(server, route, form):
    token = (
        server.http.get(route).raise_for_status().cookies.get("foldline_csrf") or server.http.cookies["foldline_csrf"]
    )
    response = server.http.post(route, data=form | {"csrfmiddlewaretoken": token})
    assert response.status_code in (200, 302), response.text


def test_the_server_works_on_the_lowest_declared_versions(site, serve, receiver, tmp_path):
    server = serve(site)
    site.run("user", "add", "ines", "--role", "admin", "--password-stdin", stdin=PASSWORD)
    site.keys["runtime"] = site.run("key", "add", "agent").stdout.strip()
    runtime, admin = server.api(), Api(site.run("key", "add", "hers", "--user", "ines").stdout.strip(), server.http)

    # Signing in, a page and its static files, and the second factor's QR code
    submit(server, "/accounts/login/", {"login": "ines", "password": PASSWORD})
    page = server.http.get("/p/default/runs/").raise_for_status().text
    assert {server.http.get(path).status_code for path in re.findall(r'"(/static/[^"]+)"', page)} == {200}
    submit(server, "/accounts/reauthenticate/", {"password": PASSWORD})
    assert "svg" in server.http.get("/accounts/2fa/totp/activate/").raise_for_status().text

    # An append with a mask, read back over a socket and as a diff
    submit(server, "/p/default/settings/data/", {"action": "mask", "mask_patterns": r"ACCT-\d{8}"})
    runtime.append("r", {"type": "x", "change": {"snapshot": {"account": "ACCT-12345678", "items": [{"n": 1}]}}})
    runtime.append("r", {"type": "x", "change": {"merge": {"items": [{"n": 2}]}}})
    with follow(server, "r") as socket:
        assert "[masked:" in socket.recv(20)
    assert [change["path"] for change in runtime.read("runs/r/diff")["changes"]] == ["/state/items/0/n"]

    # A policy with a condition, an approval, its notifications and its decision
    (tmp_path / "policy.toml").write_text(POLICY)
    site.run("policy", "set", tmp_path / "policy.toml")
    for kind, url in {
        "webhook": f"http://{receiver.host}/webhook",
        "apprise": f"json://{receiver.host}/apprise",
    }.items():
        submit(
            server, "/p/default/settings/notifications/", {"name": kind, "kind": kind, "url": url, "requested": "on"}
        )
    asked = runtime.ask("r", "a", tool="refund", args={"amount": 501}, change={"merge": {"items": []}})
    assert (asked["status"], asked["risk"]) == ("pending", "high")
    assert runtime.ask("r", "b", tool="refund", args={"amount": 500})["risk"] != "high"
    eventually(lambda: receiver.paths == {"/webhook", "/apprise"}, 60)
    for route in ("approvals/", "runs/r/", "audit/"):
        assert "refund" in server.http.get(f"/p/default/{route}").raise_for_status().text
    assert admin.decide(asked).json()["status"] == "approved"

    # OTLP as protobuf, and an import that has to guess the encoding, the separator and a date's format
    [body], trace = otlp_requests(1, 3, seed=0)
    protobuf = runtime.headers | {"Content-Type": "application/x-protobuf"}
    server.http.post("/v1/traces", content=body, headers=protobuf).raise_for_status()
    assert runtime.records(trace)
    (tmp_path / "table.csv").write_text(TABLE, "cp1252")
    site.run("import", tmp_path / "table.csv", "--run", "table")
    [imported] = [record for record in runtime.records("table") if record["type"] == "message"]
    assert (imported["time"][:16], imported["data"]["content"][-8:]) == ("2026-03-01T09:30", "Genève ?")

    # Metrics, the OpenAPI document and sealed evidence
    assert 'foldline_approvals{project="default",status="approved"} 1.0' in runtime.get("/metrics").text
    assert "/api/v1/runs" in runtime.read("openapi.json")["paths"]
    (tmp_path / "evidence.zip").write_bytes(runtime.get("runs/r/evidence.zip").raise_for_status().content)
    assert "Intact" in site.run("verify", tmp_path / "evidence.zip").stdout
    assert "Traceback" not in server.log.read_text()
