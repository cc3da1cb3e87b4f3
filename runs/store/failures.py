"""What went wrong in a run, read along the index of errors. A query uses that only if it repeats its condition."""

from django.db.models import Q, QuerySet
from django.db.models.expressions import RawSQL

from runs.models import Failure, Run
from runs.store.cursors import planner_hint
from runs.store.database import fetch

CHANGE_FAILED = "paths IS NULL AND summary IS NOT NULL"
IS_ERROR = f"outcome = 'failed' OR outcome = 'rejected' OR ({CHANGE_FAILED})"
IS_REFUSED_CALL = (
    "outcome = 'rejected' AND duplicate_of IS NULL AND type IN ('tool.called', 'tool.result') AND begin_seq IS NULL"
)
_MOST_READ = 2000

# For a query of runs through the ORM: the text of a failed run's last error.
LAST_ERROR = RawSQL(
    f"""CASE WHEN runs_run.status = 'failed' THEN (
        SELECT title FROM runs_entry WHERE run_id = runs_run.id AND +seq <= runs_run.last_seq AND ({IS_ERROR})
        AND outcome = 'failed' AND type IN ('run.failed', 'error', 'tool.result') AND title <> ''
        ORDER BY sort_time DESC, seq DESC LIMIT 1) END""",
    [],
)
# The same for the group that it failed of.
FATAL_GROUP = RawSQL(
    """CASE WHEN runs_run.status = 'failed' THEN (
        SELECT "group" FROM runs_failure WHERE run_id = runs_run.id AND is_fatal LIMIT 1) END""",
    [],
)


def counted() -> QuerySet[Failure]:
    """The failures that count: each cause once. A run's own ending, or a fork's copy, counts only for a failed run."""
    is_a_cause = Q(cause=None, is_withdrawn=False, is_inherited=False) & ~Q(kind="run")
    return Failure.objects.filter(is_a_cause | Q(is_fatal=True, run__status="failed"))


def last_error(run: Run) -> str:
    if run.status != "failed":
        return ""
    return Run.objects.filter(pk=run.pk).annotate(error=LAST_ERROR).values_list("error", flat=True).first() or ""


def refused_calls(run: Run) -> tuple[int, bool]:
    """How many calls were refused, and whether there may be more: only the newest errors are read."""
    sql = f"""SELECT COUNT(CASE WHEN {IS_REFUSED_CALL} THEN 1 END), COUNT(*) FROM (
        SELECT outcome, duplicate_of, type, begin_seq FROM runs_entry WHERE run_id = %s AND +seq <= %s AND ({IS_ERROR})
        ORDER BY sort_time DESC, seq DESC LIMIT {_MOST_READ}) errors"""
    with planner_hint("sort"):
        [(refused, read)] = fetch(sql, [run.pk, run.last_seq])
    return refused, read == _MOST_READ
