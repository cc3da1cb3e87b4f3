"""`ungated`, `ran_unapproved` and `args_differ`: whether what ran is what was allowed."""

import msgspec

from runs.core.events import REPORTED, approval_id
from runs.core.findings.notes import Notes
from runs.core.lifecycle import CLOSINGS
from runs.core.pairing import Pairing, Work
from runs.core.records import Record
from runs.core.values import JsonObject, fingerprint


def signature_of(data: JsonObject) -> str:
    args = data.get("args")
    return fingerprint([data.get("tool"), {} if args is None else args])[:32]


class Grant(msgspec.Struct):
    seq: int
    signature: str
    is_real: bool
    status: str = "pending"
    unlike_call: int = 0  # The seq of a call that was logged first, with other arguments than were then asked about.


class Gates(msgspec.Struct):
    grants: dict[str, Grant] = {}
    unspent: dict[str, list[str]] = {}  # Approvals that no call has used yet, by signature.
    flagged: set[int] = set()

    def called(self, record: Record, work: Work, notes: Notes) -> None:
        named = approval_id(record)
        work.approval = named or None
        if ready := self.unspent.get(work.signature):
            work.approval = named or next((name for name in ready if self._grant(name, work)), None)
            if work.approval in ready:
                ready.remove(work.approval)
        if named:
            self._judge(work, work.seq, notes)
        elif not work.approval and (rule := _gating_rule(record)):
            self.flagged.add(work.seq)
            notes.add(work.seq, "ungated", f"{work.name} ran with no approval, though {rule}.")

    def returned(self, record: Record, work: Work, outcome: str, notes: Notes) -> None:
        if outcome == "rejected" and work.seq in self.flagged:
            notes.withdraw(work.seq, "ungated", "ran_unapproved")
        elif outcome == "ok" and work.approval and work.seq not in self.flagged:
            grant = self._grant(work.approval, work)
            if not grant or grant.status != "approved" or grant.unlike_call == work.seq:
                self._judge(work, record.seq, notes)
        self.flagged.discard(work.seq)

    def changed(self, record: Record, ended: Work | None, notes: Notes) -> None:
        rule = _gating_rule(record)
        if not rule or record.type == "tool.called":
            return
        grant = self.grants.get((ended.approval if ended else None) or approval_id(record) or "")
        if not (grant and grant.status == "approved" and (grant.is_real or record.is_copy)):
            notes.add(record.seq, "ungated", f"The state was changed with no approval, though {rule}.")

    def observed(self, record: Record, pairing: Pairing, notes: Notes) -> None:
        name, is_real = record.type.removeprefix(REPORTED), not record.type.startswith(REPORTED)
        approval = approval_id(record) or ""
        grant = self.grants.get(approval)
        if grant and grant.is_real and not is_real:
            return
        if name == "approval.requested":
            grant = self.grants[approval] = Grant(record.seq, signature_of(record.data), is_real)
            # A runtime may log the call first and ask about it next. It has not run yet.
            work = pairing.call_with(record.correlation_id) or self.call_awaiting(approval, pairing)
            if work and (is_real or work.is_copy):
                work.approval = approval
                unstated = signature_of({"tool": work.name})
                # A call that is under way may ask a question of its own, which need not repeat its arguments.
                is_about_it = is_real and "tool" in record.data and not (work.ref and record.parent_id == work.ref)
                if is_about_it and work.signature not in (grant.signature, unstated):
                    grant.unlike_call = work.seq
                self.flagged.discard(work.seq)
                notes.withdraw(work.seq, "ungated", "ran_unapproved")
        elif grant and name == "approval.claimed":
            # Of identical approvals, a call that names none is taken to use one that was claimed.
            if approval in (ready := self.unspent.get(grant.signature, [])):
                ready.remove(approval)
                ready.insert(0, approval)
        elif grant and name in CLOSINGS:
            grant.status, grant.seq = name.removeprefix("approval."), record.seq
            if grant.status == "approved":
                if "args" in record.data:
                    grant.signature = signature_of(record.data)
                if not self.call_awaiting(approval, pairing):
                    self.unspent.setdefault(grant.signature, []).append(approval)
            elif approval in self.unspent.get(grant.signature, ()):
                self.unspent[grant.signature].remove(approval)

    def call_awaiting(self, approval: str | None, pairing: Pairing) -> Work | None:
        return next((work for work in pairing.unfinished("tool") if approval and work.approval == approval), None)

    def holds_back(self, work: Work) -> bool:
        """Whether a call was announced but never allowed, so that its missing result is no mystery."""
        grant = self._grant(work.approval, work)
        return grant is not None and grant.status != "approved" and work.seq not in self.flagged

    def _grant(self, approval: str | None, work: Work) -> Grant | None:
        """A second-hand approval explains a second-hand call, and never a live one."""
        grant = self.grants.get(approval or "")
        return grant if grant and (grant.is_real or work.is_copy) else None

    def _judge(self, work: Work, seq: int, notes: Notes) -> None:
        grant = self._grant(work.approval, work)
        if grant is None or grant.status != "approved":
            self.flagged.add(work.seq)
            state = f"is {grant.status}" if grant else "was never requested here"
            related = (grant.seq,) if grant else ()
            notes.add(
                seq, "ran_unapproved", f"{work.name} ran under approval {work.approval}, which {state}.", *related
            )
        elif grant.signature != work.signature:
            detail = f"{work.name} ran with another tool or other arguments than were approved at step {grant.seq}."
            notes.add(seq, "args_differ", detail, grant.seq)


def _gating_rule(record: Record) -> str | None:
    policy = record.policy
    if not policy or not policy.get("rule") or policy.get("action") not in ("review", "deny"):
        return None
    return f"the rule {policy['rule']!r} {'denies it' if policy['action'] == 'deny' else 'asks for a review'}"
