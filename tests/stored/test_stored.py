"""What format version 1 wrote still opens, verifies and folds the same. The files in v1/ are never remade."""

import gzip
import json
import os
import shutil
from pathlib import Path

import psycopg
import pytest

from tests.support.api import refusal
from tests.support.servers import Site

V1 = Path(__file__).with_name("v1")
VENDOR = "postgresql" if os.environ.get("DATABASE_URL") else "sqlite"
# The keys, an event with a secret in it, and by run and seq the views, as the writing version gave them.
EXPECTED = json.loads(gzip.decompress((V1 / "expected.json.gz").read_bytes()))


@pytest.fixture
def old_site(tmp_path, seeded_site):
    site = Site(tmp_path / "old", seeded_site.cluster_url)
    site.folder.mkdir()
    shutil.copy(V1 / "secret", site.folder)
    stored = gzip.decompress((V1 / f"{VENDOR}.gz").read_bytes())
    if site.cluster_url:
        with psycopg.connect(site.env["DATABASE_URL"]) as connection:
            connection.execute(stored)
    else:
        (site.folder / "foldline.sqlite3").write_bytes(stored)
    site.keys = EXPECTED["keys"][VENDOR]
    yield site
    site.drop()


def assert_same_views(api):
    for run, views in EXPECTED["views"].items():
        assert [api.read(f"runs/{run}/state", at=view["seq"]) for view in views] == views


def test_the_database_opens_verifies_and_goes_on(old_site, serve):
    old_site.run("verify")
    server = serve(old_site)
    api = server.api()

    assert_same_views(api)
    assert {found["kind"] for found in api.read("runs/onboarding/findings")["findings"]} == {
        *("lost_update", "in_doubt", "duplicate_effect")
    }
    assert api.append("masked", EXPECTED["masked_event"])["duplicates"] == 1
    assert refusal(api.post("runs/migration/approvals/second-try/claim", {"claimant": "x"})) == (409, "already_claimed")
    assert api.ask("new", "a", tool="refund", args={"amount": 900})["rule"] == "large refunds"
    api.append("long", {"type": "state.changed", "change": {"revert_to": 500}})
    assert api.read("runs/long/state")["state"] == {"count": 500}
    old_site.run("verify")


def test_the_export_verifies_and_imports(site, serve):
    site.run("verify", V1 / "evidence.zip", "--public-key", V1 / "public-key.pem")
    site.run("import", V1 / "evidence.zip")

    assert_same_views(serve(site).api())
