"""Reads token counts under any provider's names. Cached tokens count as input, and reasoning as output."""

from runs.core.json.loose import as_dict
from runs.core.json.values import Json, JsonObject
from runs.core.token_parts import Parts, parts_in
from runs.formats.shared.chat.values import Aliases, Found, count

_COUNTS = Aliases(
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
_HOLDERS = Aliases(
    usage="usage usage_metadata token_usage models_usage total_usage tokens token_count usage_details metrics stats",
    around="response_metadata metrics metadata meta",
)
_BARE = ("cost", "prompt_eval_count", "eval_count")  # Counts beside a message that do not say "token".
_ANTHROPIC = "cache_read_input_tokens"
_SIDES = ("input_tokens", "output_tokens")
_WHOLE_OF = dict.fromkeys(Parts._fields, "input_tokens") | {"reasoning_tokens": "output_tokens"}


def usage_of(usage: Json) -> JsonObject | None:
    """Any provider's token counts under our names, beside its own details."""
    if not isinstance(usage, dict) or not usage:
        return None
    found = _COUNTS.of(usage)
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


def usage_in(record: JsonObject, taken: list[str] | None = None) -> JsonObject | None:
    """The usage that a message holds, under whatever key. That key is added to `taken`."""
    found = _HOLDERS.of(record)
    for key in found.keys["usage"]:
        if _has_counts(as_dict(record[key]), least=1 if "usage" in key.lower() else 2):
            (taken if taken is not None else []).append(key)
            cost = count(_COUNTS.of(record).get("cost"))
            return ({"cost": cost} if cost else {}) | as_dict(usage_of(record[key]))
    for key in found.keys["around"]:
        if usage := usage_in(as_dict(record[key])):
            return usage
    counts = {key: value for key, value in record.items() if "token" in key.lower() or key in _BARE}
    return usage_of(counts) if counts and _has_counts(counts, least=1) else None


def usage_at(totals: JsonObject, *keys: str) -> JsonObject:
    """The usage in the three `keys` that hold the input tokens, the output tokens and the cost. Zeros are left out."""
    names = zip(("input_tokens", "output_tokens", "cost"), keys, strict=True)
    return {ours: amount for ours, theirs in names if (amount := count(totals.get(theirs)))}


def amounts_of(usage: JsonObject) -> dict[str, float]:
    """Its tokens and their parts under our names, to add up or to subtract."""
    return {side: count(usage.get(side)) or 0 for side in _SIDES} | parts_in(usage)._asdict()


def gained(differences: JsonObject) -> JsonObject:
    """Those that are above zero. A part is left out with the side that it is a part of."""
    above = {name: amount for name, amount in differences.items() if amount > 0}
    return {name: amount for name, amount in above.items() if _WHOLE_OF.get(name, name) in above}


def _has_counts(usage: JsonObject, least: int) -> bool:
    found = _COUNTS.of(usage)
    return sum(count(found.get(field)) is not None for field in ("whole_input", "input", "output")) >= least


def _take(found: Found, field: str) -> float:
    amounts = [count(found.record[key]) for key in found.keys[field]]
    found.taken += [key for key, amount in zip(found.keys[field], amounts, strict=True) if amount is not None]
    return next(filter(None, amounts), 0)


def _sum(found: Found, field: str) -> float:
    """A count may be split up, as in `{"cache": {"read": 1, "write": 2}}`."""
    values = [found.record[key] for key in found.keys[field]]
    return sum(count(each) or 0 for value in values for each in (as_dict(value) or {"": value}).values())
