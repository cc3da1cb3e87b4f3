"""Keeps each active run's fold in memory between appends, and saves it now and then for the next process."""

import random
import threading
import time
import zlib
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import msgspec

from runs.core import limits
from runs.core.events import records
from runs.core.fold import fold
from runs.core.fold.fold import Fold, FoldState
from runs.core.json.changes import State
from runs.models import Run, SavedFoldState
from runs.store import record_lines, states

_SAVE_EVERY = 1000
_BYTES_A_RECORD = 256 * 1024  # Changing a state of this size costs about as much as folding one more record.
_MOST_RUNS = 1000
_MOST_WEIGHT = 2 * limits.STATE_BYTES
_MOST_IDLE_WEIGHT = 16 * limits.MIB  # Of runs that have ended, or have had no append for `_IDLE_SECONDS`.
_IDLE_SECONDS = 300


@dataclass
class CachedFold:
    folded: FoldState = field(default_factory=FoldState)
    hash: str = records.GENESIS  # Of the last record that it has applied.
    state: State | None = None  # None until a record needs it.
    saved_seq: int = 0
    save_after: int = field(default_factory=lambda: _SAVE_EVERY)  # Records' worth of work.
    memos: dict[str, Any] = field(default_factory=dict)  # See `Projection.memos`.
    used_at: float = 0

    @property
    def weight(self) -> int:
        """Roughly its size as JSON. It takes a few times that in memory."""
        return (self.state.size if self.state else 0) + 50 * self.folded.seq


class _Folds(dict[int, CachedFold]):
    """Folds by run, the one used last at the end. None changes while it is in here."""

    weight = 0

    def take(self, run_id: int) -> CachedFold | None:
        cached = self.pop(run_id, None)
        self.weight -= cached.weight if cached else 0
        return cached

    def put(self, run_id: int, cached: CachedFold) -> None:
        self[run_id] = cached
        self.weight += cached.weight

    def oldest(self) -> int:
        return next(iter(self))


_live, _idle = _Folds(), _Folds()
_lock = threading.Lock()


def _take(run_id: int) -> CachedFold | None:
    return _live.take(run_id) or _idle.take(run_id)


def check_out(run: Run) -> CachedFold:
    """The fold at the end of a locked run. It leaves the cache, so that a rollback leaves nothing wrong there."""
    with _lock:
        cached = _take(run.pk)
    if not run.last_seq:
        return CachedFold()
    found = (cached and _folded_to_end(run, cached)) or _folded_to_end(run, saved(run))
    found = found or _folded_to_end(run, CachedFold())
    if found is None:
        raise RuntimeError(f"The records of {run.slug} do not lead to its head. Run: foldline verify")
    return found


def check_in(run: Run, cached: CachedFold) -> None:
    """Keep a fold. The one used last always stays, since an import or a refold goes on with it at once."""
    with _lock:
        _take(run.pk)
        cached.used_at = time.monotonic()
        (_idle if cached.folded.lifecycle.ended else _live).put(run.pk, cached)
        _trim_idle(keep=1)
        while len(_live) > 1 and (_live.weight > _MOST_WEIGHT or len(_live) > _MOST_RUNS):
            # By chance: of runs that take turns, the one used longest ago is needed next, and all would miss.
            _live.take(random.choice([each for each in _live if each != run.pk]))


def _trim_idle(*, keep: int) -> None:
    while len(_idle) > keep and (_idle.weight > _MOST_IDLE_WEIGHT or len(_idle) > _MOST_RUNS):
        _idle.take(_idle.oldest())


def release_idle() -> None:
    """Give back the memory of runs that have gone quiet."""
    with _lock:
        while _live and _live[run_id := _live.oldest()].used_at < time.monotonic() - _IDLE_SECONDS:
            _idle.put(run_id, _live[run_id])
            _live.take(run_id)
        _trim_idle(keep=0)


def forget() -> None:
    with _lock:
        for folds in (_live, _idle):
            folds.clear()
            folds.weight = 0


def save_if_due(run: Run, cached: CachedFold) -> None:
    """Save the fold once it would cost more to apply the records since, as the next process must."""
    folded = cached.folded
    copied = cached.state.size if cached.state and folded.state_seq > cached.saved_seq else 0
    if (folded.seq - cached.saved_seq) * (1 + copied // _BYTES_A_RECORD) >= cached.save_after:
        encoded = msgspec.msgpack.encode(folded)
        SavedFoldState(run=run, version=fold.VERSION, hash=cached.hash, memory=zlib.compress(encoded, 1)).save()
        cached.saved_seq, cached.save_after = folded.seq, _save_after(encoded)


def _save_after(encoded: bytes) -> int:
    """A larger fold is saved less often, which keeps the cost per record constant."""
    return max(_SAVE_EVERY, len(encoded) // 20)


def saved(run: Run) -> CachedFold:
    """The fold that was saved last, or a new one."""
    row = SavedFoldState.objects.filter(run=run, version=fold.VERSION).first()
    if row is None:
        return CachedFold()
    encoded = zlib.decompress(row.memory)
    folded = msgspec.msgpack.decode(encoded, type=FoldState)
    return CachedFold(folded, row.hash, saved_seq=folded.seq, save_after=_save_after(encoded))


def _folded_to_end(run: Run, cached: CachedFold) -> CachedFold | None:
    """Apply the records that follow `cached`, as another process appended them. None if it is not on the chain."""
    rest = map(records.decode, record_lines.after(run, cached.folded.seq))
    first = next(rest, None)
    if first is None:
        return cached if cached.hash == run.head else None
    if first.prev != cached.hash:
        return None
    continued = Fold(partial(states.state_at, run), cached.folded)
    continued.loaded = cached.state or continued.loaded
    for record in chain([first], rest):
        continued.apply(record)
    cached.hash, cached.state = run.head, continued.loaded
    return cached
