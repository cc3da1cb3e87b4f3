"""Finds the token counts in a message, and does sums with them."""

from runs.core.json.aliases import Aliases, count
from runs.core.json.loose import as_dict
from runs.core.json.values import JsonObject
from runs.core.token_counts import COUNTS, has_counts, usage_of
from runs.core.token_parts import Parts, parts_in

_HOLDERS = Aliases(
    usage="usage usage_metadata token_usage models_usage total_usage tokens token_count usage_details metrics stats",
    around="response_metadata metrics metadata meta",
)
_BARE = ("cost", "prompt_eval_count", "eval_count")  # Counts beside a message that do not say "token".
_SIDES = ("input_tokens", "output_tokens")
_WHOLE_OF = dict.fromkeys(Parts._fields, "input_tokens") | {"reasoning_tokens": "output_tokens"}


def usage_in(record: JsonObject, taken: list[str] | None = None) -> JsonObject | None:
    """The usage that a message holds, under whatever key. That key is added to `taken`."""
    found = _HOLDERS.of(record)
    for key in found.keys["usage"]:
        if has_counts(as_dict(record[key]), least=1 if "usage" in key.lower() else 2):
            (taken if taken is not None else []).append(key)
            cost = count(COUNTS.of(record).get("cost"))
            return ({"cost": cost} if cost else {}) | as_dict(usage_of(record[key]))
    for key in found.keys["around"]:
        if usage := usage_in(as_dict(record[key])):
            return usage
    counts = {key: value for key, value in record.items() if "token" in key.lower() or key in _BARE}
    return usage_of(counts) if counts and has_counts(counts, least=1) else None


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
