"""`killer.py KIND N SCRIPT ARGS...` runs a script, and SIGKILLs itself at the Nth moment of that kind.

A `line` moment is just before a line in one of the script's functions.
A `write` moment is just after the server has taken a write, before its reply is read.
"""

import itertools
import os
import runpy
import signal
import sys

from foldline_client.connection import Connection

kind, target, script = sys.argv[1], int(sys.argv[2]), sys.argv[3]
moments = itertools.count(1)
post = Connection.post


def moment():
    if next(moments) == target:
        os.kill(os.getpid(), signal.SIGKILL)


def trace(frame, event, arg):
    if frame.f_code.co_filename != script or frame.f_code.co_name not in ("main", "plan", "refund", "post"):
        return None
    if event == "line":
        moment()
    return trace


def post_then_moment(*args, **kwargs):
    reply = post(*args, **kwargs)
    moment()
    return reply


if __name__ == "__main__":
    if kind == "line":
        sys.settrace(trace)
    else:
        Connection.post = post_then_moment
    sys.argv = sys.argv[3:]
    runpy.run_path(script, run_name="__main__")
