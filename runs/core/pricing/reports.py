"""What one record says of a model call: its model, its time and its tokens."""

import msgspec

from runs.core.events.records import Record
from runs.core.fold.effect import Effect
from runs.core.fold.pairing import duration_of
from runs.core.fold.usage import OUR_FORMATS, Counts, is_uncounted, node_of
from runs.core.json.loose import as_dict
from runs.core.json.values import Json, JsonObject, plausible_number
from runs.core.text import label
from runs.core.token_parts import Parts, parts_of

# What readers put in place of a model, on usage that belongs to no one reply.
ALL_CALLS, REST_OF_TOTAL = "all calls", "rest of the total"

_PROVIDERS = ("gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system")
_MODELS = ("gen_ai.response.model", "gen_ai.request.model", "embedding.model_name", "llm.model_name")
_TIERS = ("openai.response.service_tier", "gen_ai.openai.response.service_tier")
_FORMATS_OF_TOTALS = ("ag-ui", "codex-exec", "inspect")  # They give usage for a whole turn or run.


class Report(msgspec.Struct, array_like=True, gc=False):
    seq: int
    reply: int  # The key that the fold has for the reply, which other sources may report too.
    node: str  # Its span's key in `Usage`, if it is a span's.
    model: str
    provider: str
    variant: tuple[tuple[str, str], ...]  # Such as the service tier.
    start: int
    end: int
    counts: Counts  # As stated. Of a span's, the fold says how much counts.
    parts: Parts
    is_total: bool  # Of several calls.
    is_free: bool
    speaker: str
    agent: str
    is_uncounted: bool


def report_of(record: Record, effect: Effect) -> Report | None:
    """Only a reply or a span has usage that counts."""
    data, span, asked = record.data, effect.span, effect.ended
    is_reply = record.type == "model.responded"
    if (span and span.get("log")) or not (is_reply or (span and effect.counts)):
        return None
    usage, attributes = as_dict(data.get("usage")), as_dict(data.get("attributes"))
    is_call = is_reply or _is_embedding(attributes)
    named = data.get("response_model"), data.get("model"), asked and asked.name
    model = _name(*named, *map(attributes.get, _MODELS)) if is_call else ""
    is_placeholder = model in (ALL_CALLS, REST_OF_TOTAL)
    duration = (span and duration_of(data)) or 0
    end = effect.time if record.type == "tool.result" else effect.time + duration  # Other spans are at their start.
    return Report(
        record.seq,
        effect.reply or record.seq,
        node_of(span) if span else "",
        "" if is_placeholder else model,
        _name(data.get("provider"), *map(attributes.get, _PROVIDERS)),
        _variant(usage, attributes),
        asked.time if asked else end - duration,
        end,
        effect.counts or (0, 0, 0),
        parts_of(data),
        is_total=is_placeholder or not is_call or data.get("is_total") is True or record.via in _FORMATS_OF_TOTALS,
        # Other runtimes and tracers write a cost of 0 where they do not know the price.
        is_free=plausible_number(usage.get("cost")) == 0 and not span and record.via in OUR_FORMATS,
        speaker=_name(f"{record.actor or ''} {record.parent_id or ''}"),
        agent=label(record.actor or (asked and asked.actor)) or "",
        is_uncounted=is_uncounted(record, effect.counts),
    )


def embedding_model(data: JsonObject) -> str:
    """The model of a span that embeds text. Such a call has no reply."""
    attributes = as_dict(data.get("attributes"))
    return _name(data.get("model"), *map(attributes.get, _MODELS)) if _is_embedding(attributes) else ""


def _variant(usage: JsonObject, attributes: JsonObject) -> tuple[tuple[str, str], ...]:
    tier, speed = _name(usage.get("service_tier"), *map(attributes.get, _TIERS)), _name(usage.get("speed"))
    stated = tuple(pair for pair in (("service_tier", tier), ("speed", speed)) if pair[1])
    return (*stated, ("processing", "batch")) if ("service_tier", "batch") in stated else stated  # The package's name.


def _is_embedding(attributes: JsonObject) -> bool:
    kinds = (attributes.get("gen_ai.operation.name"), attributes.get("openinference.span.kind"))
    return "embeddings" in kinds or "EMBEDDING" in kinds


def _name(*candidates: Json) -> str:
    return next((label(each.strip()) or "" for each in candidates if isinstance(each, str) and each.strip()), "")
