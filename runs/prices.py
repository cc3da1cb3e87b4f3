"""A project's own prices: adding, replacing and removing one. Runs are priced again when they are next read."""

from datetime import date

from django.db.models import QuerySet

from accounts.models import Project
from runs import log, project_log
from runs.core.pricing.prices import OwnPrice
from runs.core.problems import Problem
from runs.models import PROJECT_LOG, CustomPrice

MOST_PRICES = 500


def listed(project: Project) -> list[CustomPrice]:
    return sorted(project.prices.all(), key=lambda each: (each.model, each.since or date.min))


def save(project: Project, price: OwnPrice, *, by: str) -> None:
    """It replaces the one for the same model and day."""
    with log.writing(project, by) as transaction:
        writer = transaction.open(PROJECT_LOG)  # Its lock also keeps two saves from making two rows.
        stored = _same(project, price.model, price.since)
        if price in stored.values_list(*OwnPrice._fields):
            return
        stored.delete()
        if project.prices.count() >= MOST_PRICES:
            raise Problem("too_many_prices", f"A project can have {MOST_PRICES} prices. Remove one first.")
        project.prices.create(**price._asdict())
        writer.add(project_log.event("price.saved", price.as_json()))


def remove(project: Project, pk: int, *, by: str) -> None:
    with log.writing(project, by) as transaction:
        writer = transaction.open(PROJECT_LOG)
        for row in project.prices.filter(pk=pk).values_list(*OwnPrice._fields):
            project.prices.filter(pk=pk).delete()
            writer.add(project_log.event("price.removed", OwnPrice(*row).as_json()))


def _same(project: Project, model: str, since: date | None) -> QuerySet[CustomPrice]:
    return project.prices.filter(model=model, since=since)
