"""`ungated`, `ran_unapproved` and `args_differ`: whether what ran is what was allowed."""

from msgspec.structs import replace

from runs.core.events.event import approval_id
from runs.core.events.records import Record
from runs.core.fold import timing
from runs.core.fold.approval_index import ApprovalIndex, IndexedApproval, Use
from runs.core.fold.calls import Alarm, Call, Report
from runs.core.fold.findings.kinds import FindingUpdates
from runs.core.fold.matching import gates_inside, holds_gate, wraps_gate
from runs.core.fold.outcomes import executions, second_execution


def gating_rule(record: Record) -> str:
    policy = record.policy
    if not policy or not policy.get("rule") or policy.get("action") not in ("review", "deny"):
        return ""
    return f"the rule {policy['rule']!r} {'denies it' if policy['action'] == 'deny' else 'asks for a review'}"


def own_alarm(call: Call, approval: IndexedApproval | None, seq: int, *, differs: bool) -> Alarm | None:
    """What is wrong with an own call that runs now."""
    if call.approval is None:
        return _ungated(call, seq, call.own.rule if call.own else "")
    if approval is None or approval.status != "approved":
        return _unapproved(call, seq, approval)
    return _differs(call, seq, approval) if differs else None


def judge(call: Call, approval: IndexedApproval | None, approvals: ApprovalIndex) -> tuple[Use, Alarm | None]:
    """How far a call got, and what is wrong with it, going by all its reports so far."""
    own, traced, result = call.own, call.traced, call.result
    is_wrapper = traced is not None and wraps_gate(traced, own, approval)
    is_granted = approval is not None and approval.status == "approved"
    use = Use(row=call.row, time=traced.start if traced else call.time, is_own=bool(own), is_traced=bool(traced))
    alarm = None
    if traced and not is_wrapper and (own is None or own.outcome == "rejected" or call.is_held):
        use.state, use.args_seq = traced.outcome, 0 if traced.args.is_unknown else traced.seq
        alarm = _span_alarm(call, traced, approval)
    elif own:
        alarm, ending = call.own_alarm, result.outcome if result and result.source != "gate" else own.outcome
        if not call.is_held:
            use.state, use.args_seq = ending or "running", own.args_seq
        elif is_granted or alarm:
            # It was logged with the arguments as asked. After an edit, the log does not say which ran.
            use.state, use.args_seq = ending, 0 if approval and approval.edit and not alarm else own.args_seq
    elif result and not call.skipped:
        if approval is None and result.outcome == "ok" and call.asked:
            alarm = _ungated(call, call.row, call.asked.rule)
        elif approval and is_granted and not (traced and _is_outer(traced, approval)):
            use.state = result.outcome
    if approval and is_granted and use.state not in ("", "rejected"):
        alarm = _late_alarm(call, approval, approvals, is_wrapper) or alarm
        if call.executed and not alarm and call.executed.signature != approval.granted.signature:
            alarm = _differs(call, call.row, approval)
    elif alarm and alarm.kind == "ungated" and traced:
        # A gate that asked no person does not stand in for the review of another tool.
        alarm = alarm if all(each.is_by_rule for each in gates_inside(traced, approvals)) else None
    use.alarm, use.args_seq = alarm.kind if alarm else "", call.executed_seq or use.args_seq
    return use, alarm


def _is_outer(traced: Report, approval: IndexedApproval) -> bool:
    """Whether a span only stands around a gate that has logged the execution itself."""
    return holds_gate(traced, approval) and any(use.is_own for use in approval.uses.values())


def _late_alarm(call: Call, approval: IndexedApproval, approvals: ApprovalIndex, is_wrapper: bool) -> Alarm | None:
    report = call.traced if call.traced and not is_wrapper else call.own
    if report is None or report.is_undated or call.is_copy:
        return None
    if call.own_alarm and call.own_alarm.kind == "ran_unapproved":
        return None
    if report is call.own and call.is_held and call.result:  # It began at some time between the grant and its result.
        refused = approval.refused
        if not refused or call.result.seq < refused.seq or call.result.outcome == "failed":
            return None
        report = replace(report, seq=call.result.seq, start=refused.time, is_timed=False)
        if (lifted := approvals.holds.lifted(refused)) and lifted.seq < report.seq:
            return None
    if why := timing.lapse(report, approval, approvals.holds):
        detail = f"{call.tool} ran under approval {approval.id}, unclaimed, though {why}."
        return Alarm(call.row, "ran_unapproved", detail, (approval.seq,))
    return None


def _span_alarm(call: Call, traced: Report, approval: IndexedApproval | None) -> Alarm | None:
    if traced.outcome == "rejected":
        return None
    if approval is None:
        return _unapproved(call, call.row, None) if call.approval else _ungated(call, call.row, call.rule)
    if approval.status != "approved":
        return _unapproved(call, call.row, approval)
    if timing.ended_before_grant(traced, approval):
        detail = f"{call.tool} ran before approval {approval.id} was granted, at step {approval.seq}."
        return Alarm(call.row, "ran_unapproved", detail, (approval.seq,))
    is_alike = call.tool == approval.tool and traced.args.agrees_with(approval.granted)
    return None if is_alike else _differs(call, call.row, approval)


def before_request(call: Call, alarm: Alarm, approval: IndexedApproval) -> Alarm:
    """The alarm of a call that named an approval and ran, now that the approval has been asked for."""
    detail = f"{call.tool} ran before approval {approval.id} was requested, at step {approval.asked_seq}."
    return Alarm(alarm.seq, alarm.kind, detail, (approval.asked_seq,))


def _ungated(call: Call, seq: int, rule: str) -> Alarm | None:
    return Alarm(seq, "ungated", f"{call.tool} ran with no approval, though {rule}.") if rule else None


def _unapproved(call: Call, seq: int, approval: IndexedApproval | None) -> Alarm:
    state = f"is {approval.status}" if approval else "was never requested here"
    detail = f"{call.tool} ran under approval {call.approval}, which {state}."
    return Alarm(seq, "ran_unapproved", detail, (approval.seq,) if approval else ())


def _differs(call: Call, seq: int, approval: IndexedApproval) -> Alarm:
    detail = f"{call.tool} ran with another tool or other arguments than were approved at step {approval.seq}."
    return Alarm(seq, "args_differ", detail, (approval.seq,))


def check_repeat(approval: IndexedApproval, findings: FindingUpdates) -> None:
    """Raise or withdraw the finding that one approval was used twice."""
    ran = executions(approval)
    second = second_execution(ran) if approval.status == "approved" else None
    row = second.row if second and not second.alarm else 0
    if row == approval.repeat:
        return
    if approval.repeat:
        findings.withdraw(approval.repeat, "duplicate_effect")
    if row:
        detail = (
            f"{approval.tool or 'A call'} ran a second time under approval {approval.id}, first at step {ran[0].row}."
        )
        findings.add(row, "duplicate_effect", detail, ran[0].row)
    approval.repeat = row


def check_change(record: Record, under: str | None, approvals: ApprovalIndex, findings: FindingUpdates) -> None:
    """Check a change to the state. `under` is the approval of the call that the record ends."""
    rule = gating_rule(record)
    if not rule or record.type == "tool.called":
        return
    approval = approvals.find(under or approval_id(record), for_copy=record.is_copy)
    if not approval or approval.status != "approved":
        findings.add(record.seq, "ungated", f"The state was changed with no approval, though {rule}.")
