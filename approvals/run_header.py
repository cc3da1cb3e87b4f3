"""What a run's header shows beside its steering buttons: its budgets, and what holds it."""

from typing import NamedTuple

from accounts import clock
from approvals import policies
from runs.core import times
from runs.core.fold import budget
from runs.core.json.values import loads
from runs.core.pricing.cost import Cost, exact_dollars
from runs.display import costs, units
from runs.models import Entry, Run
from runs.selectors.costs import spending_of

_NEARLY = 0.8


class Gauge(NamedTuple):
    name: str
    used: float
    limit: float
    cost: Cost = Cost()  # For the gauge of the cost: what `used` is made of.

    @property
    def share(self) -> float:
        return min(self.used / self.limit, 1) if self.limit else 1

    @property
    def level(self) -> str:
        return "passed" if self.used > self.limit else "nearly" if self.share >= _NEARLY else ""

    @property
    def text(self) -> str:
        if self.name == "cost":
            counted = costs.text(self.cost._replace(calls=1, unpriced_calls=0))
            left_out = ", not counting unpriced calls" * bool(self.cost.unpriced_calls)
            return f"{counted} of {exact_dollars(self.limit)}{left_out}"
        if self.name == "seconds":
            used, limit = (units.duration(round(seconds * 1e6)) for seconds in (self.used, self.limit))
            return f"{used} of {limit}"
        return f"{units.tokens(int(self.used))} of {units.tokens(int(self.limit))} {self.name}"


def gauges_of(run: Run) -> list[Gauge]:
    stored = loads(run.budget)
    # The policy's budget binds live runs alone: an import has already happened.
    limits = budget.tightest(stored.get("limits"), None if run.via else policies.in_force(run.project).budget)
    used = dict.fromkeys(budget.NAMES, 0.0) | stored.get("used", {})
    if run.status in ("running", "waiting", "paused") and not run.via:
        used["seconds"] += max(0, times.micros(clock.now()) - run.updated) / 1e6
    cost = spending_of(run).against_budget if "cost" in limits else Cost()
    used["cost"] = cost.dollars or 0
    return [Gauge(name, used[name], limits[name], cost) for name in budget.NAMES if name in limits]


def ignored_limits_of(run: Run) -> list[str]:
    """What the run gave as limits and was not understood. No limit binds an import, so there it is no news."""
    return [] if run.via else list(loads(run.budget).get("ignored", ()))


def hold_of(run: Run) -> Entry | None:
    """The record that paused or halted the run, while that lasts."""
    if run.control == "continue":
        return None
    kind = "console.paused" if run.control == "pause" else "console.halted"
    return Entry.objects.filter(run=run, type=kind, seq__lte=run.last_seq).order_by("-seq").first()


def before_last_change(run: Run) -> int:
    """The last seq at which the state was not as it is now, or 0 if it has never changed."""
    changes = Entry.objects.filter(run=run, seq__lte=run.state_seq, paths__isnull=False).order_by("-seq")
    last = changes.values_list("seq", flat=True).first() if run.state_seq else None
    return last - 1 if last else 0
