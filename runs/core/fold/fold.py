"""The fold: applies one record at a time, and says what each did to the view.

It is a pure function of the records. Apart from the run's own state, all that it carries from one record to the next
is a `FoldState`. That can be saved, so a long run is continued without being read from the start.
"""

from collections.abc import Callable

from msgspec.structs import replace

from runs.core import times
from runs.core.events.records import Record
from runs.core.events.types import CLOSERS, OPENERS, REPORTED, REWOUND
from runs.core.fold import own_calls, results, span_calls, verdicts
from runs.core.fold.approval_index import CLOSINGS
from runs.core.fold.budget import tightest
from runs.core.fold.effect import Effect
from runs.core.fold.findings import unapproved
from runs.core.fold.findings.kinds import FindingUpdates
from runs.core.fold.holds import recorded_time
from runs.core.fold.lifecycle import ENDINGS
from runs.core.fold.pairing import OpenOperation, outcome_of
from runs.core.fold.replies import reply_of, response_id_of
from runs.core.fold.state import FoldState
from runs.core.fold.traits import UNKNOWN, Traits
from runs.core.fold.usage import counts_of, is_uncounted, node_of, span_of
from runs.core.json import changes
from runs.core.json.changes import DoesNotApply, State
from runs.core.json.diff import Change, diff_on_append
from runs.core.json.values import JsonObject, as_text

__all__ = ["VERSION", "Effect", "Fold", "FoldState"]

# Raise this with any change to what the fold gives or to the fields of `FoldState`. Stored runs are then folded again.
VERSION = 5


