"""A run's stored records, folded into what a resume needs: steps, state and budget use. No I/O."""

from __future__ import annotations

import bisect
import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

from .changes import apply_sized
from .prompt_log import holds_prompt
from .values import Json, matches

RELOADED = "state.reloaded"
CONTINUED = "run.continued"
# Types that are never skipped as duplicates: a step or a call that runs again on a resume did happen again.
ALWAYS_NEW = ("step.", "tool.", "model.", "run.", "approval.", "console.", "reported.", RELOADED)
ENDS = ("run.completed", "run.failed", "run.interrupted")
WORK = ("step.", "tool.", "model.", "approval.claimed")
_BUDGETS = ("steps", "tokens", "seconds", "repeats", "cost")
SPENDS_APPROVAL = {f"approval.{end}" for end in ("claimed", "rejected", "expired", "cancelled", "stale", "answered")}
CLOSES_REQUEST = SPENDS_APPROVAL - {"approval.claimed"} | {"approval.approved"}


@dataclass
class RecordedStep:
    """The latest recorded attempt of the step at one position."""

    position: str
    name: str
    started: Json
    finished: Json | None = None
    finished_seq: int = 0
    masked: bool = False
    called: bool = False
    returned: bool = False
    raised: bool = False  # Whether its gated action ran and ended in an error.
    may_retry: bool = False
    suspended: bool = False  # Whether its function was left by `Suspended`.

    @property
    def attempt(self) -> int:
        return int(self.started.get("attempt", 1))

    @property
    def keyed(self) -> bool:
        return self.position.startswith("#")


@dataclass
class Claims:
    """Tracks approvals that were claimed and whose call has no result yet."""

    unfinished: set[str] = field(default_factory=set)
    # Those whose call ran, each with its graph's node, until that node has ended well. Without a node, the call.
    acted_on: dict[str, str | None] = field(default_factory=dict)
    _by_call: dict[str, str] = field(default_factory=dict)
    _nodes: set[str] = field(default_factory=set)

    def add(self, record: Json) -> None:
        call, approval = record.get("correlation_id", ""), record.get("data", {}).get("approval")
        if record["type"] == "approval.claimed":
            self.unfinished.add(approval)
        elif record["type"] == "approval.requested":
            self._by_call[call] = record["id"]
        elif record["type"] == "tool.called" and isinstance(approval, str):
            self._by_call[call] = approval
        elif record["type"] == "tool.result" and record.get("data", {}).get("outcome") != "unknown":
            self.unfinished.discard(self._by_call.get(call, ""))
        self._follow_node(record["type"], call, record.get("data", {}), record.get("parent_id"))

    def _follow_node(self, type: str, id: str, data: Json, parent: str | None) -> None:
        approval = self._by_call.get(id, "")
        if type == "step.started" and "position" not in data:
            self._nodes.add(id)
        elif type == "step.finished" and data.get("ok"):
            self.acted_on = {name: node for name, node in self.acted_on.items() if node != id}
        elif type == "tool.called" and approval:
            self.acted_on[approval] = parent if parent in self._nodes else None
        elif type == "tool.result" and (data.get("rejected") or (data.get("ok") and not self.acted_on.get(approval))):
            self.acted_on.pop(approval, None)


