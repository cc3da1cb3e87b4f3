"""Reads checkpoint tables, where each row is the whole state of a run after one step."""

from collections.abc import Iterator
from itertools import groupby

from runs.core import times
from runs.core.json.aliases import normalise_key
from runs.core.json.values import JsonObject, fingerprint
from runs.formats import Item, Items, Problem, Row, Source
from runs.formats.readers.generic.cells import Cells
from runs.formats.readers.generic.fields import NAMES, is_scalar
from runs.formats.readers.generic.kinds import outcome_of
from runs.formats.shared import file_records

NAME = "checkpoints"
TITLE = "a checkpoint table"

_COLUMNS = {
    "run": ("workflowid", *NAMES["run"], "taskid", "agentid"),
    "step": ("stepindex", "step", "stepnumber", "stepnum", "stepno", "stepid", "currentstep", "iteration", "version"),
    "time": ("updatedat", "modifiedat", "savedat", "lastupdated", *NAMES["time"]),
    "ok": ("status", "runstatus", "workflowstatus"),
    "id": ("id", "checkpointid", "rowid"),
}
_TYPICAL_COLUMNS = frozenset(("scratchpad", "memorybuffer", "completedactions"))
_STATES = frozenset((*NAMES["state"], "checkpoint", "statejson", "statedata", "checkpointdata", "context"))
_EVENT_COLUMNS = ("type", "eventtype", "event", "kind", "args", "arguments", "toolargs", "toolinput", "role")
_ENDINGS = {"ok": "run.completed", "failed": "run.failed", "rejected": "run.failed", "waiting": "run.interrupted"}

Order = tuple[str, float, int]  # The run, the step and the time.


def sniff(source: Source) -> int:
    head, mapped = file_records.head_of(source), source.mapping.get("fields", {})
    names = {normalise_key(key) for record in head for key in record}
    if mapped.get("type") or (len(names & _TYPICAL_COLUMNS) < 2 and not names.isdisjoint(_EVENT_COLUMNS)):
        return 0
    known = {field for record in head for field in _columns(record, mapped)}
    states = {normalise_key(mapped["state"])} if mapped.get("state") else _STATES
    is_keyed = "step" in known or {"run", "time"} <= known
    is_table = (names & _TYPICAL_COLUMNS and known) or (names & states and is_keyed)
    return 0 if not is_table else 99 if mapped else 45


def read(source: Source) -> Items:
    newest: dict[str, tuple[Order, str]] = {}
    rows = file_records.sort_on_disk(_checkpoints(source, newest))
    for run, group in groupby(rows, key=lambda row: row.value["run"]):
        yield from _run(source, run, group, newest[run or ""][1])


def _run(source: Source, run: str | None, rows: Iterator[Row], newest: str) -> Items:
    for position, (line, saved) in enumerate(rows):
        event = saved["event"]
        if not position:
            run = run or f"{source.stem or NAME}-{fingerprint(event['id'])[:10]}"
            # The id names the newest row, so that a table with new rows reopens a run that had stopped.
            start = {"id": f"start:{newest}", "type": "run.started", "time": event["time"]}
            yield Item(start, run, line, retold=True)
        yield Item(event, run, line, retold=True)
    if ending := _ENDINGS.get(outcome_of(saved["status"]) or ""):
        why = {"run.failed": {"error": saved["status"]}, "run.interrupted": {"reason": saved["status"]}}
        end = {"id": f"end:{event['id']}", "type": ending, "time": event["time"], "data": why.get(ending)}
        yield Item(end, run, line, retold=True)


def _checkpoints(source: Source, newest: dict[str, tuple[Order, str]]) -> Iterator[tuple[Order, Row]]:
    """Each row with its sort key, since tables come in any order."""
    cells = Cells(source, (*_COLUMNS["run"], *_COLUMNS["step"], *_COLUMNS["ok"], *_COLUMNS["id"]))
    for line, record in file_records.records_of(source):
        try:
            key, saved = _checkpoint(cells.tidy(record, line), source)
        except Problem as problem:
            source.bad(problem.at(line))
        else:
            if key[0] not in newest or key >= newest[key[0]][0]:
                newest[key[0]] = key, saved["event"]["id"]
            yield key, Row(line, saved)


def _checkpoint(record: JsonObject, source: Source) -> tuple[Order, JsonObject]:
    mapped = source.mapping.get("fields", {})
    columns = _columns(record, mapped)
    source.guesses.update({field: key for field, key in columns.items() if field not in mapped})
    run, step, time, status = (record.get(columns.get(field, "")) for field in ("run", "step", "time", "ok"))
    run, step = None if run is None else str(run), file_records.from_cell(step) if isinstance(step, str) else step
    time = source.exact_time(time)
    about = {columns.get(field) for field in ("run", "step", "time", "id")}
    cells = {key: value for key, value in record.items() if key not in about and value is not None}
    state = {key: file_records.parse_embedded(value) for key, value in cells.items()}
    if "step" in columns:
        state[columns["step"]] = step
    data = {"label": "checkpoint" if step is None else f"step {step}"}
    if "id" in columns:
        data["row"] = record[columns["id"]]
    event = {
        # An overwritten row has another id, and so is added as a revision.
        "id": f"{'' if step is None else str(step)[:40]}:{fingerprint([time, state])[:16]}",
        "type": "checkpoint",
        "time": time,
        "step": step if is_scalar(step) else None,
        "data": data,
        "change": {"snapshot": state},
    }
    order = float(step) if isinstance(step, int | float) and abs(step) < 1e300 else 0
    return (run or "", order, times.micros(time) if time else 0), {"run": run, "status": status, "event": event}


def _columns(record: JsonObject, mapped: JsonObject) -> dict[str, str]:
    keys = {normalise_key(key): key for key, value in record.items() if is_scalar(value)}
    wanted = {field: (normalise_key(mapped[field]),) if field in mapped else names for field, names in _COLUMNS.items()}
    found = {field: next((keys[name] for name in names if name in keys), None) for field, names in wanted.items()}
    return {field: key for field, key in found.items() if key is not None}
