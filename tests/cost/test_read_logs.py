"""The parts of the tokens, and the costs, of logs in each kind of format."""

import pytest

from runs.core.fold.usage import COST_SCALE
from tests.cost.calls import SONNET, billed, listed
from tests.formats.helpers import fold, jsonl, read

COLUMNS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")


def sums(content, name=""):
    return billed(fold(read(content, name).only))[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("public/claude-code/permission-denials.jsonl", (221_611, 212_147, 9462, 0)),
        ("public/codex/shell-and-patch.jsonl", (26_740, 22_912, 0, 128)),
        ("public/openhands/basic-gui-mode.json", (17_297, 11_793, 5482, 0)),
        ("public/generic/agentlens.jsonl", (12_400, 3900, 0, 207)),
        ("conversations/adk-session-camel.json", (1000, 160, 0, 28)),
        ("conversations/copilot-cli-events-resumed.jsonl", (5000, 2000, 0, 35)),
        ("conversations/gemini-cli-session-resumed.jsonl", (5000, 2000, 0, 35)),
        ("conversations/gemini-cli-stream.jsonl", (4000, 1600, 0, 0)),
        ("conversations/opencode-export.json", (4000, 1600, 0, 28)),
        ("conversations/pi-session.jsonl", (4000, 1600, 0, 0)),
        ("conversations/pydantic-ai-messages.json", (600, 40, 0, 0)),
        ("conversations/qwen-code-stream.jsonl", (4000, 1600, 0, 0)),
        ("conversations/vercel-v5-ui-messages.json", (400, 80, 0, 0)),
        *(
            (f"span-trees/{name}", (440, 120, 0, 0))
            for name in (
                "braintrust.json",
                "langfuse-otlp.pb",
                "mastra.jsonl",
                "mlflow-3.json",
                "opik.jsonl",
                "phoenix-rest.json",
            )
        ),
    ],
)
def test_a_recorded_log_keeps_its_split(sample, name, expected):
    total = sums(sample(name), name.rpartition("/")[2])
    assert tuple(total[column] for column in COLUMNS) == expected


def assistant(uuid, message, outputs):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 250_000, "output_tokens": outputs}
    said = {"id": message, "role": "assistant", "model": SONNET, "content": f"Part {uuid}.", "usage": usage}
    return {"type": "assistant", "uuid": uuid, "session_id": "s", "timestamp": "2026-03-01T12:00:00Z", "message": said}


def test_claude_code_restates_usage_on_each_line_of_a_reply():
    total = sums(jsonl(assistant("a", "m1", 1), assistant("b", "m1", 1), assistant("c", "m1", 500)))
    assert (total["calls"], total["priced_cost"]) == (1, listed(SONNET, 250_010, 500, cache_read_tokens=250_000))


def test_the_result_of_a_claude_stream_has_the_whole_cost_and_the_rest_of_the_split():
    usage = {"input_tokens": 20, "cache_read_input_tokens": 500_000, "output_tokens": 90}
    result = {"type": "result", "session_id": "s", "is_error": False, "total_cost_usd": 0.25, "usage": usage}

    total, models = billed(fold(read(jsonl(assistant("a", "m1", 1), result)).only))

    assert (total["logged_cost"], total["priced_cost"], total["unpriced_calls"]) == (COST_SCALE // 4, 0, 0)
    assert (list(models), total["cache_read_tokens"]) == ([SONNET], 500_000)


@pytest.mark.parametrize(
    "counts",
    [
        {"prompt_tokens": 100, "completion_tokens": 9, "cached_tokens": 80},
        {"input_tokens": 20, "output_tokens": 9, "cache_read_input_tokens": 80},
        {"usage": {"input_tokens": 20, "output_tokens": 9, "cache_read_input_tokens": 80}},
        {"usage": {"prompt_tokens": 100, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 80}}},
        {"response": {"content": "Hi", "usage": {"prompt_tokens": 100, "completion_tokens": 9, "cached_tokens": 80}}},
    ],
)
def test_a_home_grown_log_keeps_its_split(counts):
    total = sums(jsonl({"kind": "llm_response", "session": "s", "model": SONNET, **counts}))
    assert (total["input_tokens"], total["cache_read_tokens"]) == (100, 80)


def test_ag_ui_keeps_its_split():
    ids = {"threadId": "t", "runId": "r"}
    usage = {"model": "gpt-4o", "inputTokens": 100, "outputTokens": 9, "cachedInputTokens": 80, "reasoningTokens": 4}
    total = sums(jsonl({"type": "RUN_STARTED", **ids}, {"type": "RUN_FINISHED", **ids, "usage": [usage]}))
    assert tuple(total[column] for column in COLUMNS) == (100, 80, 0, 4)
