"""Starts the server inside this process."""

from collections.abc import Callable

from django.conf import settings
from django.core.management import CommandError
from django.urls import get_resolver

from accounts import server_address
from approvals.slack import connections as slack_connections
from config import host_checks, jobs, metrics
from config.server import ports, tuning
from config.server.daphne_patches import Server
from config.server.supervisor import Assignment
from config.server.worker import WorkerServer
from config.server.worker_metrics import AllWorkers
from runs.live.threads import Application


def serve(application: Application, host: str, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until a signal stops it. `on_ready` gets the public URL once the port is open."""
    with ports.listen(host, port) as probe:
        port = probe.getsockname()[1]
    host_checks.allow_listening_host(host, port)
    server_address.remember(settings.FOLDLINE_URL)
    _warm_up(servers=1)

    def ready() -> None:
        jobs.start()
        on_ready(settings.FOLDLINE_URL)

    server = Server(application, (host, port), ready)
    server.run()
    if server.abort_start:
        raise CommandError(f"Cannot listen on {host}:{port}. Choose another --host or --port.")


def serve_as_worker(application: Application, host: str, port: int, assignment: Assignment) -> None:
    """Serve the connections that the supervisor hands over, until it stops or dies."""
    host_checks.allow_listening_host(host, port)
    _warm_up(servers=len(assignment.metric_files))
    metrics.of_server = all_workers = AllWorkers(assignment.number, assignment.metric_files)
    all_workers.start()
    slack_connections.is_wanted = assignment.number == 1
    WorkerServer(application, assignment.channel, jobs.start).run()


def _warm_up(servers: int) -> None:
    get_resolver().check()  # Imports the views now, and not during the first request.
    tuning.tune_server(servers)
