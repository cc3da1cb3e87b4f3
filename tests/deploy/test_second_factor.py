"""An upgrade encrypts the stored seeds, and they still work after a backup and a restore."""

import sqlite3
from contextlib import closing

import httpx
import pytest

from tests.accounts.test_second_factor import APP_SEED
from tests.accounts.test_sign_in import code_of
from tests.stored.test_stored import old_site  # noqa: F401
from tests.support.console import field
from tests.support.seed import PASSWORD
from tests.support.servers import Site, eventually

pytestmark = pytest.mark.once


def test_a_seed_of_format_1_is_encrypted_at_the_start_and_survives_a_restore(old_site, serve, tmp_path):  # noqa: F811
    def sql(statement, *parameters):
        with closing(sqlite3.connect(old_site.folder / "foldline.sqlite3", timeout=20)) as database, database:
            return database.execute(statement, parameters).fetchall()

    [(user, name)] = sql("SELECT id, username FROM accounts_user LIMIT 1")
    sql(
        "INSERT INTO mfa_authenticator (type, data, created_at, user_id) VALUES ('totp', ?, '2026-01-01', ?)",
        *(f'{{"secret": "{APP_SEED}"}}', user),
    )
    server = serve(old_site)
    eventually(lambda: APP_SEED not in str(sql("SELECT data FROM mfa_authenticator")))
    link = old_site.run("user", "reset", name).stdout.split()[-1]
    assert link.startswith(f"{server.url}/accounts/link/")
    old_site.run("backup", tmp_path / "backup.zip")
    restored = Site(tmp_path / "restored")
    restored.run("restore", tmp_path / "backup.zip")

    with httpx.Client(base_url=serve(restored).url, follow_redirects=True, trust_env=False) as browser:
        page = browser.get(link.removeprefix(server.url))
        for form in ({"password1": PASSWORD, "password2": PASSWORD}, {"code": code_of(APP_SEED)}):
            assert "Sign out" not in page.text
            page = browser.post(page.url, data=form | {"csrfmiddlewaretoken": field(page, "csrfmiddlewaretoken")})
    assert page.url.path == "/p/default/runs/"
