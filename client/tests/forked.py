"""Runs modules as programs, each forked from a process that has imported the frameworks, which takes seconds.

This is not multiprocessing's fork server, since the client acts differently in one of its workers.
"""

import contextlib
import gc
import importlib
import json
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

PRELOADED = (
    "agents",
    "langchain.agents.middleware",
    "openai.resources.chat",
    "openinference.instrumentation.langchain",
    "opentelemetry.exporter.otlp.proto.http.trace_exporter",
    "opentelemetry.instrumentation.openai_v2",
    "pydantic_ai.models.function",
)


@contextlib.contextmanager
def fork_server(environment):
    """Gives `start(module, *arguments)`, which gives the program's standard output as a file.

    A program gets this process's folder and variables as they are then, with `environment` on top.
    """
    requests, theirs = socket.socketpair()
    with theirs:
        server = subprocess.Popen([sys.executable, "-m", __name__], stdin=theirs, env=os.environ | environment)

    def start(module, *arguments):
        link, theirs = socket.socketpair()
        with link, theirs:
            socket.send_fds(requests, [b"."], [theirs.fileno()])
            link.settimeout(120)
            link.sendall(json.dumps([module, arguments, str(Path.cwd()), os.environ | environment]).encode() + b"\n")
            return link.makefile()

    with server, requests:
        yield start


def fork_for_each_request():
    """Returns in each child, with the link to its test."""
    requests = socket.socket(fileno=os.dup(0))
    while links := socket.recv_fds(requests, 1, 1)[1]:
        if os.fork() == 0:
            return socket.socket(fileno=links[0])
        os.close(links[0])
    sys.exit()


def main():
    gc.disable()
    for name in PRELOADED:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    with fork_for_each_request() as link:
        module, sys.argv[1:], folder, environment = json.loads(link.makefile().readline())
        os.dup2(link.fileno(), 1)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    runpy.run_module(module, run_name="__main__")


if __name__ == "__main__":
    main()
