"""With `wait=False`, only one process at a time may run a framework's turn, though a callback may start several."""

from __future__ import annotations

from collections import Counter
from typing import Any
from weakref import WeakKeyDictionary

from .. import other_starts
from ..errors import ServerError
from ..history import CONTINUED
from ..outbox import new_event
from ..run import Run
from ..values import to_json
from ..waiting import Patience

NOT_SAVED_HERE = (
    "With wait=False, an adapter suspends only at the framework's own pauses, where its state is saved. "
    "In a node or a tool, use interrupt() or needs_approval in place of a gate, `ask` or `question`."
)

_inputs: WeakKeyDictionary[Run, Counter[str]] = WeakKeyDictionary()


def begin(run: Run, input: Any) -> str:
    """Suspend if the run is paused or another start is at work. Return a name that each start gives this turn."""
    journal = run.journal
    journal.suspension.check_place()
    journal.ready(Patience(run.timeout))
    other_starts.await_holder(journal, run.timeout)
    run.obey()
    name = journal.link.connection.fingerprint(run.id, to_json(input))
    seen = _inputs.setdefault(run, Counter())
    seen[name] += 1
    return f"{name}-{seen[name]}"


def hold(run: Run) -> None:
    """Call it before the framework does anything. Of the starts that have read the same past, only one goes on."""
    journal = run.journal
    if not journal.suspension.enabled or journal.suspension.is_holder:
        return
    event = new_event(CONTINUED, {"start": journal.link.outbox.spool.start}, actor=journal.actor)
    try:
        journal.commit([{**event, "id": f"continued-{journal.history.continued + 1}"}], Patience(run.timeout))
    except ServerError as error:
        if error.code != "conflict":
            raise
        raise journal.suspension.for_other_process() from None
    journal.suspension.is_holder = True
