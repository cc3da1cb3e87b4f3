import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.core.json import changes
from runs.core.json.diff import diff_on_append
from runs.formats.readers.agents.edits import Edit
from runs.formats.readers.agents.file_state import FileState
from tests.formats.growth import assert_growth_is_seamless, prefixes
from tests.formats.helpers import fold, jsonl, read

CHILD = "claude-code/subagents-parent/subagents/agent-a36efb2a1231c41e2"


def claude(*calls, **details):
    """A transcript in which each `(tool, args)` succeeds."""
    lines = []
    for number, (tool, args) in enumerate(calls):
        line = {"sessionId": "s", "cwd": "/app", "parentUuid": None}
        use = {"type": "tool_use", "id": f"c{number}", "name": tool, "input": args}
        result = {"type": "tool_result", "tool_use_id": f"c{number}", "content": "Done."}
        lines.append(
            {**line, "uuid": f"a{number}", "type": "assistant", "message": {"role": "assistant", "content": [use]}}
        )
        lines.append(
            {**line, "uuid": f"u{number}", "type": "user", "message": {"role": "user", "content": [result]}, **details}
        )
    return jsonl(*lines)


def codex(*payloads, **meta):
    first = {"type": "session_meta", "payload": {"id": "s", "cwd": "/app", **meta}}
    is_item = ("function_call", "custom_tool_call")
    rest = [{"type": "response_item" if p["type"].startswith(is_item) else "event_msg", "payload": p} for p in payloads]
    return jsonl(first, *rest)


def codex_call(tool, args, output):
    yield {"type": "function_call", "call_id": "c", "name": tool, "arguments": json.dumps(args)}
    yield {"type": "function_call_output", "call_id": "c", "output": output}


def edits_in(events):
    """What each tool result changed, as `(path, before, after)`."""
    replay = fold(events)
    assert replay.findings == {}
    return [
        (change.path, change.as_json().get("before"), change.as_json().get("after"))
        for event, before, after in zip(events, replay.states, replay.states[1:], strict=False)
        for change in (diff_on_append(before.value, after.value) if event.type == "tool.result" else ())
    ]


@pytest.mark.parametrize(
    ("name", "calls", "failed", "rejected", "output_tokens"),
    [
        ("claude-code/write-and-bash", 4, 1, 0, 844),
        ("claude-code/permission-denials", 9, 0, 6, 180),
        ("claude-code/subagents-parent", 40, 0, 0, 22_901),
        (CHILD, 7, 0, 0, 2508),
        ("claude-code/edit-with-patch", 1, 0, 0, 526),
        ("claude-code/edge-cases", 3, 1, 0, 435),
        ("claude-code/record-types-compaction", 3, 0, 1, 5),
        ("codex/shell-and-patch", 5, 2, 0, 408),
        ("codex/tool-call-kinds", 3, 0, 0, 0),
        ("codex/record-types", 8, 0, 0, 81),
    ],
)
def test_a_sample_gives_its_calls_and_tokens_as_it_grows(public_samples, name, calls, failed, rejected, output_tokens):
    path = public_samples / f"{name}.jsonl"
    runs = read(path)
    replay = fold(runs.only)
    statuses = [call["status"] for call in replay.view["calls"]]

    assert runs.format == name.partition("/")[0]
    assert sum(event.type == "tool.called" for event in runs.only) == calls
    assert (statuses.count("failed"), statuses.count("rejected")) == (failed, rejected)
    assert (replay.view["usage"]["output_tokens"], replay.findings) == (output_tokens, {})
    # Later on, the catalogue of Codex's records ends turns with calls open, which rightly leaves them in doubt.
    content = prefixes(path.read_bytes())[32] if name == "codex/record-types" else path.read_bytes()
    first = next(count for count, part in enumerate(prefixes(content), 1) if b"session" in part)
    assert_growth_is_seamless(prefixes(content, first, every=1 + content.count(b"\n") // 30), runs.format)


def test_a_sub_agent_and_its_parent_name_each_other(public_samples):
    ((parent, parent_events),) = read(public_samples / "claude-code/subagents-parent.jsonl").items()
    ((child, child_events),) = read(public_samples / f"{CHILD}.jsonl").items()

    assert child_events[0].data["parent_run"] == parent
    assert child in [event.data.get("linked_run") for event in parent_events]


def test_an_edit_is_a_diff_of_the_whole_file_where_the_log_has_it(public_samples):
    path = public_samples / "claude-code/edit-with-patch.jsonl"
    details = json.loads(path.read_text().splitlines()[1])["toolUseResult"]
    original = details["originalFile"]

    assert edits_in(read(path).only) == [
        (
            "/files/claude_code_log\\renderer_timings.py",
            original,
            original.replace(details["oldString"], details["newString"]),
        )
    ]


def test_edits_to_a_file_known_only_in_fragments_still_apply():
    def edit(old, new):
        return "Edit", {"file_path": "/app/a.py", "old_string": old, "new_string": new}

    assert edits_in(read(claude(edit("x = 1", "x = 2"), edit("y = 1", "y = 3"), edit("x = 2", "x = 4"))).only) == [
        ("/files/a.py", "⋯\nx = 1\n⋯\n", "⋯\nx = 2\n⋯\n"),
        ("/files/a.py", "⋯\nx = 2\n⋯\ny = 1\n⋯\n", "⋯\nx = 2\n⋯\ny = 3\n⋯\n"),
        ("/files/a.py", "⋯\nx = 2\n⋯\ny = 3\n⋯\n", "⋯\nx = 4\n⋯\ny = 3\n⋯\n"),
    ]


def test_a_small_edit_does_not_store_a_large_file_again():
    text = "".join(f"line {number}\n" for number in range(2000))
    write = ("Write", {"file_path": "/app/a", "content": text})
    events = read(claude(write, ("Edit", {"file_path": "/app/a", "old_string": "line 999", "new_string": "x"}))).only

    assert fold(events).view["state"] == {"files": {"a": text.replace("line 999", "x")}}
    assert len(json.dumps(events[-1].change)) < 300


TEXT = st.text("ab\n", max_size=120)
EDITS = st.builds(
    Edit,
    st.sampled_from(["a", "b/~c"]),
    st.lists(st.tuples(st.text("ab\n", max_size=3), TEXT), max_size=2),
    st.none() | TEXT,
    st.none() | TEXT,
    by_line=st.booleans(),
    deletes=st.booleans(),
    moves_to=st.sampled_from([None, None, "a"]),
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.lists(EDITS, max_size=2), max_size=5))
def test_the_changes_always_apply_and_lead_to_the_files_as_known(calls):
    files, state = FileState(), changes.EMPTY
    for edits in calls:
        for change in filter(None, files.apply(edits)):
            state = changes.apply(state, change, None)

    assert state.value.get("files", {}) == files.texts


def test_a_codex_patch_updates_moves_and_deletes():
    patch = (
        "*** Begin Patch\n*** Update File: a.py\n@@ def f():\n keep\n-old\n+new\n*** Delete File: b.py\n"
        "*** Update File: c.py\n*** Move to: d.py\n@@\n-1\n+2\n*** End Patch"
    )
    command = ["bash", "-lc", f"apply_patch <<'EOF'\n{patch}\nEOF"]

    assert edits_in(read(codex(*codex_call("shell", {"command": command}, "Exit code: 0"))).only) == [
        ("/files/a.py", "⋯\nkeep\nold\n⋯\n", "⋯\nkeep\nnew\n⋯\n"),
        ("/files/b.py", "⋯\n", None),
        ("/files/c.py", "⋯\n1\n⋯\n", None),
        ("/files/d.py", None, "⋯\n2\n⋯\n"),
    ]


def test_a_codex_patch_that_only_an_event_reports_is_shown():
    change = {"type": "update", "unified_diff": "@@ -1,2 +1,2 @@\n a\n-b\n+c\n"}
    events = read(codex({"type": "patch_apply_end", "success": True, "changes": {"/app/a": change}})).only

    assert fold(events).view["state"] == {"files": {"a": "⋯\na\nc\n⋯\n"}}


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("Chunk ID: 1\nProcess exited with code 2\nOutput:\n", "failed"),
        ("Exit code: 0\nOutput:\nExit code: 1", "ok"),
        ('{"output": "Error: none", "metadata": {"exit_code": 0}}', "ok"),
        ('{"output": "", "metadata": {"exit_code": 1}}', "failed"),
        ("apply_patch verification failed: no such file", "failed"),
        ("exec command rejected by user", "rejected"),
    ],
)
def test_a_codex_outcome_is_read_from_the_output(output, status):
    assert fold(read(codex(*codex_call("shell", {}, output))).only).view["calls"][0]["status"] == status


