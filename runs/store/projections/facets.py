"""Stores the values by which the run list finds a run: its agents, tools, models, tags, metadata and linked runs.

The kind `started` is for the run page: a call's seq, a space, and the run that the call names.
"""

from runs.core import facets
from runs.core.events.run_ids import to_run_id
from runs.core.json.loose import as_dict
from runs.core.json.values import as_text
from runs.core.pricing.reports import ALL_CALLS, REST_OF_TOTAL, embedding_model
from runs.core.text import label
from runs.models import Facet
from runs.store.inserts import Table
from runs.store.projections.base import Applied, Projection

_FACETS = Table(Facet, ("run_id", "project_id", "kind", "value"), if_new=True)
_NO_MODELS = (ALL_CALLS, REST_OF_TOTAL)


class Facets(Projection):
    NAME, VERSION, MODEL, SEQ = "facets", 3, Facet, None

    def start(self) -> None:
        self._new: set[tuple[str, str | None]] = set()
        self._models: set[str | None] = set()

    def apply(self, applied: Applied) -> None:
        record, entry = applied.record, applied.entry
        if entry.actor:
            self._new.add(("agent", entry.actor))
        if record.type == "tool.called" or (record.type == "tool.result" and not entry.begin_seq):
            self._new.add(("tool", entry.name))
        elif record.type == "model.responded":
            if not entry.duplicate_of:
                named = record.data.get("response_model") or record.data.get("model")
                self._models.add(named if type(named) is str and named else entry.name)
        elif record.type == "approval.requested":
            self._new.update((("tool", entry.name), ("asked", "any")))
        elif record.type == "run.started":
            self._new.update(facets.of_tags(record.data.get("tags")), facets.of_metadata(record.data.get("metadata")))
        if span := applied.effect.span:
            if record.type != "model.responded" and applied.effect.counts:
                self._models.add(embedding_model(record.data))
            if record.type == "trace.source":
                self._new.update(facets.of_resource(as_dict(record.data.get("attributes"))))
            elif not span.get("parent") and "attributes" in record.data:
                self._new.update(facets.of_root_span(as_dict(record.data["attributes"])))
        if "linked_run" in record.data:
            self._new.add(("link", label(record.data["linked_run"])))
            if record.type.startswith("tool.") and (linked := as_text(record.data["linked_run"])):
                self._new.add(("started", f"{entry.row_seq} {to_run_id(linked)}"))

    def flush(self) -> None:
        run = self.run
        # They are named as in a run's bill, so that a model's runs and its cost fall in one group.
        self._new.update(("model", label(name.strip())) for name in self._models if name and name not in _NO_MODELS)
        self.inserts.add(_FACETS, [(run.pk, run.project_id, kind, value) for kind, value in self._new if value])
        self.start()
