"""When a run was halted and resumed, by the server's clock."""

from typing import NamedTuple

import msgspec

from runs.core import times
from runs.core.events.records import Record

_KEPT = 100


class Moment(NamedTuple):
    seq: int
    time: int


class Holds(msgspec.Struct):
    halts: list[Moment] = []
    resumes: list[Moment] = []

    def apply(self, record: Record) -> None:
        """Apply a `console.halted` or a `console.resumed`."""
        moments = self.halts if record.type == "console.halted" else self.resumes
        moments.append(Moment(record.seq, recorded_time(record)))
        del moments[:-_KEPT]

    def lifted(self, hold: Moment) -> Moment | None:
        """The resume that ended the pause or halt which was in force at a moment."""
        return next((each for each in self.resumes if each.seq > hold.seq), None)


def recorded_time(record: Record) -> int:
    return times.micros(record.first_recorded_at or record.recorded_at)
