"""The queries that every append, decision and long poll makes. The ORM takes longer to build them than to run them."""

from accounts.models import Project
from runs.models import Run
from runs.store.database import fetch, is_sqlite

_TOTALS_LOCK = 0x464C4C54


def latest_policy(project: Project) -> tuple[str, int] | None:
    """The text and version of the policy in force."""
    query = "SELECT text, version FROM approvals_policyversion WHERE project_id = %s ORDER BY version DESC LIMIT 1"
    return next(iter(fetch(query, [project.pk])), None)


def document(run: Run, id: str) -> str | None:
    """An approval's JSON."""
    rows = fetch("SELECT document FROM approvals_approval WHERE run_id = %s AND slug = %s", [run.pk, id])
    return rows[0][0] if rows else None


def lock_totals(project: Project) -> None:
    """Until the transaction ends, keep others from reading or changing the project's totals and grants.

    Take it after any run's lock. SQLite has one writer anyway.
    """
    if not is_sqlite():
        fetch("SELECT pg_advisory_xact_lock(%s, %s)", [_TOTALS_LOCK, project.pk])
