"""The order in which this process's threads write to SQLite: urgent requests first, and otherwise as they came."""

import heapq
import itertools
import threading
from contextvars import ContextVar

# Set for a decision, a claim or a halt.
is_urgent: ContextVar[bool] = ContextVar("is_urgent", default=False)


class WriteQueue:
    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._waiting: list[tuple[bool, int, threading.Event]] = []
        self._tickets = itertools.count()
        self._is_held = False

    def acquire(self, timeout: float) -> bool:
        with self._guard:
            if not self._is_held:
                self._is_held = True
                return True
            place = (not is_urgent.get(), next(self._tickets), threading.Event())
            heapq.heappush(self._waiting, place)
        if place[2].wait(timeout):
            return True
        with self._guard:
            if place[2].is_set():
                return True
            self._waiting.remove(place)
            heapq.heapify(self._waiting)
            return False

    def release(self) -> None:
        with self._guard:
            if self._waiting:
                heapq.heappop(self._waiting)[2].set()
            else:
                self._is_held = False
