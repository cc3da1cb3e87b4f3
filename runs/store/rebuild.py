"""Remakes a run's projections from its records."""

from django.db.models import Model

from runs import log
from runs.core import records
from runs.core.fold import Memory
from runs.models import Entry, Facet, Finding, Run, SavedMemory, SearchBlock, Snapshot
from runs.store import heads, lines
from runs.store.writer import Writer

# Each has a `run`. An app above this one adds its own.
PROJECTIONS: list[type[Model]] = [Entry, Facet, Finding, SavedMemory, SearchBlock, Snapshot]


def rebuild(run: Run) -> None:
    with log.writing(run.project, "system") as transaction:
        stored = Run.objects.select_for_update().get(pk=run.pk)
        stored.last_seq = stored.records.order_by("-seq").values_list("seq", flat=True).first() or 0
        for model in PROJECTIONS:
            model._default_manager.filter(run=stored).delete()
        blank = Run(pk=stored.pk, project=run.project, slug=stored.slug)
        writer = transaction.writers[stored.slug] = Writer(transaction, blank, heads.Head(Memory()))
        for line in lines.after(stored):
            record, encoded = records.decode(line), line.encode()
            effect = writer.projection.step(record, len(encoded))
            blank.last_seq, blank.head = record.seq, records.hash_of(encoded)
            writer.extension.project(record, effect)
            if record.seq % 1000 == 0:
                writer.flush()
