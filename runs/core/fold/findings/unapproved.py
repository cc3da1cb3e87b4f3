"""`ungated`, `ran_unapproved` and `args_differ`: whether what ran is what was allowed."""

from runs.core.events.event import approval_id
from runs.core.events.records import Record
from runs.core.fold.approval_index import ApprovalIndex, IndexedApproval, Use
from runs.core.fold.calls import Alarm, Call, Report
from runs.core.fold.findings.kinds import FindingUpdates
from runs.core.fold.matching import wraps_gate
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


def judge(call: Call, approval: IndexedApproval | None) -> tuple[Use, Alarm | None]:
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
        alarm, ending = call.own_alarm, traced.outcome if traced and own.outcome in ("", "unknown") else own.outcome
        if not call.is_held:
            use.state, use.args_seq = ending or "running", own.args_seq
        elif is_granted or alarm:
            # It was logged with the arguments as asked. After an edit, the log does not say which ran.
            is_edited = approval is not None and approval.granted != approval.asked
            use.state, use.args_seq = ending, 0 if is_edited and not alarm else own.args_seq
    elif result and not call.is_skipped:
        if approval and is_granted:
            use.state = result.outcome
            if traced and not any(
                traced.args.within(each, by_value=True) for each in (approval.asked, approval.granted)
            ):
                use.args_seq, alarm = traced.seq, _differs(call, call.row, approval)
        elif approval is None and result.outcome == "ok" and call.asked:
            alarm = _ungated(call, call.row, call.asked.rule)
    use.alarm = alarm.kind if alarm else ""
    return use, alarm


def _span_alarm(call: Call, traced: Report, approval: IndexedApproval | None) -> Alarm | None:
    if traced.outcome == "rejected":
        return None
    if approval is None:
        rule = traced.rule or (call.own.rule if call.own else "") or (call.asked.rule if call.asked else "")
        return _unapproved(call, call.row, None) if call.approval else _ungated(call, call.row, rule)
    if approval.status != "approved":
        return _unapproved(call, call.row, approval)
    # The two clocks may differ. The span was certainly first if it arrived first, or by the clock of the request.
    is_first = traced.seq < approval.seq or approval.lag is not None
    if is_first and traced.end < approval.closed - (approval.lag or 0):
        detail = f"{call.tool} ran before approval {approval.id} was granted, at step {approval.seq}."
        return Alarm(call.row, "ran_unapproved", detail, (approval.seq,))
    is_alike = call.tool == approval.tool and traced.args.agrees_with(approval.granted)
    return None if is_alike else _differs(call, call.row, approval)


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
