"""A fork is a new run that starts as a copy of another's first records."""

import secrets
from itertools import islice

from runs import log
from runs.core.events import records
from runs.core.events.event import Event, check_size
from runs.core.events.run_ids import check_run_id
from runs.core.json import changes
from runs.core.json.changes import DoesNotApply
from runs.core.json.values import JsonObject
from runs.core.problems import Problem, conflict
from runs.models import Run
from runs.selectors.runs import check_seq
from runs.store import record_lines

_SHORT = 100  # Records, whose size is not known yet.


def fork(source: Run, *, at: int | None, slug: str | None, change: JsonObject | None, by: str) -> Run:
    at = check_seq(source, at)
    slug = check_run_id(f"{source.slug[:180]}-fork-{secrets.token_hex(3)}" if slug is None else slug)
    forked = Event(type="console.forked", data={"run": source.slug, "at": at}, change=change)
    if change is not None:
        changes.check(change)
        check_size(forked)
    with log.writing_one(source.project, by, slug, is_long=at > _SHORT) as writer:
        if writer.run.last_seq:
            raise conflict("conflict", f"There is a run {slug} already. Choose another id for the fork.")
        stored = record_lines.after(source, 0, at)
        while page := list(islice(stored, 1000)):
            writer.copy([log.Original(records.decode(line), records.hash_of(line)) for line in page])
        if writer.run.last_seq < at:  # Retention has removed the source meanwhile.
            raise record_lines.gone(writer.run.last_seq + 1)
        if change is not None:
            try:
                writer.fold.try_change(change)
            except DoesNotApply as failure:
                raise Problem("bad_change", f"The change does not apply at step {at}: {failure}.") from None
        writer.add(forked)
    return writer.run
