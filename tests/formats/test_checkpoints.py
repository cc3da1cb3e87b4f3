import csv
import io
import json

import pytest

from tests.formats.helpers import fold, jsonl, read

pytestmark = pytest.mark.once


def row(run, step, scratchpad, status="running", done=()):
    return {
        "workflow_id": run,
        "step_index": step,
        "scratchpad": scratchpad,
        "status": status,
        "completed_actions": list(done),
        "updated_at": f"2026-03-21 09:{step:02}:00+00",
    }


ROWS = [
    row("wf-1", 10, {"total": 0, "zip": "01234"}, "completed", ["refund", "send mail"]),
    row("wf-2", 0, {}, "waiting_for_approval"),
    row("wf-1", 2, {"total": 2**70, "zip": "01234"}, done=["refund"]),
]


def as_csv(rows, spell):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(
        {key: spell(cell) if isinstance(cell, dict | list) else cell for key, cell in r.items()} for r in rows
    )
    return text.getvalue()


def as_postgres(cell):
    return (
        json.dumps(cell) if isinstance(cell, dict) or not cell else "{" + json.dumps(cell, separators=",:")[1:-1] + "}"
    )


def test_rows_in_any_order_become_each_runs_states_in_step_order():
    runs = read(json.dumps(ROWS))
    replay = fold(runs["wf-1"])
    assert runs.format == "checkpoints"
    assert [state.value["scratchpad"]["total"] for state in replay.states[2:4]] == [2**70, 0]
    assert replay.view["state"] == {
        key: ROWS[0][key] for key in ("scratchpad", "status", "completed_actions", "step_index")
    }
    assert (replay.view["status"], fold(runs["wf-2"]).view["status"]) == ("completed", "waiting")


@pytest.mark.parametrize("spell", [json.dumps, repr, as_postgres])
def test_csv_gives_what_json_gives(spell):
    assert read(as_csv(ROWS, spell)) == read(jsonl(*ROWS)) == read(json.dumps({"rows": ROWS}))


def test_other_columns_are_named_in_a_mapping():
    rows = jsonl({"job": "j", "n": 2, "blob": '{"a": 2}'}, {"job": "j", "n": 1, "blob": '{"a": 1}'})
    runs = read(rows, mapping={"fields": {"run": "job", "step": "n", "state": "blob"}})
    assert fold(runs["j"]).view["state"] == {"blob": {"a": 2}, "n": 2}


def test_a_table_that_names_no_run_is_the_same_run_once_it_has_grown():
    rows = [{"step_index": step, "scratchpad": {"n": step}} for step in range(3)]
    assert read(jsonl(*rows[:2]), "t.json").keys() == read(jsonl(*rows), "t.json").keys()
