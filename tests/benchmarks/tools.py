"""Servers to measure, and the ways to measure them."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psycopg

from tests.support.servers import ROOT, Server, Site


def report(what, **figures):
    shown = (
        f"{name.replace('_', ' ')}: {f'{value:,.4g}' if 0 < value < 1000 else f'{value:,.0f}'}"
        for name, value in figures.items()
    )
    print(f"{what:<46}{', '.join(shown)}", flush=True)


def compare(what, small, large):
    report(what, small_ms=small, large_ms=large, ratio=large / small)


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_ms(requests):
    return 1000 * statistics.median(map(seconds, requests))


@contextmanager
def fresh_site(seeded=True):
    with tempfile.TemporaryDirectory(prefix="foldline-bench-") as folder:
        site = Site(Path(folder, "data"), os.environ.get("DATABASE_URL"))
        try:
            yield site.seed() if seeded else site
        finally:
            site.drop()


@contextmanager
def serving(site, workers=None):
    server = Server(site, workers=workers)
    try:
        yield server.start()
    finally:
        server.stop()


@contextmanager
def fresh_server():
    with fresh_site() as site, serving(site) as server:
        yield server


def pages(server, user="approver"):
    """A function that gets a page as a signed-in person."""
    cookies = {"foldline_session": server.site.sessions[user]}
    http = httpx.Client(base_url=f"{server.url}/p/default/", cookies=cookies, trust_env=False, timeout=120)
    return lambda route, **query: http.get(route, params=query).raise_for_status()


def stored_bytes(site):
    if site.cluster_url is None:
        return sum(path.stat().st_size for path in site.folder.glob("foldline.sqlite3*"))
    with psycopg.connect(site.env["DATABASE_URL"]) as connection:
        return connection.execute("SELECT pg_database_size(current_database())").fetchone()[0]


# A child inherits its parent's peak memory, so a small process in between does the measuring.
_MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def command(site, *arguments):
    """The seconds and the peak memory of one `foldline` command."""
    began = time.perf_counter()
    line = [sys.executable, "-c", _MEASURE, sys.executable, ROOT / "manage.py", *map(str, arguments)]
    peak = int(subprocess.check_output(line, env=site.env))
    return {"seconds": time.perf_counter() - began, "peak_MB": peak / (1e6 if sys.platform == "darwin" else 1e3)}
