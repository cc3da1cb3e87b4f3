"""Model calls to price, and what genai-prices itself makes of them."""

from datetime import datetime

import genai_prices

from runs.core.fold.usage import COST_SCALE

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
