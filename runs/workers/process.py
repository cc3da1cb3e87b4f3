"""A worker's own program: runs the generators that its server sends, in turns, and sends back what each yields."""

import os
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from runs.core.problems import Problem

ITEM, END, PROBLEM, CRASH = range(4)

Message = tuple[int, int, Any]  # A job's number, one of the four kinds above, and a value.


def _step(number: int, job: Iterator[Any]) -> Message:
    try:
        return number, ITEM, next(job)
    except StopIteration:
        return number, END, None
    except Problem as problem:
        return number, PROBLEM, (problem.code, problem.detail, problem.status, problem.line)
    except Exception:
        return number, CRASH, traceback.format_exc()


def _pump(take: Callable[[], Any], give: Callable[[Any], object]) -> None:
    """Threads do the reading and writing, so that neither side can block the other with a full socket."""
    with suppress(EOFError, OSError):
        while True:
            give(take())
    os._exit(0)  # The server has gone, or has no more use for this process.


def serve(link: Connection) -> None:
    arrived, done = SimpleQueue[Any](), SimpleQueue[Message]()
    for ends in ((link.recv, arrived.put), (done.get, link.send)):
        threading.Thread(target=_pump, args=ends, daemon=True).start()
    jobs = deque[tuple[int, Iterator[Any]]]()
    while True:
        while not (jobs and arrived.empty()):
            number, function, arguments = arrived.get()
            jobs.append((number, function(*arguments)))
        number, job = jobs.popleft()
        done.put(message := _step(number, job))
        if message[1] == ITEM:
            jobs.append((number, job))


if __name__ == "__main__":
    import gc

    import runs.workers.jobs  # noqa: F401 (before it says that it is ready)

    gc.freeze()
    gc.set_threshold(15_000, 10, 10)
    sys.setswitchinterval(0.0002)
    server = Connection(int(sys.argv[1]))
    server.send(None)
    serve(server)
