"""The state at any seq, from one snapshot and a bounded replay."""

import zlib

import msgspec

from runs.core.json import changes
from runs.core.json.changes import State
from runs.core.json.values import JsonObject, loads
from runs.models import Run
from runs.store import lookups, record_lines
from runs.store.database import fetch

# A snapshot is due when the changes since the last one outweigh it, or this many bytes if that is more.
# So storage stays linear, and no replay reads more than the snapshot that it starts from.
LEAST_CREDIT = 32 * 1024

_CHANGES = """
    SELECT record.line FROM runs_entry entry {}
    WHERE entry.run_id = %s AND entry.seq > %s AND entry.seq <= %s AND entry.paths IS NOT NULL ORDER BY entry.seq
"""


class _Changing(msgspec.Struct, gc=False):
    change: JsonObject


_decode = msgspec.json.Decoder(_Changing).decode


def change_in(line: str) -> JsonObject:
    """A record's change. The rest of its line is passed over."""
    return _decode(line).change


def size_of(line: str) -> int:
    return len(line) if line.isascii() else len(line.encode())


def pack(encoded: bytes) -> bytes:
    return zlib.compress(encoded, 1)


def unpack(packed: bytes) -> State:
    encoded = zlib.decompress(packed)
    return State(loads(encoded), len(encoded))


class Cursor:
    """Moves through a run's states. Going forward a little is cheap, and the states share their structure."""

    def __init__(self, run: Run) -> None:
        self._run, self._seq, self._state = run, 0, changes.EMPTY

    def at(self, seq: int) -> State:
        if seq < self._seq:
            self._seq, self._state = 0, changes.EMPTY
        if seq > self._seq:
            self._jump_towards(seq)
            lines = fetch(_CHANGES.format(lookups.joined("runs_record", "record")), [self._run.pk, self._seq, seq])
            applied = ((change_in(line), size_of(line)) for (line,) in lines)
            self._state = changes.replay(self._state, applied, lambda earlier: state_at(self._run, earlier))
        self._seq = seq
        return self._state

    def _jump_towards(self, seq: int) -> None:
        nearest = "SELECT seq, state FROM runs_snapshot WHERE run_id = %s AND seq > %s AND seq <= %s"
        for found, packed in fetch(f"{nearest} ORDER BY seq DESC LIMIT 1", [self._run.pk, self._seq, seq]):
            if packed is None:
                line = record_lines.whole(self._run.pk, found)
                self._state = State(change_in(line)["snapshot"], size_of(line))
            else:
                self._state = unpack(packed)
            self._seq = found


def state_at(run: Run, seq: int) -> State:
    return Cursor(run).at(seq)
