"""Tells a failure that is a cause from one that only passes it on, such as the step and the run around a failed call.

Spans arrive in any order, so each new failure is tried both as a cause and as an effect of those in a window. The
window follows from the run's rows alone, so it is the same whether it stayed in memory or was read again.
"""

from collections.abc import Iterable

from runs.core.failures.failure import FailureRow, words_of

# The window: the last rows by seq, those that ended last, and the fatal one.
NEWEST, LATEST = 48, 16
GOT_OVER = 3  # Later successes, after which a failure is no longer taken for the cause of a vague one.

_CLOCK_SLACK = 5000  # Microseconds, between a span's clock and the client's.
_AT_ONCE = 50_000
_CALLS = ("tool", "model")
# An error of these words alone says only that something inside it failed.
_VAGUE_WORDS = """a an the in of with is was has to and due after see above error errors exception failure failed fail
    fails failing unknown unexpected unhandled occurred raised ended aborted stopped execution executing running run
    span step task node tool call agent activity child workflow graph chain job attempt attempts retries giving gave up
    runtimeerror activityerror toolerror false true none"""
_VAGUE = frozenset(_VAGUE_WORDS.split())
# What stops an agent whatever its last call did, and the faults of its own code.
_OWN_CAUSE_WORDS = """turns steps iterations recursion budget limit quota rate overloaded context tokens memory deadline
    halted cancelled canceled cancellederror interrupted keyboardinterrupt terminated killed zerodivisionerror keyerror
    indexerror typeerror attributeerror nameerror unboundlocalerror referenceerror"""
_OWN_CAUSES = frozenset(_OWN_CAUSE_WORDS.split())


class Window:
    def __init__(self, rows: Iterable[FailureRow] = ()) -> None:
        self.rows = {row.seq: row for row in sorted(rows, key=lambda row: row.seq)}
        self.changed: dict[int, FailureRow] = {}  # For the caller to store, and clear.
        self.has_recent = True  # False once no success can change a row.

    def add(self, new: FailureRow) -> None:
        others = self._standing()
        self.rows[new.seq] = self.changed[new.seq] = new
        self.has_recent = True
        self._link(new, others)
        for other in others:
            self._link(other, [new])
        self._find_fatal()
        if len(self.rows) > NEWEST:
            latest = sorted(self.rows.values(), key=lambda row: (row.time, row.seq))[-LATEST:]
            kept = {*list(self.rows)[-NEWEST:], *(row.seq for row in latest)}
            self.rows = {seq: row for seq, row in self.rows.items() if seq in kept or row.is_fatal}

    def withdraw(self, seq: int) -> None:
        """Take back a failure that a better source has corrected or told again."""
        if row := self.rows.get(seq):
            self._set(row, is_withdrawn=True)
            for other in self._standing():
                if other.cause == seq:
                    self._set(other, cause=None)
                    self._link(other, self._standing())
            self._find_fatal()

    def succeeded(self, kind: str, name: str, began: int) -> None:
        """Note a call or a step that went well. One that was already under way says nothing of a failure."""
        recent = [row for row in self._standing() if row.successes < GOT_OVER and row.kind != "run"]
        self.has_recent = bool(recent)
        for row in recent:
            if began >= row.time and (row.kind, row.name) == (kind, name):
                self._set(row, successes=GOT_OVER)
            elif began >= row.time and kind in _CALLS:
                self._set(row, successes=row.successes + 1)

    def restarted(self) -> None:
        for row in self._standing():
            self._set(row, successes=GOT_OVER)

    def forked(self) -> None:
        for row in self._standing():
            self._set(row, is_inherited=True)

    def _standing(self) -> list[FailureRow]:
        return [row for row in self.rows.values() if not row.is_withdrawn]

    def _set(self, row: FailureRow, **values: object) -> None:
        for name, value in values.items():
            if getattr(row, name) != value:
                setattr(row, name, value)
                self.changed[row.seq] = row

    def _link(self, outer: FailureRow, candidates: list[FailureRow]) -> None:
        """Give a failure the best of these as its cause, unless the one that it has is better."""
        fitting = [each for each in candidates if _fit(each, outer) and outer not in self._chain(each)]
        if not fitting:
            return
        if known := self.rows.get(outer.cause or 0):
            fitting.append(known)
        inner = max(fitting, key=lambda each: (_fit(each, outer), each.time, each.seq))
        self._set(outer, cause=inner.seq)
        root = self._chain(inner)[-1]
        if not root.pattern and not _is_vague(outer):  # Only what was around it logged the error.
            root.describe(outer.line, outer.pattern, outer.gist, outer.words)
            self.changed[root.seq] = root

    def _chain(self, row: FailureRow) -> list[FailureRow]:
        """A failure, its cause, the cause of that, and so on."""
        chain = [row]
        while (cause := self.rows.get(chain[-1].cause or 0)) and len(chain) <= len(self.rows):
            chain.append(cause)
        return chain

    def _find_fatal(self) -> None:
        """Mark what the run failed of, if it has failed. A trace with no root ends with the span of its agent."""
        endings = [row for row in self._standing() if row.kind == "run" or (row.kind == "step" and row.is_span)]
        if ending := max(endings, key=_lateness, default=None):
            fatal = self._chain(ending)[-1]
            for row in self.rows.values():
                self._set(row, is_fatal=row is fatal)


