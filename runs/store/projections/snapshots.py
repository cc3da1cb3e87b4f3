"""Stores the state now and then, so that the state at any seq is one snapshot and a short replay away."""

from runs.core.json.values import dumps
from runs.models import Snapshot
from runs.store import states
from runs.store.inserts import Table
from runs.store.projections.base import Applied, Projection

_SNAPSHOTS = Table(Snapshot, ("run_id", "seq", "state"))


class Snapshots(Projection):
    NAME, VERSION, MODEL = "snapshots", 1, Snapshot
    RUN_COLUMNS = ("snapshot_credit",)
    UNCOMPARED = ("state",)  # Builds of zlib differ, so `verify` compares these unpacked.

    def apply(self, applied: Applied) -> None:
        if not applied.effect.changes:
            return
        run, seq, change = self.run, applied.record.seq, applied.record.change or {}
        run.snapshot_credit -= len(applied.line)
        if "snapshot" in change:
            self.inserts.add(_SNAPSHOTS, [(run.pk, seq, None)])
            run.snapshot_credit = len(applied.line)
        elif "revert_to" in change or run.snapshot_credit < -states.LEAST_CREDIT:
            encoded = dumps(self.fold.state.value)
            self.inserts.add(_SNAPSHOTS, [(run.pk, seq, states.pack(encoded))])
            run.snapshot_credit = len(encoded)
            # Until it is measured, a state's size only grows, and the cache of folds would take it for a large one.
            self.fold.loaded = self.fold.state._replace(size=len(encoded))