@dataclass
class History:
    claims: Claims = field(default_factory=Claims)
    steps: dict[str, RecordedStep] = field(default_factory=dict)
    spent_approvals: set[str] = field(default_factory=set)
    refused_at: dict[str, int] = field(default_factory=dict)  # The seq at which each request closed without a yes.
    expired: set[str] = field(default_factory=set)
    newly_expired: set[str] = field(default_factory=set)  # Since a start last ended without suspending.
    pending: set[str] = field(default_factory=set)  # The requests that have no answer yet.
    # By request id: each answered question's `schema`, `answer`, `masked` and `decided_by`, as the server gives them.
    answers: dict[str, Json] = field(default_factory=dict)
    # The breakpoints of a graph that were asked about, each as "before:NODE" or "after:NODE".
    breakpoints: set[str] = field(default_factory=set)
    prompts: list[Json] = field(default_factory=list)  # The records that a later prompt may refer to.
    spent: Counter[str] = field(default_factory=Counter)
    cost: float = 0.0
    budget: Json = field(default_factory=dict)
    # Budgets that the client no longer checks: after a halt and a resume, only the server counts the new allowance.
    left_to_server: set[str] = field(default_factory=set)
    began: str = ""
    partial: str = ""
    last_end: Json = field(default_factory=dict)
    # When a start last logged some work, unless the run has ended since.
    last_work_at: str = ""
    # How often a start has taken the right to run a framework's turn, and the start that still has it.
    continued: int = 0
    holder: str = ""
    notes: Json = field(default_factory=dict)  # What adapters left when they suspended.
    last_seq: int = 0
    last_step_seq: int = 0
    checkpoint_seq: int | None = None
    # The count of `set_state` calls outside any step. They are numbered, since a resume repeats them.
    writes: int = 0
    _questions: dict[str, Json] = field(default_factory=dict)
    _changes: dict[int, Json] = field(default_factory=dict)
    _unnumbered: list[int] = field(default_factory=list)
    # The seqs where the program began a step or wrote, and those where it read the state from the server.
    _acts: list[int] = field(default_factory=list)
    _reads: list[int] = field(default_factory=list)
    _write_at: dict[int, int] = field(default_factory=dict)
    # The last state that was folded: its seq, its value and an upper bound of its size.
    _folded: tuple[int, Any, float] = field(default_factory=lambda: (0, {}, 2))
    _recorded: defaultdict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    _in_steps: defaultdict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))  # By the step's span.
    _since_last_end: deque[Json] = field(default_factory=deque)
    _latest_failures: list[RecordedStep] = field(default_factory=list)

    @property
    def suspended(self) -> bool:
        return self.last_end.get("data", {}).get("suspended") is True

    def add(self, record: Json, ours: bool = False) -> None:
        """Fold in a stored record. It is `ours` if this process wrote it."""
        self.last_seq = record["seq"]
        data = record.get("data") or {}
        if isinstance(data.get("span"), dict) and "trace" in data["span"] and "change" not in record:
            return  # A trace repeats what the program recorded. Only the server, which joins the two, counts it.
        if "change" in record and not ours:
            self._add_change(record, data)
        if holds_prompt(record):
            self.prompts.append(record)
        if record["type"] in ("run.started", RELOADED):
            self._reads.append(record["seq"])
        if record["type"] in ENDS:
            self.last_end = record
        if record["type"] == "run.started":
            self.start(record)
        elif record["type"] == "step.started":
            self._acts.append(record["seq"])
            self._in_steps.pop(record.get("correlation_id", ""), None)
        elif record["type"] == "run.interrupted" and self.suspended:
            self._suspend_steps(data.get("steps") or [])
        elif record["type"] in ("run.failed", "run.interrupted"):
            for step in self._latest_failures:
                step.may_retry = True
        elif record["type"] == "approval.requested" and isinstance(data.get("breakpoint"), str):
            self.breakpoints.add(data["breakpoint"])
        elif record["type"] in SPENDS_APPROVAL:
            self.spent_approvals.add(data.get("approval", ""))
        elif _as_inherited(record) == "console.halted" and "budget" in data:
            self.left_to_server.add(str(data["budget"]))
        elif record["type"] == "run.completed":
            self.partial = data.get("reason", "") if data.get("partial") else ""
        elif record["type"] == "checkpoint":
            self.checkpoint_seq = record["seq"]
        if not ours and not record["type"].startswith(ALWAYS_NEW) and "parent_id" not in record:
            self._recorded[record["type"]].append(record)
            if record["type"] != "state.changed":
                self._since_last_end.append(record)
        elif not ours and not record["type"].startswith(ALWAYS_NEW):
            self._in_steps[record["parent_id"]].append(record)
        elif record["type"] in ENDS and not self.suspended:
            self._since_last_end.clear()
        self._add_question(record, data)
        self._add_refusal(record, data)
        self.follow(record)
        self.note(record)

    def follow(self, record: Json) -> None:
        """Fold in what a record says of who is at work. It may be another start's, made after the history was read."""
        data = record.get("data") or {}
        self.claims.add(record)
        if record["type"] == "approval.requested":
            self.pending.add(record["id"])
        elif record["type"] in SPENDS_APPROVAL or record["type"] == "approval.approved":
            self.pending.discard(data.get("approval", ""))
        if record["type"] == CONTINUED:
            self.continued, self.holder = self.continued + 1, str(data.get("start"))
        elif record["type"] in ENDS and record.get("id", "").startswith(self.holder):
            self.holder = ""
        if record["type"].startswith((*WORK, CONTINUED)):
            self.last_work_at = record.get("recorded_at", "")
        elif record["type"] in ENDS and data.get("suspended") is not True and not self.holder:
            self.last_work_at = ""
        elif record["type"] == "run.interrupted" and isinstance(data.get("notes"), dict):
            self.notes |= data["notes"]

    def start(self, event: Json) -> None:
        """Apply a `run.started` event. A later start may tighten a budget, but never raise or reset one."""
        self.began = self.began or event.get("recorded_at") or event["time"]
        budget = event.get("data", {}).get("budget")
        for name, limit in budget.items() if isinstance(budget, dict) else ():
            if name in _BUDGETS and _is_amount(limit):
                self.budget[name] = min(limit, self.budget.get(name, math.inf))

    def note(self, event: Json) -> None:
        """Update steps and budget use from an event. One that this process made has no `seq` yet."""
        data = event.get("data") or {}
        if event["type"] == "step.started" and "position" in data:
            self._start_step(data, event.get("seq", 0))
        elif event["type"] == "step.finished" and data.get("position") in self.steps:
            self._finish_step(self.steps[data["position"]], event)
        elif event["type"] == "tool.called":
            self.spent["calls"] += 1
            if data.get("position") in self.steps:
                self.steps[data["position"]].called = True
        elif event["type"] == "tool.result" and data.get("position") in self.steps:
            self.steps[data["position"]].returned = True
            self.steps[data["position"]].raised = data.get("ok") is False and not data.get("rejected")
        elif event["type"] == "model.responded":
            self.spent["calls"] += 1
            usage = data.get("usage")
            counts = (usage.get("input_tokens"), usage.get("output_tokens")) if isinstance(usage, dict) else ()
            self.spent["tokens"] += sum(int(count or 0) for count in counts if _is_amount(count))
            if isinstance(usage, dict) and _is_amount(usage.get("cost")):
                self.cost += usage["cost"]

    def take_echo(self, event: Json) -> bool:
        """Whether the event duplicates a record from an earlier start of this run. Each record matches once."""
        recorded = self._recorded.get(event["type"], [])
        if "parent_id" in event:
            step = self.steps.get(str(event["parent_id"]).removeprefix("step-"))
            recorded = self._in_steps[event["parent_id"]] if step and step.suspended else []
        for index, record in enumerate(recorded):
            if _is_duplicate(record, event):
                del recorded[index]
                return True
        return False

    def take_opening_echo(self, event: Json) -> bool:
        """`take_echo` for a run killed before its first step. It matches only while events repeat in order."""
        if not self._since_last_end or event["type"].startswith(ALWAYS_NEW):
            return False
        if _is_duplicate(self._since_last_end.popleft(), event):
            return True
        self._since_last_end.clear()
        return False

    def has_echoes(self, resuming: bool) -> bool:
        if not resuming:
            return bool(self._since_last_end)
        return any(self._recorded.values()) or (self.suspended and "steps" in self.last_end["data"])

    def changed_between(self, after: int, until: int) -> bool:
        """Whether the state changed in a way that running the program again does not repeat."""
        return bisect.bisect(self._unnumbered, until) > bisect.bisect(self._unnumbered, after)

    def past_write(self, seq: int, write: int) -> int:
        """The seq of this write, if it is what the program did next after `seq`; else `seq`."""
        following = self._next_act(seq)
        return following if self._write_at.get(following) == write else seq

    def past_reads(self, seq: int) -> int:
        """The seq of the program's last read of the server's state between `seq` and its next act; else `seq`."""
        reads = bisect.bisect(self._reads, self._next_act(seq))
        return max(seq, self._reads[reads - 1]) if reads else seq

    def state_at(self, seq: int) -> Any:
        start, state, size = self._folded if self._folded[0] <= seq else (0, {}, 2)
        for at in range(start + 1, seq + 1):
            if at in self._changes:
                state, size = apply_sized(state, size, self._changes[at], self.state_at)
        self._folded = (seq, state, size)
        return state

    def _next_act(self, seq: int) -> int:
        index = bisect.bisect(self._acts, seq)
        return self._acts[index] if index < len(self._acts) else 0

    def _add_change(self, record: Json, data: Json) -> None:
        if record["change"].get("revert_to", 0) >= record["seq"]:
            return
        self._changes[record["seq"]] = record["change"]
        if record["type"] == "state.changed" and isinstance(data.get("write"), int):
            self.writes = max(self.writes, data["write"])
            self._acts.append(record["seq"])
            self._write_at[record["seq"]] = data["write"]
        else:
            self._unnumbered.append(record["seq"])

    def _add_question(self, record: Json, data: Json) -> None:
        type = record["type"].removeprefix("reported.")  # A fork keeps the answers from before its start.
        if type == "approval.requested" and "question" in data:
            self._questions[record["id"]] = record
        elif type == "approval.answered" and (asked := self._questions.get(str(data.get("approval")))):
            self.answers[data["approval"]] = {
                "schema": asked["data"].get("schema"),
                "answer": data.get("answer"),
                "masked": [each.removeprefix("/data") for one in (asked, record) for each in one.get("masked", ())],
                "decided_by": record.get("by"),
            }

    def _add_refusal(self, record: Json, data: Json) -> None:
        if record["type"] in SPENDS_APPROVAL - {"approval.claimed", "approval.answered"}:
            self.refused_at[data.get("approval", "")] = record["seq"]
        if record["type"] == "approval.expired":
            self.expired.add(data.get("approval", ""))
            self.newly_expired.add(data.get("approval", ""))
        elif record["type"] in ENDS and not self.suspended:
            self.newly_expired.clear()

    def _suspend_steps(self, positions: list[str]) -> None:
        for step in (self.steps[position] for position in positions if position in self.steps):
            if step.finished is None:
                step.suspended = True
            else:  # It was between two attempts.
                step.may_retry = True

    def _start_step(self, data: Json, seq: int) -> None:
        step = RecordedStep(data["position"], data["name"], data)
        if step.position not in self.steps:
            self.spent["steps"] += 1
        self.steps[step.position] = step
        self.last_step_seq = max(self.last_step_seq, seq)
        # The program continued after those failures, so a resume must raise them again to take the same path.
        self._latest_failures = [failed for failed in self._latest_failures if failed.keyed]

    def _finish_step(self, step: RecordedStep, event: Json) -> None:
        step.finished, step.finished_seq = event["data"], event.get("seq", 0)
        step.suspended = False
        step.masked = any(pointer.startswith("/data/result") for pointer in event.get("masked", ()))
        if event["data"].get("ok"):
            return
        step.may_retry = "seq" not in event
        for failed in self._latest_failures:
            failed.may_retry |= failed.position.startswith(f"{step.position}.")
        self._latest_failures.append(step)


def _is_amount(value: Any) -> bool:
    """Whether the server counts this as a number of tokens, a cost or a limit."""
    return type(value) in (int, float) and 0 <= value < 10**12


def _as_inherited(record: Json) -> str:
    """A record's type. A fork keeps what its source was granted, and an import does not."""
    type: str = record["type"]
    return type.removeprefix("reported.") if record.get("origin") and not record.get("via") else type


def _is_duplicate(record: Json, event: Json) -> bool:
    return all(matches(record.get(name) or None, event.get(name)) for name in ("type", "data", "change", "actor"))
