"""Reads token counts under any provider's names. Cached tokens count as input, and reasoning as output."""

from runs.core.json.aliases import Aliases, Found, count
from runs.core.json.loose import as_dict
from runs.core.json.values import Json, JsonObject

COUNTS = Aliases(
    whole_input="prompt_tokens prompt_token_count prompt prompt_eval_count total_input_tokens",
    input="input_tokens input request_tokens tokens_in input_token_count input_other",
    output="output_tokens completion_tokens output completion candidates_token_count response_tokens tokens_out "
    "output_token_count total_output_tokens eval_count",
    total="total_tokens total total_token_count",
    cost="cost total_cost cost_usd",
    # Providers leave these out of the input or the output...
    cache_apart="cache_read_input_tokens cache_creation_input_tokens cache_write_input_tokens cache_read cache_write "
    "cache_reads cache_writes cache input_tokens_cache_read input_tokens_cache_write input_cache_read "
    "input_cache_creation",
    tools_apart="tool tool_use_prompt_token_count",
    reasoning_apart="thoughts thoughts_token_count reasoning",
    # ...and most count these in.
    cache="cached cached_tokens cached_input_tokens cache_read_tokens cache_write_tokens cache_creation_tokens "
    "input_cached_tokens",
    reasoning="reasoning_tokens output_reasoning_tokens output_reasoning",
)
_ANTHROPIC = "cache_read_input_tokens"


def usage_of(usage: Json) -> JsonObject | None:
    """Any provider's token counts under our names, beside its own details."""
    if not isinstance(usage, dict) or not usage:
        return None
    found = COUNTS.of(usage)
    apart = 0 if found.key("whole_input") else _sum(found, "cache_apart")
    inputs, outputs = _take(found, "whole_input") or _take(found, "input"), _take(found, "output")
    more_in, more_out = apart + _sum(found, "tools_apart"), _sum(found, "reasoning_apart")
    # Runtimes pass a provider's counts on under names of their own, so a total is the better witness.
    if (total := count(found.get("total"))) and _ANTHROPIC not in usage:
        cached, reasoned = more_in + _sum(found, "cache"), more_out + _sum(found, "reasoning")
        sums = ((each, other) for each in (more_in, 0, cached) for other in (more_out, 0, reasoned))
        more_in, more_out = next((pair for pair in sums if inputs + outputs + sum(pair) == total), (more_in, more_out))
    stated = found.get("cost")
    cost = count(as_dict(stated).get("total", stated))
    counts = {"input_tokens": inputs + more_in, "output_tokens": outputs + more_out}
    return counts | found.rest(*counts) | ({"cost": cost} if cost else {})


def has_anthropic_names(usage: JsonObject) -> bool:
    """Anthropic leaves the tokens that it counts under these names out of `input_tokens`."""
    return _ANTHROPIC in usage or "cache_creation_input_tokens" in usage


def is_unreadable(usage: Json) -> bool:
    """Of a usage that gives no tokens and no cost: whether it states a total or something else, and not just zeros."""
    if not usage or not isinstance(usage, dict):
        return bool(usage)
    found = COUNTS.of(usage)
    stated = [found.get(field) for field in ("whole_input", "input", "output", "total")]
    counts = [count(each) for each in stated if each is not None]
    return any(each != 0 for each in counts) if counts else count(found.get("cost")) is None


def has_counts(usage: JsonObject, least: int) -> bool:
    found = COUNTS.of(usage)
    return sum(count(found.get(field)) is not None for field in ("whole_input", "input", "output")) >= least


def _take(found: Found, field: str) -> float:
    amounts = [count(found.record[key]) for key in found.keys[field]]
    found.taken += [key for key, amount in zip(found.keys[field], amounts, strict=True) if amount is not None]
    return next(filter(None, amounts), 0)


def _sum(found: Found, field: str) -> float:
    """A count may be split up, as in `{"cache": {"read": 1, "write": 2}}`."""
    values = [found.record[key] for key in found.keys[field]]
    return sum(count(each) or 0 for value in values for each in (as_dict(value) or {"": value}).values())
