"""The list of projections, and the versions of them that a run was stored with.

`Run.versions` reads like "entries=1 findings=3? fold=2". A question mark stands while that one is being refolded.
"""

import re
from collections.abc import Collection

from runs.core.fold import fold
from runs.store.projections.base import Projection
from runs.store.projections.entries import Entries
from runs.store.projections.facets import Facets
from runs.store.projections.failures import Failures
from runs.store.projections.findings import Findings
from runs.store.projections.marks import Marks
from runs.store.projections.missing_spans import MissingSpans
from runs.store.projections.run_row import RunRow
from runs.store.projections.search_index import SearchIndex
from runs.store.projections.snapshots import Snapshots

# An app above this one appends its own in `AppConfig.ready`.
PROJECTIONS: list[type[Projection]] = [
    RunRow,
    Entries,
    Marks,
    Snapshots,
    Findings,
    Facets,
    Failures,
    MissingSpans,
    SearchIndex,
]


def _ours() -> dict[str, int]:
    return {"fold": fold.VERSION} | {each.NAME: each.VERSION for each in PROJECTIONS}


def versions(refolding: Collection[type[Projection]] = ()) -> str:
    """The `Run.versions` of a run that is up to date, or will be once these projections are refolded."""
    marked = {each.NAME for each in refolding}
    return " ".join(f"{name}={version}{'?' * (name in marked)}" for name, version in sorted(_ours().items()))


def out_of_date(stored: str) -> list[type[Projection]]:
    """The projections that a run with these versions does not have as this release makes them."""
    present = stored.split()
    stale = {name for name, version in _ours().items() if f"{name}={version}" not in present}
    return [each for each in PROJECTIONS if each.NAME in stale or (each.USES_FOLD and "fold" in stale)]


def is_newer(stored: str) -> bool:
    """Whether a later release wrote these versions: one is above ours, or none is below and one is unknown."""
    theirs = {name: int(version) for name, version in re.findall(r"(\w+)=([0-9]+)", stored)}
    gaps = [theirs.get(name, 0) - version for name, version in _ours().items()]
    return max(gaps) > 0 or (min(gaps) == 0 and len(theirs) > len(gaps))
