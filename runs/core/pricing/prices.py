"""Finds the price of one call: a project's own, else the one that the genai-prices package lists.

The package takes half a second to import, so that waits for the first call. Only its bundled data is used.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cache, lru_cache
from importlib.metadata import version
from typing import TYPE_CHECKING, NamedTuple

from runs.core import times
from runs.core.fold.usage import COST_SCALE
from runs.core.json.values import JsonObject
from runs.core.pricing.calls import Call

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

OWN = "project"  # The source of a price that an admin gave.

# These run a model on one's own machines, where its maker's prices do not apply.
_LOCAL = re.compile(r"ollama|vllm|lm.?studio|llama.?cpp|^local", re.IGNORECASE)
_BEDROCK = re.compile(r"(?:[a-z-]+\.)?(?:anthropic|amazon|meta|mistral|cohere|openai|deepseek|qwen)\.")


class OwnPrice(NamedTuple):
    """US dollars for a million tokens. Cached tokens with no price of their own cost what other input does."""

    model: str  # In lower case.
    since: date | None
    input: Decimal
    output: Decimal
    cache_read: Decimal | None
    cache_write: Decimal | None

    def as_json(self) -> JsonObject:
        rates = {name: float(rate) for name, rate in zip(self._fields[2:], self[2:], strict=True) if rate is not None}
        return {"model": self.model, **({"since": self.since.isoformat()} if self.since else {}), **rates}


class Rates(NamedTuple):
    source: str
    prices: "ModelPrice"

    def as_json(self) -> JsonObject:
        return {"source": self.source} | {
            key: _plain(rate) for key, rate in vars(self.prices).items() if rate is not None
        }


@cache
def package() -> str:
    return f"genai-prices {version('genai-prices')}"


class PriceBook:
    def __init__(self, own: Sequence[OwnPrice] = ()) -> None:
        self._own = sorted(own, key=lambda each: (each.since or date.min, each.model), reverse=True)
        # It changes with any price, and so says which stored costs are out of date.
        self.version = f"{package()} {hashlib.sha256(repr(self._own).encode()).hexdigest()[:12]}"

    def rates(
        self, model: str, at: datetime, provider: str = "", variant: dict[str, str] | None = None
    ) -> Rates | None:
        from genai_prices.types import ModelPrice

        listed = _listed(model.lower(), provider.lower()) if model else None
        # A price for `gpt-4o` also holds for `gpt-4o-2024-08-06`, which the package lists under that name.
        for name in (model.lower(), listed and listed[1].id.lower()):
            for own in self._own:
                if own.model == name and (own.since or date.min) <= at.date():
                    names = (f"{name}_mtok" for name in OwnPrice._fields[2:])
                    return Rates(OWN, ModelPrice(**dict(zip(names, own[2:], strict=True))))
        if not listed:
            return None
        maker, info = listed
        is_its_own = bool(variant) and any(info is each for each in maker.models)
        return Rates(f"{package()}: {maker.id}/{info.id}", info.get_prices(at, variant if is_its_own else None))

    def rates_of(self, call: Call) -> Rates | None:
        return self.rates(call.model, times.from_micros(call.first.start), call.provider, dict(call.variant))

    def price(self, call: Call) -> int | None:
        """What the call's tokens cost, times `COST_SCALE`, or None if that cannot be known."""
        from genai_prices import Usage

        rates = self.rates_of(call)
        if not rates or not _can_price(rates.prices, call):
            return None
        parts = call.parts
        usage = Usage(
            input_tokens=call.input_tokens,
            output_tokens=call.output_tokens,
            cache_read_tokens=parts.cache_read_tokens or None,
            cache_write_tokens=parts.cache_write_tokens or None,
            cache_write_1h_tokens=parts.cache_write_1h_tokens or None,
            output_reasoning_tokens=parts.reasoning_tokens or None,
        )
        try:
            return round(rates.prices.calc_price(usage)["total_price"] * COST_SCALE)
        except ValueError:  # The model's prices depend on counts that we do not have, such as of cached audio.
            return None


def _can_price(prices: "ModelPrice", call: Call) -> bool:
    from genai_prices.types import TieredPrices

    rates = {key: rate for key, rate in vars(prices).items() if rate is not None}
    if rates and not rates.keys() & {"input_mtok", "output_mtok", "requests_kcount"}:
        return False  # It is paid for by the hour or the page.
    # A total has a price only if that is the same however its calls were split.
    tiers = [tier.start for rate in rates.values() if isinstance(rate, TieredPrices) for tier in rate.tiers]
    return not (call.is_total and ("requests_kcount" in rates or any(call.input_tokens > start for start in tiers)))


@lru_cache(maxsize=1024)
def _listed(model: str, provider: str) -> "tuple[Provider, ModelInfo] | None":
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    # A snapshot of our own, since the shared one remembers every unknown name for ever.
    snapshot = DataSnapshot(providers, from_auto_update=False)
    for name, maker in () if _LOCAL.search(provider) else _spellings(model, provider):
        try:
            return snapshot.find_provider_model(name, None, maker, None)
        except LookupError:
            continue
    return None


def _spellings(model: str, provider: str) -> Iterator[tuple[str, str | None]]:
    """The model and the provider to look up, the likeliest first."""
    model = model.removeprefix("models/")
    prefix, *rest = re.split("[/:]", model, maxsplit=1)
    if _LOCAL.search(prefix):
        return
    if provider:
        yield model, provider
    yield model, "aws" if _BEDROCK.match(model) else None
    if rest:  # As LiteLLM and Pydantic AI write it: `openai/gpt-4o`, `openai:gpt-4o`.
        yield rest[0], prefix


def _plain(rate: object) -> object:
    from genai_prices.types import TieredPrices

    if not isinstance(rate, TieredPrices):
        return float(str(rate))
    return {
        "base": float(rate.base),
        "tiers": [{"start": each.start, "price": float(each.price)} for each in rate.tiers],
    }
