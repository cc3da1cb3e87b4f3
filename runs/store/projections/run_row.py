"""Sets the columns of the run's own row that lists show: its name, status, times and totals."""

from runs.core.events.run_ids import to_run_id
from runs.core.events.types import REPORTED
from runs.core.json.values import as_text, dumps
from runs.core.text import clip, label
from runs.core.timeline import minimap
from runs.store.projections.base import Applied, Projection


class RunRow(Projection):
    NAME, VERSION = "run", 3
    RUN_COLUMNS = (
        *("name", "status", "control", "state_seq", "parent", "forked_from", "via", "created", "updated"),
        *("first_time", "last_time", "calls", "errors", "input_tokens", "output_tokens", "cost", "budget", "minimap"),
        *("is_fork", "has_uncounted"),
    )

    def start(self) -> None:
        self._flags: list[int] = []
        self._flushed_seq = self.fold.folded.seq

    def apply(self, applied: Applied) -> None:
        run, record, data = self.run, applied.record, applied.record.data
        self._flags.append(applied.entry.minimap_flags)
        run.errors -= len(applied.effect.withdrawn_errors)
        run.updated = applied.entry.recorded
        if record.seq == 1:
            run.created, run.via = run.updated, label(record.via)
            run.name = clip(as_text(data.get("run_name")), 200) if record.is_copy else ""
        # When an operator acted, or when a file was imported, says nothing of how long the run took.
        if record.time or not run.first_time or not (record.via or record.type.startswith(("console.", "approval"))):
            self._extend_duration(applied)
        if record.type == "run.started":
            name = clip(as_text(data.get("name")), 200)
            outranks_a_span = record.seq == self.fold.folded.lifecycle.own_seq and not record.is_copy
            run.name = name if name and outranks_a_span else run.name or name
            if parent := as_text(data.get("parent_run")):
                run.parent = to_run_id(parent)
                run.forked_from = run.parent if data.get("forked") is True else run.forked_from
                run.is_fork = True if run.forked_from else run.is_fork
        elif record.type.removeprefix(REPORTED) == "console.forked":
            # The records so far are the original's, and so were the name and the parent that they gave.
            run.name = run.name and f"{clip(run.name, 160)} (fork at step {record.seq - 1})"
            run.parent = run.forked_from = None
            run.is_fork = True
            if record.type == "console.forked":
                run.forked_from = label(data.get("run"))

    def _extend_duration(self, applied: Applied) -> None:
        run, entry, time = self.run, applied.entry, applied.effect.time
        if applied.record.via and run.first_time == run.last_time == run.created:
            run.first_time = run.last_time = 0  # So far there was only the time of the import.
        if time < run.first_time or not run.first_time:
            run.first_time = time
        end = entry.sort_time if applied.effect.span else time
        if entry.duration and entry.begin_seq is None:
            end += entry.duration
        run.last_time = max(run.last_time or time, time, end)

    def flush(self) -> None:
        run, folded, usage = self.run, self.fold.folded, self.fold.folded.usage
        run.minimap = minimap.extend(run.minimap, self._flushed_seq, self._flags)
        run.errors += sum(1 for flags in self._flags if flags & minimap.ERROR)
        run.status, run.control = folded.status, folded.lifecycle.control
        run.state_seq, run.calls = folded.state_seq, folded.calls
        run.input_tokens, run.output_tokens, run.cost = usage.input_tokens, usage.output_tokens, usage.cost
        run.has_uncounted = usage.has_uncounted or None
        rare = {"cost_renewed_at": folded.meter.cost_renewed_at, "ignored": folded.meter.ignored}
        stated = {name: value for name, value in rare.items() if value}
        run.budget = dumps({"limits": folded.meter.limits, "used": folded.used(run.updated), **stated}).decode()
        self.start()
