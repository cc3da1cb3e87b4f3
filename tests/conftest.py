import gc
import gzip
import os
import shutil
from pathlib import Path

import pytest
from django.test import Client
from hypothesis import HealthCheck, settings

from tests.support import postgres, seed
from tests.support.api import Api
from tests.support.browser import chromium, visit  # noqa: F401
from tests.support.servers import Server, Site

SAMPLES = Path(__file__).with_name("samples")
PUBLIC_SAMPLES = Path(__file__).parents[2] / "shared" / "samples" / "public"
NO_SAMPLES = "../shared/samples/public is absent"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has all that the tests need, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("FOLDLINE_TESTS_MUST_RUN") and NO_SAMPLES not in str(report.longrepr):
        report.outcome = "failed"
    return report


def pytest_make_parametrize_id(val, argname):
    """Bytes make poor names, and those of gzip hold the time, on which parallel workers would disagree."""
    return argname if isinstance(val, bytes) else None


def depends_on_the_database(item):
    uses_it = item.get_closest_marker("django_db") or {"db", "transactional_db", "seeded_site"} & {*item.fixturenames}
    return uses_it and not item.get_closest_marker("once")


def pytest_collection_modifyitems(config, items):
    # Files that start processes take longest. Begun last, one of them would keep the other workers waiting.
    slow = {item.path for item in items if {"seeded_site", "serve", "console", "pair"} & {*item.fixturenames}}
    items.sort(key=lambda item: item.path not in slow)
    # The run on PostgreSQL follows one on SQLite, and repeats only what is likely to come out differently.
    if os.environ.get("DATABASE_URL"):
        config.hook.pytest_deselected(items=[item for item in items if not depends_on_the_database(item)])
        items[:] = filter(depends_on_the_database, items)


def pytest_collection_finish():
    gc.freeze()  # Modules and tests stay until the end, so no collection need scan them.


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """A folder with the logs of tests/samples, each both packed and unpacked."""
    folder = shutil.copytree(SAMPLES, tmp_path_factory.mktemp("recorded") / "samples")
    for packed in list(folder.rglob("*.gz")):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    return folder


@pytest.fixture(scope="session")
def public_samples():
    """The folder of other projects' logs, which are not ours to keep in this repository."""
    if not PUBLIC_SAMPLES.is_dir():
        pytest.skip(NO_SAMPLES)
    return PUBLIC_SAMPLES


@pytest.fixture
def sample(request, samples):
    """`sample(name)` is the path of a recorded log, or of a public one if the name starts with `public/`."""
    return lambda name: (request.getfixturevalue("public_samples").parent if name[:7] == "public/" else samples) / name


# In this process. Each person is an `Api` with a personal key, a `user`, and `pages`: a signed-in test client.


@pytest.fixture
def project(db):
    from accounts.services import ensure_project

    return ensure_project("default")


@pytest.fixture
def runtime(project):
    from accounts.services import add_key

    return Api(add_key(project=project, name="runtime", by="cli"))


def _person(name):
    @pytest.fixture(name=name)
    def person(project):
        user, token = seed.add_person(name)
        api = Api(token)
        api.user, api.pages = user, Client()
        api.pages.force_login(user)
        return api

    return person


admin, approver, second, viewer, outsider = map(_person, seed.PEOPLE)


# Real servers, on the same kind of database as the rest of the run.


@pytest.fixture(scope="session")
def seeded_site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("seeded"), os.environ.get("DATABASE_URL")).seed()
    yield site
    site.drop()


@pytest.fixture
def site(seeded_site, tmp_path):
    """A fresh installation with the usual accounts, and no server yet."""
    site = Site(tmp_path / "data", seeded_site.cluster_url, seeded_site)
    yield site
    site.drop()


@pytest.fixture
def serve():
    """`serve(site, NAME="value")` starts a server for this test alone."""
    started = []

    def start(site, **options):
        started.append(Server(site, **options))
        return started[-1].start()

    yield start
    for server in started:
        server.stop()


@pytest.fixture(scope="module")
def server(seeded_site, tmp_path_factory):
    """One server for a module, whose tests keep apart by their run ids."""
    server = Server(Site(tmp_path_factory.mktemp("server"), seeded_site.cluster_url, seeded_site))
    try:
        yield server.start()
    finally:
        server.stop()
        server.site.drop()


@pytest.fixture
def cluster():
    """A PostgreSQL of this test's own, to stop and start."""
    if postgres.programs() is None:
        pytest.skip("PostgreSQL's programs (initdb, pg_ctl) were not found")
    with postgres.Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def database():
    """A PostgreSQL of this module's own. The module skips without its programs."""
    with postgres.Cluster() as cluster:
        yield cluster