def test_codex_says_each_thing_once_and_names_its_parent(public_samples):
    view = fold(read(public_samples / "codex/shell-and-patch.jsonl").only).view

    assert [message["role"] for message in view["messages"]] == ["system", "user", "assistant", "user", "assistant"]
    assert (view["status"], view["usage"]["input_tokens"]) == ("completed", 26_740)
    assert read(codex(parent_thread_id="p")).only[0].data["parent_run"] == "p"


def test_unknown_records_and_bookkeeping_are_kept():
    events = read(jsonl({"type": "mode", "mode": "plan"}, {"type": "novel", "x": 1}) + claude(("Bash", {}))).only

    assert (events[1].type, events[1].data) == (
        "claude.novel",
        {"record": {"x": 1}, "preceded_by": [{"type": "mode", "mode": "plan"}]},
    )


@pytest.mark.parametrize(("total", "expected"), [(None, 0.75), (0.75, 0.75), (1.0, 1.0)])
def test_claude_codes_cost_counts_once_for_each_message(total, expected):
    def line(message, cost, part):
        usage = {"input_tokens": 10, "output_tokens": 5}
        said = {"id": message, "role": "assistant", "content": [part], "usage": usage}
        return {"type": "assistant", "sessionId": "s", "costUSD": cost, "message": said}

    thought = {"type": "thinking", "thinking": "Hm."}
    lines = [
        line("broken off", 0.125, thought),
        line("first", 0.5, thought),
        line("first", 0.5, {"type": "text", "text": "Looking."}),
        line("first", 0.5, {"type": "tool_use", "id": "c", "name": "Read", "input": {}}),
        line("second", 0.125, {"type": "text", "text": "Done."}),
    ]
    ending = [{"type": "result", "is_error": False, "total_cost_usd": total}] if total else []

    events = read(jsonl(*lines, *ending)).only
    without = read(jsonl(*({**each, "costUSD": None} for each in lines))).only

    assert sum(event.data.get("usage", {}).get("cost", 0) for event in events) == expected
    # The cost adds no event, so a transcript that was imported without it gets no second reply.
    assert len(read(jsonl(*lines)).only) == len(without)
