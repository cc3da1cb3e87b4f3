"""What runs cost. Whoever reads `RunUsage` calls `catch_up` first, and says so if any run is left."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Count, QuerySet, Sum

from accounts.models import Project
from runs.core.fold.usage import COST_SCALE
from runs.core.json.values import JsonObject, loads
from runs.core.pricing.cost import Cost
from runs.core.pricing.prices import PriceBook
from runs.core.token_parts import NO_PARTS, Parts
from runs.models import Run, RunCost, RunUsage
from runs.store import costs

PAGE_SECONDS = 2.0  # How long a reader prices for. The background job does the rest.
API_SECONDS = 5.0


class Spending(NamedTuple):
    """One run's cost and the parts of its tokens. Like its other totals, they include what a fork has copied."""

    cost: Cost = Cost()
    parts: Parts = NO_PARTS
    unpriced_tokens: int = 0
    copied_cost: int = 0
    against_budget: Cost = Cost()  # Since the budget was last renewed.

    def as_json(self) -> JsonObject:
        cost = self.cost
        return {
            "estimated_cost": cost.dollars,
            "pricing": {
                "is_estimate": cost.is_estimate,
                "is_up_to_date": not cost.is_behind,
                "calls": cost.calls,
                "unpriced_calls": cost.unpriced_calls,
                "unpriced_tokens": self.unpriced_tokens,
                "copied_cost": self.copied_cost / COST_SCALE,
            },
            "token_split": dict(zip(Parts._fields[:3], self.parts, strict=False)),
        }


class ModelUse(NamedTuple):
    model: str
    runs: int
    calls: int
    tokens: int


def catch_up(runs: QuerySet[Run], seconds: float) -> int:
    """Price those of these runs that are out of date, for about that long at most. Return how many are left."""
    deadline = time.monotonic() + seconds
    runs = Run.objects.filter(pk__in=runs.values("pk")) if runs.query.is_sliced else runs
    projects = runs.order_by().values_list("project", flat=True).distinct()
    return sum(costs.catch_up(runs.filter(project=each), costs.book_of(each), deadline) for each in list(projects))


def spending_of(run: Run, seconds: float = PAGE_SECONDS) -> Spending:
    return spending_by_run([run], seconds)[run.pk]


def spending_by_run(runs: Sequence[Run], seconds: float = PAGE_SECONDS) -> dict[int, Spending]:
    """For some runs of one project, by primary key. Those that are out of date are priced first, time allowing."""
    found = dict.fromkeys((run.pk for run in runs), Spending())
    used = {run.pk: run for run in runs if run.input_tokens or run.output_tokens or run.cost or run.has_uncounted}
    if not used:
        return found
    book = costs.book_of(runs[0].project_id)
    key, stored = costs.key_of(book), RunCost.objects.in_bulk(list(used))
    if seconds and (behind := [pk for pk, run in used.items() if _is_behind(run, stored.get(pk), key)]):
        costs.catch_up(Run.objects.filter(pk__in=behind), book, time.monotonic() + seconds)
        stored |= RunCost.objects.in_bulk(behind)
    return found | {pk: _spending(run, stored.get(pk), key) for pk, run in used.items()}


def _is_behind(run: Run, stored: RunCost | None, key: str) -> bool:
    return stored is None or stored.key != key or stored.last_seq < run.last_seq


def _spending(run: Run, stored: RunCost | None, key: str) -> Spending:
    if stored is None or stored.key != key:  # At other prices, only the log's word still holds.
        return Spending(Cost(run.cost, is_behind=True), against_budget=Cost(_logged_since_renewal(run), is_behind=True))
    totals = run.input_tokens, run.output_tokens, run.cost
    has_grown = (stored.input_tokens, stored.output_tokens, stored.logged_cost) != totals or bool(run.has_uncounted)
    cost = stored.cost._replace(is_behind=has_grown and stored.last_seq < run.last_seq)
    parts = Parts(stored.cache_read_tokens, stored.cache_write_tokens, stored.reasoning_tokens)
    recent = stored.budget_used if stored.last_seq >= costs.renewed_at(run) else 0
    logged = _logged_since_renewal(run)
    against_budget = cost._replace(logged_cost=logged, priced_cost=max(recent - logged, 0))
    return Spending(cost, parts, stored.unpriced_tokens, stored.copied_cost, against_budget)


def _logged_since_renewal(run: Run) -> int:
    return round(float(loads(run.budget).get("used", {}).get("cost", 0)) * COST_SCALE)


def price_book(project: Project) -> PriceBook:
    return costs.book_of(project.pk)


def unpriced_models(project: Project, most: int) -> list[ModelUse]:
    """The most tokens first."""
    rows = RunUsage.objects.filter(project=project, unpriced_calls__gt=0).values_list("model")
    sums = rows.annotate(Count("run", distinct=True), Sum("unpriced_calls"), tokens=Sum("unpriced_tokens"))
    return [ModelUse(*row) for row in sums.order_by("-tokens", "model")[:most]]


def priced_models(project: Project, most: int) -> list[str]:
    """Those whose calls we have priced, the dearest first."""
    rows = RunUsage.objects.filter(project=project, priced_cost__gt=0).values_list("model")
    return [model for model, _ in rows.annotate(total=Sum("priced_cost")).order_by("-total", "model")[:most]]
