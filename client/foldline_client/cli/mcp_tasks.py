"""Follows MCP tasks, by which a server answers a call at once and does the work later. No I/O.

It reads both forms: that of protocol 2025-11-25, and the later extension `io.modelcontextprotocol/tasks`.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from ..values import Json
from . import results

QUESTIONS = ("tasks/get", "tasks/result", "tasks/cancel", "tasks/list")
NOTIFICATIONS = ("notifications/tasks", "notifications/tasks/status")
# "No such method" and "no such task" are about the question, and say nothing of the work.
ERRORS_OF_THE_QUESTION = (-32601, -32602)


class Tasks:
    """Calls `finish` once for each task, with its call's id and result. The caller holds the lock."""

    def __init__(self, finish: Callable[[str, Json], None]) -> None:
        self._finish = finish
        # By task id: the call's id, and the task as it was last seen.
        self._open: dict[str, tuple[str, Json]] = {}
        # By JSON-RPC id: the method, and the task that it asks about.
        self._questions: dict[str, tuple[str, Any]] = {}

    def begin(self, call_id: str, result: Json) -> bool:
        """Whether a call's `result` is a task, which is then followed."""
        task = result if result.get("resultType") == "task" else result.get("task")
        if not isinstance(task, dict) or not isinstance(task_id := task.get("taskId"), str):
            return False
        self._end(task_id, results.unknown("The server gave its task's id to another call."))
        self._open[task_id] = call_id, task
        self._update(task)
        return True

    def from_client(self, message: Json) -> None:
        if message.get("method") in QUESTIONS and "id" in message:
            params = message.get("params")
            task_id = params.get("taskId") if isinstance(params, dict) else None
            self._questions[json.dumps(message["id"])] = message["method"], task_id

    def from_server(self, message: Json) -> None:
        if "method" in message:
            if message["method"] in NOTIFICATIONS:
                self._update(message.get("params"))
            return
        method, task_id = self._questions.pop(json.dumps(message.get("id")), (None, None))
        result, error = message.get("result"), message.get("error")
        if method == "tasks/result":
            if isinstance(result, dict):
                self._end(task_id, results.of_mcp(result))
            elif isinstance(error, dict) and error.get("code") not in ERRORS_OF_THE_QUESTION:
                self._end(task_id, results.failed(error))
        elif method and isinstance(result, dict):
            listed = result.get("tasks")
            for task in listed if isinstance(listed, list) else [result]:
                self._update(task)

    def close(self) -> None:
        for task_id, (_, task) in list(self._open.items()):
            # In 2025-11-25 a tool error fails the task, so "completed" is a success though nobody fetched the result.
            done = task.get("status") == "completed" and "resultType" not in task
            why = "The session ended before the task's result was seen."
            self._end(task_id, results.succeeded(task) if done else results.unknown(why, task))

    def _update(self, task: Any) -> None:
        if not isinstance(task, dict) or not isinstance(task_id := task.get("taskId"), str):
            return
        if task_id not in self._open:
            return
        self._open[task_id] = self._open[task_id][0], task
        status = task.get("status")
        if status == "completed" and "result" in task:
            self._end(task_id, results.of_mcp(task["result"]))
        elif status == "failed":
            self._end(task_id, results.failed(task.get("error") or task.get("statusMessage") or "The task failed."))
        elif status == "cancelled":
            self._end(task_id, results.failed("The task was cancelled.", task))

    def _end(self, task_id: Any, outcome: Json) -> None:
        if isinstance(task_id, str) and task_id in self._open:
            self._finish(self._open.pop(task_id)[0], outcome)