def _lateness(ending: FailureRow) -> tuple[int, int, bool, int]:
    return 0 if ending.is_span else ending.seq, ending.time, ending.kind == "run", ending.seq


def _fit(inner: FailureRow, outer: FailureRow) -> int:
    """How well one failure explains another: 2 with the same error, 1 for want of a better, 0 not at all."""
    if inner is outer or not _may_cause(inner, outer):
        return 0
    # A word or two, such as "not found", may recur by chance long after.
    fewest = 3 if inner.successes >= GOT_OVER and inner.gist != outer.gist else 1
    if _quotes(outer, inner, fewest) or _quotes(inner, outer, fewest):
        return 2
    if inner.successes >= GOT_OVER or (inner.kind == "error" and outer.kind in _CALLS):
        return 0
    if _is_vague(outer):
        return 1
    if inner.successes:
        return 0
    is_named = inner.kind in ("tool", "step") and _holds(outer.words, words_of(inner.name))
    return int(is_named or (_ends_at_once(inner, outer) and _OWN_CAUSES.isdisjoint(outer.words.split())))


def _ends_at_once(inner: FailureRow, outer: FailureRow) -> bool:
    """Whether a step or a run ended straight after a failure, as when it catches an exception and raises its own."""
    if outer.kind == "error":
        return False
    if inner.is_span or outer.is_span:
        return abs(outer.time - inner.time) <= _AT_ONCE
    return outer.seq == inner.seq + 1


def _may_cause(inner: FailureRow, outer: FailureRow) -> bool:
    if inner.kind == "run" or outer.kind == "run":
        return inner.kind != "run" and not (outer.is_span and inner.is_span and inner.time > outer.time + 10**6)
    if outer.kind == "error":  # It is logged inside what failed, or just after.
        is_after = inner.seq < outer.seq and not inner.successes
        return inner.kind != "error" and (is_after or _is_inside(outer, inner))
    if inner.kind == "error":
        return _is_vague(outer) and _is_inside(inner, outer)
    if inner.parent and inner.parent == outer.ref:
        return True
    if outer.kind in _CALLS or (outer.parent and outer.parent == inner.ref):
        return False
    are_siblings = inner.kind == outer.kind and (
        inner.name == outer.name or (inner.parent and inner.parent == outer.parent)
    )
    return not are_siblings and _is_inside(inner, outer)


def _is_inside(inner: FailureRow, outer: FailureRow) -> bool:
    if inner.is_span or outer.is_span:
        slack = _CLOCK_SLACK * (inner.is_span != outer.is_span)
        return outer.began - slack <= inner.began and inner.time <= outer.time + slack
    if outer.begin_seq is None:  # Its start was not logged.
        return inner.seq < outer.seq and not inner.successes and (inner.kind in _CALLS or inner.kind == "error")
    return outer.begin_seq < (inner.begin_seq or inner.seq) and inner.seq < outer.seq


def _is_vague(row: FailureRow) -> bool:
    return _VAGUE.issuperset(row.words.split()) or (not row.pattern)


def _quotes(outer: FailureRow, inner: FailureRow, fewest: int) -> bool:
    if not _holds(outer.words, inner.gist):
        return False
    words = inner.gist.split()
    return len(words) >= fewest and not _VAGUE.issuperset(words)


def _holds(words: str, part: str) -> bool:
    return bool(part) and f" {part} " in f" {words} "
