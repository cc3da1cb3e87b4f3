"""Stores which spans are named as parents but have not arrived, so that the timeline can mark their children."""

from runs.core.text import label
from runs.models import MissingSpan
from runs.store.inserts import Table
from runs.store.projections.base import Applied, Projection

_MISSING = Table(MissingSpan, ("run_id", "span"), if_new=True)


class MissingSpans(Projection):
    NAME, VERSION, MODEL, SEQ = "missing_spans", 1, MissingSpan, None

    def start(self) -> None:
        self._missing: set[str | None] = set()
        self._found: set[str | None] = set()

    def apply(self, applied: Applied) -> None:
        missing, found = applied.effect.missing_span, applied.effect.found_span
        if missing:
            self._missing.add(label(missing))
        if found and label(found) in self._missing:
            self._missing.remove(label(found))
        elif found:
            self._found.add(label(found))

    def flush(self) -> None:
        found = [(self.run.pk, span) for span in self._found]
        self.inserts.add_statement("DELETE FROM runs_missingspan WHERE run_id = %s AND span = %s", found)
        self.inserts.add(_MISSING, [(self.run.pk, span) for span in self._missing])
        self.start()
