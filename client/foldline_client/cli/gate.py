"""The shared code of `exec`, `hook` and `mcp`. They only append to a run, and do not load its history."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from ..approvals import Approval, Approvals, Request
from ..calls import refused_call
from ..connection import Connection, checked_id
from ..errors import FoldlineError, NotApproved, ServerError
from ..link import BRIEFLY
from ..outbox import Outbox, new_event
from ..values import Json, present
from ..waiting import Patience
from .run_ids import START_PREFIX


class CommandGate:
    def __init__(self, connection: Connection, run: str, actor: str) -> None:
        self.connection = connection
        self.run = checked_id(run)
        self.actor = actor
        self.outbox = Outbox(connection, run)
        self.approvals = Approvals(connection, run, self.outbox)

    def name_run(self, name: str) -> None:
        """Start and name the run if it is new. On one that exists, `run.started` would mark a resume."""
        with contextlib.suppress(FoldlineError):
            try:
                self.connection.get(self.run, timeout=BRIEFLY)
            except ServerError:
                started = new_event("run.started", {"name": name}, actor=self.actor)
                started["id"] = START_PREFIX + started["id"]
                self.connection.post(self.run, "/events", started, expect_seq=0, timeout=BRIEFLY)

    def record(self, type: str, data: Json, call_id: str | None = None) -> None:
        self.outbox.put(new_event(type, data, actor=self.actor, correlation_id=call_id))

    def admit(self, request: Request, patience: Patience, vet: Callable[[Any], object] | None = None) -> Approval:
        """Obtain and claim approval for a call, or record it as rejected and raise."""
        try:
            return self.approvals.obtain(request, patience, vet)
        except NotApproved as error:
            self.refused(request, error)
            raise

    def refused(self, request: Request, refusal: NotApproved) -> None:
        for type, data in refused_call(request.tool or "", request.args, request.id, str(refusal)):
            self.record(type, data, request.id)

    def called(self, request: Request, approval: Approval, call_id: str | None, **more: Any) -> None:
        data = present(tool=request.tool, args=approval.args, approval=approval.id, **more)
        self.record("tool.called", data, call_id)
        self.outbox.settle(BRIEFLY)

    def close(self, seconds: float = 5.0) -> None:
        self.outbox.close(seconds)


def needs_object(args: Any) -> None:
    if not isinstance(args, dict):
        raise NotApproved("The call was not run: the edited arguments are not a JSON object.", "mismatch")