class Fold:
    def __init__(self, state_at: Callable[[int], State], folded: FoldState | None = None) -> None:
        """Start a fold. `state_at` returns the state after an earlier seq. Only some records need it."""
        self.state_at = state_at
        self.folded = folded or FoldState()
        self.loaded: State | None = None if self.folded.state_seq else changes.EMPTY

    @property
    def state(self) -> State:
        if self.loaded is None:
            self.loaded = self.state_at(self.folded.state_seq)
        return self.loaded

    def try_change(self, change: JsonObject) -> tuple[State, list[Change]]:
        """The state and the diff that a change would give now. Raises DoesNotApply."""
        before = self.state
        after = changes.apply(before, change, self._earlier)
        found = diff_on_append(before.value, after.value, change)
        # Storage replays only what made a difference, so 1.0 for 1, or keys in a new order, must leave no trace here.
        return after if found else before, found

    def _earlier(self, seq: int) -> State:
        if seq > self.folded.seq:
            raise DoesNotApply(f"step {str(seq)[:20]} is not an earlier step")
        return self.state_at(seq) if seq else changes.EMPTY

    def apply(self, record: Record, traits: Traits = UNKNOWN) -> Effect:
        folded, name = self.folded, record.type
        time = times.micros(record.time or record.first_recorded_at or record.recorded_at)
        effect = Effect(time, span_of(record), FindingUpdates(), traits)
        if record.change is not None:
            try:
                self.loaded, effect.changes = self.try_change(record.change)
            except DoesNotApply as failure:
                effect.failure = str(failure)
            folded.state_seq = record.seq
        if not folded.seq:
            folded.meter.began = times.micros(record.recorded_at)
        folded.seq = record.seq
        if effect.span is None and (time > folded.clock or folded.seq == 1):
            folded.clock = time
        if record.time:
            folded.stated_time = time

        if "usage" in record.data:
            effect.counts = counts_of(record)
        if effect.span:
            self._note_span(record, effect.span, effect)
        elif not name.startswith("console."):
            folded.lifecycle.has_own_events = True

        if name in OPENERS:
            self._begin(record, effect)
        elif name in CLOSERS:
            self._finish(record, effect)
        elif name == "message":
            folded.said.add(record, effect)
        elif name == REWOUND:
            effect.rewound_to, folded.said.last_reply = folded.targets.of(record), ""
        elif name != "state.changed":
            self._apply_other(record, effect)
        if effect.span is None:
            folded.targets.add(record)
        detectors, findings = folded.detectors, effect.findings
        if effect.failure:
            detectors.change_failed(record, effect.failure, findings)
        elif effect.changes:
            unapproved.check_change(record, effect.approval, folded.approvals, findings)
            detectors.lost_updates.changed(record, effect.changes, effect.ended, folded.pairing, findings)
        return effect

    def apply_usage(self, record: Record) -> Effect:
        """Apply only what bears on usage. Given the records of every span and model call, it counts as `apply` does."""
        time = times.micros(record.time or record.first_recorded_at or record.recorded_at)
        effect = Effect(time, span_of(record), FindingUpdates(), UNKNOWN, counts=counts_of(record))
        if effect.span:
            self._note_span(record, effect.span, effect)
        if record.type == "model.requested":
            self._begin(record, effect)
        elif record.type == "model.responded":
            self._finish(replace(record, data=record.data | {"content": None}), effect)
        return effect

    def _note_span(self, record: Record, span: JsonObject, effect: Effect) -> None:
        if span.get("log"):  # Its span may never arrive.
            return
        usage, parent = self.folded.usage, span.get("parent")
        if (known := usage.spans.get(node_of(span))) and known.is_missing:
            effect.found_span = span["id"]
        count = len(usage.spans)
        usage.add_span(span, effect.counts)
        if len(usage.spans) > count + (known is None):
            effect.missing_span = parent
        if record.type == "step.finished" and effect.counts and (id := response_id_of(record, effect)):
            usage.wrappers[id], replies = node_of(span), self.folded.replies
            for seq in replies.by_name.get(id, ()):
                usage.note_reply(id, replies.by_seq[seq].counts)
        if record.type in CLOSERS and "seen_in" not in record.data:
            self.folded.lifecycle.note_span(record, span, effect.time)

    def _begin(self, record: Record, effect: Effect) -> None:
        folded, kind = self.folded, OPENERS[record.type]
        if kind == "tool" and effect.span:
            span_calls.begin_span(folded, record, effect)
            return
        name = as_text(record.data.get("name" if kind == "step" else kind))[:200]
        effect.began = OpenOperation(kind, record.seq, effect.time, name, record.actor, record.correlation_id)
        effect.began.expects_result = not (record.via and record.data.get("result_logged") is False)
        folded.pairing.begin(effect.began)
        if kind == "tool":
            own_calls.begin_own(folded, record, effect, effect.began)
        elif kind == "model":
            folded.meter.steps += 1
        elif effect.span is None:
            folded.detectors.drift.step_started(record, name, effect.findings)

    def _finish(self, record: Record, effect: Effect) -> None:
        folded, kind = self.folded, CLOSERS[record.type]
        if kind == "tool":
            (span_calls.finish_span if effect.span else own_calls.finish_own)(folded, record, effect)
            return
        # A span is whole, and must not end an own operation that has no id.
        if effect.span is None or folded.pairing.is_open(kind, record.correlation_id):
            effect.ended = folded.pairing.finish(kind, record)
        if kind == "model":
            self._add_reply(record, effect)

    def _add_reply(self, record: Record, effect: Effect) -> None:
        folded, usage = self.folded, self.folded.usage
        folded.meter.steps += effect.ended is None
        if effect.counts and not effect.span:
            usage.add(effect.counts)
        elif is_uncounted(record, effect.counts):
            usage.has_uncounted = True
        reply = reply_of(record, effect, node_of(effect.span) if effect.span else "")
        usage.note_reply(reply.id, effect.counts)
        reply.has_failed = outcome_of(record.data) == "failed"
        if known := folded.replies.join(reply):
            folded.meter.steps -= 1
            usage.share(known.seq, known.node, known.counts)
            usage.share(known.seq, reply.node, reply.counts)
            if effect.span:
                effect.duplicate_of = known.row
            else:  # The run's own report has the row, whichever came first.
                effect.correct(known.row, duplicate_of=reply.row)
                if known.has_failed:
                    effect.withdraw_error(known.row)
                known.row = reply.row
            reply = known
        effect.reply = reply.seq
        if record.data.get("content") not in (None, "", []):
            folded.said.add(record, effect, is_repeat=reply.has_message)
            reply.has_message = True

    def _apply_approval(self, record: Record, effect: Effect) -> None:
        folded, name = self.folded, record.type.removeprefix(REPORTED)
        if not (approval := folded.approvals.apply(record, effect.time)):
            return
        if name == "approval.requested":
            verdicts.requested(folded, approval, effect)
        elif name == "approval.rejected":
            results.reject(folded, approval, record, effect)
        if name in CLOSINGS:
            verdicts.closed(folded, approval, effect)
        verdicts.settle(folded, approval, effect)

    def _apply_other(self, record: Record, effect: Effect) -> None:
        """Apply a record that is not a call, a step or a message."""
        folded, name, data = self.folded, record.type, record.data
        detectors, findings = folded.detectors, effect.findings
        if name in ENDINGS or (name == "run.started" and effect.span is None):
            verdicts.doubt(folded, record, effect)
        if name in ENDINGS or name.removeprefix(REPORTED) == "console.forked":
            folded.approvals.reported_pending.clear()
        elif name.removeprefix(REPORTED).startswith("approval."):
            self._apply_approval(record, effect)
        elif name in ("console.halted", "console.resumed"):
            folded.approvals.holds.apply(record)
        folded.lifecycle.apply(record, effect)
        # A fork inherits what was spent, so it also inherits what a resume granted. An import could forge that.
        is_inherited = record.origin is not None and record.via is None
        steering = name.removeprefix(REPORTED) if is_inherited else name
        if name == "run.started":
            folded.meter.limits = tightest(folded.meter.limits, data.get("budget"))
            folded.meter.note_ignored(data.get("budget"))
            if record.time and effect.span is None:
                folded.approvals.start_lag = 0 if record.is_copy else recorded_time(record) - effect.time
        elif name == "error":
            detectors.error(record, findings)
        elif name == "checkpoint":
            folded.checkpoint_seq = record.seq
            if "state_sha256" in data:
                detectors.checkpoint(record, self.state.value, findings)
        elif steering == "console.halted":
            folded.meter.halted_for = as_text(data.get("budget"))
        elif steering == "console.resumed":
            if folded.meter.halted_for == "repeats":
                detectors.loops.streak = 0
            folded.meter.renew(folded.usage, times.micros(record.recorded_at), record.seq)
