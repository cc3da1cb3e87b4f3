"""Checks the hash chain of a stored run."""

from collections.abc import Iterator

from django.db.models import F

from runs.core.events.records import Record
from runs.evidence.chains import Chain, ChainHead
from runs.models import Run
from runs.store import hidden, record_lines


def head_of(run: Run) -> ChainHead:
    return ChainHead(run.slug, run.last_seq, run.head)


def checked_records(run: Run, sealed: ChainHead | None = None) -> Iterator[Record]:
    """A run's records. Raises a Problem at the first that breaks its chain, or if they do not end at its head."""
    chain = Chain(run.project.name, run.slug, sealed)
    yield from map(chain.follow, record_lines.after(run))
    if chain.seq == run.last_seq:
        # Compared with the run's row as it is now, since others may have appended meanwhile.
        beyond = run.records.filter(seq__gt=run.last_seq).filter(hidden.is_visible(), seq__gt=F("run__last_seq"))
        for line in beyond.order_by("seq").values_list("line", flat=True)[:1]:
            chain.follow(line)
    chain.end(head_of(run))


def require_intact(run: Run) -> None:
    for _ in checked_records(run):
        pass
