"""Reads the values that the filter menus offer, at a cost that does not grow with the number of runs."""

from accounts.models import Project
from runs.core.facets import KINDS, METADATA
from runs.models import Run
from runs.store.database import fetch

# Each value is one seek in the index, however many runs share it.
_DISTINCT_VALUES = """
    WITH RECURSIVE found(value, place) AS (
        SELECT CAST('' AS text), 0
        UNION ALL
        SELECT (SELECT facet.value FROM runs_facet facet
                WHERE facet.project_id = %s AND facet.kind = %s AND facet.value > found.value
                ORDER BY facet.value LIMIT 1), place + 1
        FROM found WHERE found.value IS NOT NULL AND place < %s)
    SELECT value FROM found WHERE value > '' ORDER BY place
"""
_DISTINCT_KINDS = """
    WITH RECURSIVE found(kind, place) AS (
        SELECT CAST('metadata' AS text), 0
        UNION ALL
        SELECT (SELECT facet.kind FROM runs_facet facet WHERE facet.project_id = %s AND facet.kind > found.kind
                ORDER BY facet.kind LIMIT 1), place + 1
        FROM found WHERE found.kind IS NOT NULL AND place < %s)
    SELECT kind FROM found WHERE kind IS NOT NULL ORDER BY place
"""


def of_project(project: Project, kind: str, most: int) -> list[str]:
    """The project's first values of one kind, in order."""
    return [value for (value,) in fetch(_DISTINCT_VALUES, [project.pk, kind, most])]


def metadata_kinds(project: Project, most: int) -> list[str]:
    """The first of the kinds that stand for a metadata key, in order."""
    kinds = [kind for (kind,) in fetch(_DISTINCT_KINDS, [project.pk, most + len(KINDS)])]
    return [kind for kind in kinds if kind.startswith(METADATA)][:most]


def of_run(run: Run, most: int) -> dict[str, list[str]]:
    """The run's first values of each kind, in order."""
    facets: dict[str, list[str]] = {kind: [] for kind in ("agent", "tool", "tag", "link")}
    first = "SELECT kind, value FROM runs_facet WHERE run_id = %s AND kind = %s ORDER BY value LIMIT %s"
    sql = " UNION ALL ".join([f"SELECT * FROM ({first}) facet"] * len(facets))
    parameters = [each for kind in facets for each in (run.pk, kind, most)]
    for kind, value in fetch(f"{sql} ORDER BY value", parameters):
        facets[kind].append(value)
    return facets


def started_runs(run: Run, most: int) -> dict[str, int]:
    """The runs that this one's calls name, each with the seq of the first call that does."""
    sql = "SELECT value FROM runs_facet WHERE run_id = %s AND kind = 'started' ORDER BY value LIMIT %s"
    pairs = [value.split(" ", 1) for (value,) in fetch(sql, [run.pk, most])]
    return {slug: int(seq) for seq, slug in sorted(pairs, key=lambda pair: -int(pair[0]))}
