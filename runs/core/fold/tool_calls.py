"""Makes a call from its first report, whichever source gives it, and counts it once."""

from runs.core.events.records import Record
from runs.core.fold.arguments import arguments_of
from runs.core.fold.calls import Call, Report
from runs.core.fold.effect import Effect
from runs.core.fold.findings import unapproved
from runs.core.fold.pairing import OpenOperation
from runs.core.fold.state import FoldState
from runs.core.json.values import as_text, plausible_number


def report_of(record: Record, effect: Effect) -> Report:
    span = effect.span["id"] if effect.span else as_text(record.data.get("span_id")) or record.parent_id
    args, time = effect.traits.arguments or arguments_of(record.data), effect.time
    report = Report(record.seq, record.correlation_id, span, time, time, args, "args" in record.data)
    if record.policy:
        report.rule, report.is_allowed = unapproved.gating_rule(record), record.policy.get("action") == "allow"
    if not record.time:
        report.is_timed = False
    return report


def new_call(folded: FoldState, record: Record, effect: Effect, tool: str) -> Call:
    # An imported trace is evidence of what ran here. A fork's copy of one is not.
    is_copy = record.origin is not None if effect.span else record.is_copy
    return folded.known_calls.add(Call(record.seq, record.seq, tool, effect.time, is_copy))


def count(folded: FoldState, call: Call, report: Report, record: Record, effect: Effect) -> None:
    """Put a call in the view, the budget and the check for loops, once."""
    if call.index is not None:
        return
    call.index = next_index(folded)
    folded.meter.steps += 1
    is_quoted = record.data.get("seen_in") not in (None, "request")
    if not is_quoted and (plausible_number(record.data.get("attempt")) or 1) <= 1:
        loops = folded.detectors.loops
        streak = loops.called(
            (report.start, call.row, report.args.signature, call.tool), bool(effect.span), effect.findings
        )
        folded.meter.repeats = max(folded.meter.repeats, streak)


def next_index(folded: FoldState) -> int:
    folded.calls += 1
    return folded.calls - 1


def as_operation(call: Call, actor: str | None = None) -> OpenOperation:
    return OpenOperation("tool", call.row, call.own.start if call.own else call.time, call.tool, actor, None)
