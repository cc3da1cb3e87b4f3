"""Real `foldline serve` processes on loopback."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psycopg

from tests.support.api import Api
from tests.support.postgres import free_port

ROOT = Path(__file__).parents[2]


def eventually(check, seconds=20):
    """The first true value that `check` gives. The limit is a guard against hanging, not a measure of speed."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, f"{check} stayed false"
        time.sleep(0.05)
    return found


class Site:
    """A data folder, and a database of its own on `cluster_url` if that is given."""

    program = (sys.executable, ROOT / "manage.py")

    def __init__(self, folder, cluster_url=None, template=None):
        self.folder, self.cluster_url = Path(folder), cluster_url
        self.keys, self.sessions = (template.keys, template.sessions) if template else ({}, {})
        self.env = {
            key: value for key, value in os.environ.items() if not key.startswith(("FOLDLINE_", "DATABASE_URL"))
        }
        self.env["FOLDLINE_DATA"] = str(self.folder)
        self.env["FOLDLINE_SLACK_API"] = "http://127.0.0.1:0/"  # Nothing can listen there.
        if template:
            shutil.copytree(template.folder, self.folder, dirs_exist_ok=True)
        if cluster_url:
            self.database = f"site_{secrets.token_hex(6)}"
            self._administer(
                f"CREATE DATABASE {self.database} TEMPLATE {template.database if template else 'template0'}"
            )
            self.env["DATABASE_URL"] = f"{cluster_url.rpartition('/')[0]}/{self.database}"

    def seed(self):
        command = [sys.executable, "-m", "tests.support.seed"]
        seeded = json.loads(subprocess.check_output(command, env=self.env, cwd=ROOT))
        self.keys, self.sessions = seeded["keys"], seeded["sessions"]
        return self

    def run(self, *arguments, stdin=None, check=True):
        """Run `foldline ARGUMENTS`."""
        command = [*self.program, *map(str, arguments)]
        done = subprocess.run(command, env=self.env, input=stdin, capture_output=True, text=True, timeout=120)
        assert not check or done.returncode == 0, done.stderr
        return done

    def drop(self):
        if self.cluster_url:
            self._administer(f"DROP DATABASE {self.database} WITH (FORCE)")

    def _administer(self, statement):
        with psycopg.connect(self.cluster_url, autocommit=True) as connection:
            connection.execute(statement)


class Server:
    def __init__(self, site, command="serve", port=None, workers=None, **env):
        self.site, self.command, self.env = site, command, site.env | env
        self.options = [f"--workers={workers}"] if workers else []
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.ws_url = f"ws://127.0.0.1:{self.port}"
        self.log = site.folder.with_name(f"{site.folder.name}-{self.port}.log")
        self.http = httpx.Client(base_url=self.url, timeout=70, trust_env=False)
        self.process = None

    def api(self, name="runtime"):
        """The API as `runtime`, or as one of `seed.PEOPLE`."""
        return Api(self.site.keys[name], self.http)

    def start(self):
        command = [*self.site.program, self.command, "--port", str(self.port), *self.options]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, env=self.env, cwd=self.log.parent, stdout=log, stderr=log)
        eventually(self._answers, 90)
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.http.get("/healthz").status_code == 200
        except httpx.TransportError:
            return False

    def stop(self, how=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            try:
                self.process.wait(20)
            finally:
                self.process.kill()
