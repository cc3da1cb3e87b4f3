"""`loop`: the same tool with the same arguments three times running."""

from bisect import bisect_right

import msgspec

from runs.core.fold.findings.kinds import FindingUpdates

_KEPT = 10_000  # How late a span may be, in calls, and still be put in its place.

_Call = tuple[int, int, str, str]  # Time, seq, signature and tool.


class Loops(msgspec.Struct):
    calls: list[_Call] = []  # In the order they ran.
    streak: int = 0

    def called(self, call: _Call, is_span: bool, findings: FindingUpdates) -> int:
        """Check a new call, and return the length of the streak of identical calls that it is part of."""
        calls = self.calls
        at = bisect_right(calls, call) if is_span else len(calls)
        self._insert(call, at, findings)
        if len(calls) > (2 * _KEPT if is_span else 64):
            del calls[: len(calls) // 2]
        return self.streak

    def _insert(self, call: _Call, at: int, findings: FindingUpdates) -> None:
        """Insert a call in order of time. A late span can complete a streak among its neighbours, or break one."""
        calls = self.calls
        before = {calls[index][1] for index in range(at, min(at + 3, len(calls))) if self._is_third(index)}
        calls.insert(at, call)
        for index in range(at, min(at + 4, len(calls))):
            _, seq, _, tool = calls[index]
            if self._is_third(index):
                first, second = calls[index - 2][1], calls[index - 1][1]
                detail = f"{tool} was called three times running with the same arguments, from step {first}."
                findings.add(seq, "loop", detail, first, second)
            elif seq in before:
                findings.withdraw(seq, "loop")
        if at == len(calls) - 1:
            self.streak = self.streak + 1 if at and calls[at - 1][2] == call[2] else 1

    def _is_third(self, index: int) -> bool:
        calls = self.calls
        if index < 2 or not calls[index][2] == calls[index - 1][2] == calls[index - 2][2]:
            return False
        return index == 2 or calls[index - 3][2] != calls[index][2]
