"""What runs cost. Whoever reads `RunUsage` calls `catch_up` first, and says so if any run is left."""

import time

from django.db.models import QuerySet

from runs.models import Run
from runs.store import costs


def catch_up(runs: QuerySet[Run], seconds: float) -> int:
    """Price those of these runs that are out of date, for about that long at most. Return how many are left."""
    deadline = time.monotonic() + seconds
    runs = Run.objects.filter(pk__in=runs.values("pk")) if runs.query.is_sliced else runs
    projects = runs.order_by().values_list("project", flat=True).distinct()
    return sum(costs.catch_up(runs.filter(project=each), costs.book_of(each), deadline) for each in list(projects))
