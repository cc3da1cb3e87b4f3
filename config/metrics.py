"""Prometheus metrics: this process's own, and those of the project whose key asks."""

from collections.abc import Iterator

from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from accounts.models import Project
from approvals.models import ApprovalRow
from config import jobs
from runs.live import hub
from runs.models import PROJECT_LOG, Run
from runs.store.refold import count_out_of_date
from runs.web.auth import authenticate

_requests = Counter("foldline_requests", "HTTP requests that this server answered.", ["status"])
_seconds = Histogram("foldline_request_seconds", "Time to answer a request, the wait of a long poll included.")
Gauge("foldline_waiters", "Sockets and long polls open on this server.").set_function(hub.waiters)
Gauge("foldline_stuck_jobs", "Background jobs that have stopped moving.").set_function(lambda: len(jobs.stuck()))
of_server: Collector = REGISTRY  # A worker replaces it with the figures of all workers.


def count_request(status: int, seconds: float) -> None:
    _requests.labels(status).inc()
    _seconds.observe(seconds)


def stuck_workers() -> list[str]:
    """The workers of `serve --workers` that have a stuck job. A probe reaches one of them, which answers for all."""
    families = () if of_server is REGISTRY else of_server.collect()
    samples = (sample for family in families if family.name == "foldline_stuck_jobs" for sample in family.samples)
    return [f"worker {sample.labels['worker']}" for sample in samples if sample.value]


class _ProjectFigures:
    def __init__(self, project: Project) -> None:
        self.project = project

    def collect(self) -> Iterator[Metric]:
        runs = Run.objects.filter(project=self.project).exclude(slug=PROJECT_LOG)
        approvals = ApprovalRow.objects.filter(project=self.project)
        for name, rows in (("runs", runs), ("approvals", approvals)):
            family = GaugeMetricFamily(f"foldline_{name}", f"The project's {name}.", labels=["project", "status"])
            counts = dict(rows.order_by().values_list("status").annotate(Count("pk")))
            for status, count in ({"running" if rows is runs else "pending": 0} | counts).items():
                family.add_metric([self.project.name, status], count)
            yield family
        records = runs.aggregate(total=Sum("last_seq", default=0))["total"]
        yield self._gauge("foldline_records", "Records in the project's runs.", records)
        behind = sum(count_out_of_date(self.project))
        yield self._gauge("foldline_runs_out_of_date", "Runs whose projections are of another version.", behind)

    def _gauge(self, name: str, meaning: str, value: float) -> Metric:
        family = GaugeMetricFamily(name, meaning, labels=["project"])
        family.add_metric([self.project.name], value)
        return family


@require_safe
def view(request: HttpRequest) -> HttpResponse:
    project = authenticate(request.headers.get("Authorization")).project
    text = generate_latest(of_server) + generate_latest(_ProjectFigures(project))
    return HttpResponse(text, content_type=CONTENT_TYPE_PLAIN_0_0_4)
