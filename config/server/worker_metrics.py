"""Lets any worker answer `/metrics` for all. Each keeps its figures in a nameless file that the others can read.

Prometheus's own multiprocess mode has no `process_*` figures or computed gauges, and leaves a folder behind on a kill.
"""

import fcntl
import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from prometheus_client import REGISTRY
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

_SECONDS = 1


class AllWorkers(Collector):
    """Every worker's figures, labelled `worker`. A sum would fall when one is replaced, which `rate()` misreads."""

    def __init__(self, number: int, files: Sequence[int]) -> None:
        self._own, self._files = files[number - 1], files
        self._lock = threading.Lock()  # A file's lock keeps out only other processes.

    def start(self) -> None:
        self._publish()
        threading.Thread(target=self._keep_publishing, name="metrics", daemon=True).start()

    def _keep_publishing(self) -> None:
        while True:
            time.sleep(_SECONDS)
            self._publish()

    @contextmanager
    def _locked(self, file: int) -> Iterator[None]:
        with self._lock:
            fcntl.lockf(file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.lockf(file, fcntl.LOCK_UN)

    def _publish(self) -> None:
        with suppress(OSError), self._locked(self._own):  # On a full disk, this worker's series go missing.
            os.ftruncate(self._own, 0)
            families = [(each.name, each.documentation, each.type, each.samples) for each in REGISTRY.collect()]
            os.pwrite(self._own, json.dumps(families).encode(), 0)

    def collect(self) -> list[Metric]:
        self._publish()
        merged: dict[str, Metric] = {}
        for number, file in enumerate(self._files, 1):
            with self._locked(file):
                text = os.pread(file, os.fstat(file).st_size, 0)
            try:
                families = json.loads(text)
            except ValueError:  # That worker is being replaced.
                continue
            for name, meaning, kind, samples in families:
                family = merged.setdefault(name, Metric(name, meaning, kind))
                for sample_name, labels, value, *_ in samples:
                    family.add_sample(sample_name, labels | {"worker": str(number)}, value)
        return list(merged.values())
