"""A throwaway PostgreSQL cluster. `python -m tests.support.postgres [--no-fsync] COMMAND...` runs a command on one."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path


def free_port():
    """A port left in TIME_WAIT. A server can listen on it, but for a minute no other test is given it."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


def programs():
    """The folder that holds PostgreSQL's server programs, or None."""
    on_path = shutil.which("pg_ctl")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    return found[-1].parent if found else None


class Cluster:
    def __init__(self, fsync=False):
        self.fsync = fsync  # It matters only if the machine fails, and to the benchmark.
        self.folder = Path(tempfile.mkdtemp(prefix="foldline-postgres-"))
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self._user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.

    def __enter__(self):
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *error):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        # Far from UTC on purpose: no time may depend on the database's zone.
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -c timezone=America/Los_Angeles -c max_connections=200"
        if not self.fsync:
            options += " -c fsync=off -c full_page_writes=off"
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "--options", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def _run(self, program, *arguments):
        command = [programs() / program, "--pgdata", self.folder / "data", *arguments]
        subprocess.run(command, check=True, user=self._user, cwd=self.folder, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    if programs() is None:
        sys.exit("PostgreSQL's programs (initdb, pg_ctl) were not found.")
    fsync = sys.argv[1:2] != ["--no-fsync"]
    with Cluster(fsync) as cluster:
        sys.exit(subprocess.call(sys.argv[1 if fsync else 2 :], env=os.environ | {"DATABASE_URL": cluster.url}))
