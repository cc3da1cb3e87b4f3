"""Matches each call that an adapter is about to make with one in the log. No I/O."""

from __future__ import annotations

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from .. import tracing
from ..errors import BudgetSpent, FoldlineError, Halted, StepDrift, Unrestorable
from ..values import Json, describe, holds_mask, matches, same, to_json
from . import raised
from .decisions import RecordedApprovals
from .differences import Comparison, Difference, in_words
from .entries import MODEL, NODE, OPENS, REQUEST, TOOL, Entry, entries_in, name_in, own_records

_COMPARED = {TOOL: ("tool", "args"), REQUEST: ("tool", "args", "question", "schema"), NODE: ("name",)}
_ENDS = ("run.started", "run.completed", "run.failed", "run.interrupted")
_GATE_ONLY = "A run that was recorded with gate_only has only its gated calls, so record it again without that."

_current: ContextVar[Playback | None] = ContextVar("foldline_playback", default=None)
_open: list[Playback] = []


def current() -> Playback | None:
    """The replay that this code is part of. A thread that was given no context must not reach a real model either."""
    own = _current.get()
    found = own if own in _open else None if tracing.run_id.get() else next(reversed(_open), None)
    return found if found and found.has_adapter else None


class Playback:
    def __init__(self, records: list[Json], comparison: Comparison, keep_masks: bool = False) -> None:
        self.records = list(own_records(records))
        self.entries = entries_in(self.records)
        self.approvals = RecordedApprovals(self)
        self.has_adapter = self.gate_only = False
        # The first drift. It stands, since a framework may retry a call or hand its error to the model.
        self.failure: FoldlineError | None = None
        self.stand_ins: dict[Any, Any] = {}  # For the checkpointers, caches and sessions that must not be touched.
        self.on_skip: Callable[[int, int], None] = lambda steps, seq: None
        # By the id of a model call that is about to be made: what makes its prompt, and who makes it.
        self.asking: dict[str, tuple[Callable[[], Json] | None, str | None]] = {}
        self._comparison = comparison
        self._keep_masks = keep_masks
        self._lock = threading.RLock()
        self._tasks: set[str] = set()
        # Calls that the program recorded and nothing served: its own, and nodes that stand for an approved action.
        self._unserved: Counter[tuple[str, str]] = Counter()
        self._end = next((record for record in reversed(self.records) if record["type"] in _ENDS), {})

    def open(self) -> None:
        _current.set(self)
        _open.append(self)

    def close(self, error: BaseException | None) -> None:
        """Raise the drift that the program swallowed, or one for the first step that it left out."""
        _open.remove(self)
        if self.failure and self.failure is not error:
            raise self.failure from None
        is_of_adapter = self.has_adapter or any("reply" in entry.outcome for entry in self.entries)
        # A failure cuts parallel calls off where it happens to, so only another one than was recorded is checked.
        failed_with = (self._end.get("data") or {}).get("error")
        has_ended = error is None or (failed_with and not matches(failed_with, describe(error)))
        if is_of_adapter and has_ended and not self.failure and (left := self._left_out()):
            raise StepDrift(f"The program ended before {left}.")

    def check(self) -> None:
        if self.failure:
            raise self.failure

    def fail(self, error: FoldlineError) -> FoldlineError:
        with self._lock:
            self.failure = self.failure or error
            return self.failure

    def refuse(self, what: str) -> FoldlineError:
        return self.fail(Unrestorable(f"A replay cannot stand in for {what}, and does not let it run."))

    def note(self, event: Json) -> None:
        """Take an event that the program records, which a replay sends nowhere."""
        kind, data = OPENS.get(event["type"]), event.get("data") or {}
        if kind and not data.get("rejected"):
            with self._lock:
                self._unserved[kind, name_in(kind, data)] += 1

    # Serving

    def model_for(self, call_id: str) -> Entry:
        if call_id not in self.asking:
            raise self.refuse("a model call that the adapter does not see")
        make_prompt, actor = self.asking.pop(call_id)
        try:
            prompt = make_prompt() if make_prompt else None
        except Exception:  # Then the recording has none either.
            prompt = None
        return self.model(prompt, actor)

    def model(self, prompt: Json | None, actor: str | None) -> Entry:
        """The recorded call that was sent this prompt. Raises its error, if it had one."""

        def differences(entry: Entry, comparison: Comparison) -> Iterator[Difference]:
            return comparison.of_prompts(entry.prompt or {}, prompt or {"messages": []})

        def rank(entry: Entry) -> Any:
            # Where wording is ignored, it still tells parallel calls apart.
            changes = sum(1 for _ in differences(entry, Comparison(self._comparison.ignore)))
            return entry.began.get("actor") != actor, not entry.prompt, changes

        entry = self._match(MODEL, f"a model call{f' of {actor!r}' if actor else ''}", differences, rank)
        if (entry.prompt or {}).get("lost"):
            raise self.fail(Unrestorable(f"The log has lost or masked part of the prompt of {entry}."))
        self._served(entry, "content", "reply")
        if "error" in entry.outcome:
            raise raised.rebuilt(entry.outcome)
        if entry.outcome.get("reply") == {"left_out": True}:
            raise self.fail(Unrestorable(f"The reply to {entry}, held a file or was too large, and was not recorded."))
        return entry

    def tool(self, name: str, args: Any, call_id: str | None) -> Entry:
        entry = self.take(TOOL, {"tool": name, "args": to_json(args)}, call_id)
        if skipped := self._skipped_request(entry):
            message = f"The program differs from the recording at {skipped}. It now makes that call without asking."
            raise self.fail(StepDrift(message))
        self._served(entry, "result", "artifact", "command")
        # What the tool did inside, such as run an agent or a durable step, is part of its result.
        last = (entry.ended or {})["seq"]
        calls = [each for each in self.entries if (each.kind, each.call_id) == (TOOL, entry.call_id)]
        first = min([each.seq for each in calls if each.ended is None and each.seq < entry.seq], default=entry.seq)
        for each in self.entries:
            if first < each.seq < last:
                each.is_optional = each.is_inside = True
        inside = [
            record for record in self.records if record["type"] == "step.started" and first < record["seq"] < last
        ]
        positions = [str((record.get("data") or {}).get("position")) for record in inside]
        self.on_skip(max((int(each) for each in positions if each.isdecimal()), default=0), last)
        return entry

    def node(self, name: str, task: str) -> None:
        """A graph begins a node. It begins one again, as the same task, after an interrupt."""
        if task not in self._tasks and any(entry.kind == NODE for entry in self.entries):
            self._tasks.add(task)
            self.take(NODE, {"name": name})

    def take(self, kind: str, now: Json, call_id: str | None = None) -> Entry:
        def differences(entry: Entry, comparison: Comparison) -> Iterator[Difference]:
            recorded, ours = ({key: each.get(key) for key in _COMPARED[kind]} for each in (entry.data, now))
            yield from comparison.of(recorded, ours)
            if kind == NODE and (before := self._node_before(entry)):
                yield Difference("/name", before.name, now["name"])

        def rank(entry: Entry) -> Any:
            # A node has no outcome to choose by, and those of the last start must all be used.
            return entry.is_optional if kind == NODE else entry.call_id != call_id

        name = name_in(kind, now) or now.get("question")
        return self._match(kind, f"the {kind} {name!r}", differences, rank)

    def asks_first(self, tool: str, call_id: str) -> bool:
        """Whether this call asked for approval from inside the tool."""
        asked = (REQUEST, tool, call_id)
        unused = [each for each in self.entries if each.is_from_tool and not each.is_used]
        return any((each.kind, each.name, each.call_id) == asked for each in unused)

    def loaded(self, source: str) -> Json | None:
        """What a thread or a session held before the run's first call. It is given once."""
        first = self.entries[0].seq if self.entries else 0
        for record in self.records:
            if record["type"] == "memory.loaded" and record["seq"] < first and record["data"].get("source") == source:
                self.records.remove(record)
                self.check_masks(f"seq {record['seq']}, the {source} that the run began with", record, "value")
                return dict(record["data"])
        return None

    def check_masks(self, step: object, record: Json, *keys: str, unless: bool = False) -> None:
        if record.get("masked") and not (self._keep_masks or unless):
            for key in (key for key in keys if holds_mask(record["data"].get(key))):
                raise self.fail(
                    Unrestorable(
                        f"The log masks a secret in the {key} of {step}. "
                        "Pass keep_masks=True to go on with the mask's text in its place."
                    )
                )

    def unfinished(self, entry: Entry) -> Exception:
        """The error for a call that has no outcome. One that was cut off by another's failure gets that one."""
        failed = [each for each in self.entries if each.start == entry.start and "raised" in each.outcome]
        if self._end.get("type") == "run.failed":
            return raised.rebuilt(failed[-1].outcome if failed else self._end.get("data") or {})
        return self._stopped() or self.fail(StepDrift(f"The recording holds no outcome for {entry}."))

    def _served(self, entry: Entry, *keys: str) -> None:
        self._unserved[entry.kind, entry.name] -= 1
        if entry.ended is None:
            raise self.unfinished(entry)
        self.check_masks(entry, entry.ended, "error", *keys)

    # Matching

    def _match(
        self,
        kind: str,
        what: str,
        differences: Callable[[Entry, Comparison], Iterator[Difference]],
        rank: Callable[[Entry], Any],
    ) -> Entry:
        with self._lock:
            self.check()
            unused = [entry for entry in self.entries if entry.kind == kind and not entry.is_used]
            fitting = [entry for entry in unused if next(differences(entry, self._comparison), None) is None]
            if fitting:
                found = min(
                    fitting, key=lambda each: (each.is_superseded, each.ended is None, rank(each), each.is_inside)
                )
                found.is_used = True
                return found
            expected = [entry for entry in unused if not entry.is_superseded]
            if kind == NODE:
                expected = [entry for entry in expected if not self._node_before(entry)]
            is_bare = self.gate_only or not any(entry.kind in (MODEL, NODE) for entry in self.entries)
            if is_bare and (kind == MODEL or (kind == TOOL and not expected)):
                raise self.fail(Unrestorable(f"The log holds nothing for {what}. {_GATE_ONLY}"))
            if not expected:
                raise self._beyond(what)
            # Of the calls that ran side by side with the next one, the nearest is the one that has changed.
            until = (expected[0].ended or expected[0].began)["seq"]
            rivals = [entry for entry in expected if entry.seq <= until]
            nearest = min(rivals, key=lambda each: (rank(each), len(list(differences(each, self._comparison)))))
            changes = in_words(list(differences(nearest, self._comparison)))
            raise self.fail(StepDrift(f"The program differs from the recording at {nearest}:\n{changes}"))

    def _beyond(self, what: str) -> Exception:
        if left := self._left_out():
            return self.fail(StepDrift(f"The program differs from the recording at {left}. It now has {what}."))
        last = self.records[-1]["seq"] if self.records else 0
        return self._stopped() or self.fail(StepDrift(f"The recording ends at seq {last}, but the program has {what}."))

    def _stopped(self) -> Exception | None:
        data = self._end.get("data") or {}
        if data.get("partial"):
            return BudgetSpent(data.get("reason", ""))
        name, _, message = str(data.get("reason")).partition(": ")
        return Halted(message) if name == Halted.__name__ else None

    def _node_before(self, node: Entry) -> Entry | None:
        """A node that has not begun, though it ended before this one began. A subgraph's may come in any order."""
        for each in itertools.takewhile(lambda each: each is not node, self.entries):
            is_due = each.kind == NODE and not (each.is_used or each.is_optional)
            is_beside = each.began.get("parent_id") == node.began.get("parent_id")
            if is_due and is_beside and (each.ended or {})["seq"] < node.seq:
                return each
        return None

    def _skipped_request(self, call: Entry) -> Entry | None:
        """The request that a call ran under, unless the program has made it, or its twin from another start."""
        requests = [each for each in self.entries if each.kind == REQUEST]
        request = next((each for each in requests if each.began["id"] == call.data.get("approval")), None)
        if request is None or request.is_from_tool:
            return None
        twins = [each for each in requests if (each.name, each.call_id) == (request.name, request.call_id)]
        is_made = any(each.is_used and same(each.data.get("args"), request.data.get("args")) for each in twins)
        return None if is_made else request

    def _left_out(self) -> Entry | None:
        unserved = self._unserved.copy()
        for entry in self.entries:
            if not (entry.is_used or entry.is_optional):
                if unserved[entry.kind, entry.name] <= 0:
                    return entry
                unserved[entry.kind, entry.name] -= 1
        return None
