"""Model calls to price, and what genai-prices itself makes of them."""

from datetime import datetime

import genai_prices
import msgspec

from runs.core.fold.usage import COST_SCALE
from runs.core.pricing.bill import Bill, sums_of
from runs.core.pricing.prices import PriceBook
from tests.formats.spans import span

SONNET, GPT = "claude-sonnet-4-5", "gpt-4o"
NOON = "2026-03-01T12:00:00Z"


def reply(model, inputs, outputs, time=NOON, data=None, **usage):
    usage = {"input_tokens": inputs, "output_tokens": outputs, **usage}
    return {"type": "model.responded", "time": time, "data": {"model": model, "usage": usage, **(data or {})}}


def listed(model, inputs, outputs, time=NOON, provider=None, **parts):
    """The package's own price, times COST_SCALE."""
    usage = genai_prices.Usage(input_tokens=inputs, output_tokens=outputs, **parts)
    moment = datetime.fromisoformat(time)
    price = genai_prices.calc_price(usage, model, provider_id=provider, genai_request_timestamp=moment)
    return round(price.total_price * COST_SCALE)


def traced(number, model, inputs, outputs, parent=99, kind="chat", more=None, **options):
    """A span with usage. `more` are further attributes."""
    attributes = {
        "gen_ai.operation.name": kind,
        "gen_ai.usage.input_tokens": inputs,
        "gen_ai.usage.output_tokens": outputs,
    }
    attributes |= {"gen_ai.response.model": model} if model else {}
    return span(number, attributes | (more or {}), parent=parent, **options)


def billed(replay, book=None):
    """The sums by model of a folded run. They must add up to the fold's own totals."""
    bill = Bill()
    for record in replay.records.values():
        bill.add(record)
        bill = msgspec.msgpack.decode(msgspec.msgpack.encode(bill), type=Bill)  # As a later reader would go on.
    lines, usage = list(bill.lines(book or PriceBook())), replay.fold.folded.usage
    total = sums_of(lines)
    assert (total["input_tokens"], total["output_tokens"]) == (usage.input_tokens, usage.output_tokens)
    assert total["logged_cost"] == usage.cost
    return total, {line.model: sums_of([each for each in lines if each.model == line.model]) for line in lines}
