"""Damaged logs of every format are imported or rejected with a Problem, and nothing else happens."""

import json
import os
import random
from functools import cache
from pathlib import Path

import pytest
from django.db import transaction

from runs.core.problems import Problem
from runs.formats import registry
from runs.formats.source import Source
from runs.importing.services import import_file
from runs.models import StoredRecord
from tests.conftest import SAMPLES
from tests.formats.helpers import jsonl

FIXTURES = Path(__file__).parents[1] / "formats"
ROUNDS = int(os.environ.get("FOLDLINE_MUTATIONS", "25"))
ODD = [None, True, 0, -1, 2**70, 1e308, "", "\0", "~1", "NaN", "9999-99-99", [], [None], [[]], {}, {"": {}}, "\ud800"]

STORED = {"v": 1, "project": "p", "run": "r", "by": "cli", "prev": "0", "recorded_at": "2026-03-21T09:30:00.000000Z"}
EVENTS = [
    {"id": "e", "type": "run.started", "data": {"name": "n", "tags": ["t"]}, "change": {"snapshot": {"a": [1]}}},
    {"type": "tool.called", "time": "2026-03-21T09:30:00Z", "actor": "a", "data": {"tool": "t", "args": {}}},
    {"id": "q", "type": "approval.requested", "data": {"tool": "t"}, "policy": {"rule": "r", "action": "review"}},
    {"type": "tool.result", "data": {"ok": True}, "change": {"patch": [{"op": "add", "path": "/b", "value": 1}]}},
]
RECORDED = ("langgraph", "otlp", "openai-agents", "openai-agents-state", "ag-ui", "temporal")
RECORDED += (
    "gemini-cli",
    "qwen-code",
    "copilot-cli",
    "cursor",
    "opencode",
    "pi",
    "cline",
    "cline-ui",
    "adk",
    "autogen",
)
RECORDED += ("pydantic-ai", "vercel-ai", "inspect", "step-functions", "n8n", "burr", "crewai")
OWN = {
    "cursor-stream": jsonl(
        {"type": "user", "message": {"role": "user", "content": [{"type": "text", "text": "Go"}]}, "session_id": "s"},
        {"type": "tool_call", "subtype": "completed", "call_id": "c", "tool_call": {"lsToolCall": {"args": {}}}},
    ),
    "native": jsonl(*EVENTS),
    "export": jsonl(*({**event, **STORED, "seq": seq, "data": event["data"]} for seq, event in enumerate(EVENTS, 1))),
    "codex-exec": jsonl(
        {"type": "thread.started", "thread_id": "t"},
        {"type": "item.completed", "item": {"id": "i", "type": "command_execution", "command": "ls", "exit_code": 1}},
        {"type": "turn.completed", "usage": {"input_tokens": 9, "output_tokens": 2}},
    ),
    "checkpoints": b'run_id,step_index,scratchpad,status,updated_at\nr,1,"{""a"": 1}",failed,2026-03-21 09:30:00\n',
}


@cache
def logs_by_format(folder):
    found = {}
    for path in sorted(folder.rglob("*.*")):
        if (
            path.is_file()
            and path.stat().st_size < 150_000
            and path.suffix not in (".md", ".py", ".pyc")
            and ".txt" not in path.name
            and "expected" not in path.name
        ):
            source = Source(path)
            try:
                found.setdefault(registry.detect(source).NAME, []).append(source.binary())
            except Problem:
                continue
    return found


def places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places(holder[key])


def mutate(content, chance):
    source = Source(content)
    if source.layout in ("text", "table") or chance.random() < 0.2:
        start = chance.randrange(len(content))
        return content[:start] + chance.randbytes(chance.randrange(3)) + content[start + chance.choice([0, 1, 50]) :]
    rows = [row.value for row in source.rows()]
    everywhere = list(places(rows))
    for holder, key in chance.choices(everywhere, k=chance.choice([1, 1, 2, 8])):
        if isinstance(holder, dict) and chance.random() < 0.25:
            holder.pop(key, None)
        else:
            holder[key] = chance.choice(ODD)
    return (json.dumps(rows) if source.layout == "array" else "\n".join(map(json.dumps, rows))).encode()


@pytest.mark.parametrize("name", [*OWN, *RECORDED])
@pytest.mark.once
def test_a_damaged_log_is_imported_whole_or_rejected_whole(name, project):
    logs = (
        [OWN[name]] if name in OWN else logs_by_format(FIXTURES).get(name, []) + logs_by_format(SAMPLES).get(name, [])
    )
    check_mutations(logs, name, project)


@pytest.mark.parametrize("name", ["otlp", "temporal", *sorted(registry.readers().keys() - {*OWN, *RECORDED})])
def test_a_damaged_public_log_is_imported_whole_or_rejected_whole(name, project, public_samples):
    check_mutations(logs_by_format(public_samples.parent)[name], name, project)


def check_mutations(logs, name, project):
    chance, imported = random.Random(name), 0
    for _ in range(ROUNDS):
        content, savepoint = mutate(chance.choice(logs), chance), transaction.savepoint()
        before = StoredRecord.objects.count()
        try:
            report = import_file(project, Source(content, "log"), by="cli", format=name)
        except Problem as problem:
            assert problem.status < 500  # noqa: PT017  Either outcome is allowed.
            report = {"runs": []}
        assert StoredRecord.objects.count() - before == sum(run["appended"] for run in report["runs"])
        imported += bool(report["runs"])
        transaction.savepoint_rollback(savepoint)
    assert imported, "every mutation was rejected, so this shows nothing about the reader"
