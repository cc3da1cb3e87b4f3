"""The estimate that a cost budget halts on. It holds its prices, since they may change and its record cannot."""

from typing import NamedTuple

from runs.core.fold.usage import COST_SCALE
from runs.core.json.values import JsonObject, dumps
from runs.core.pricing.bill import Bill, sums_of
from runs.core.pricing.cost import Cost
from runs.core.pricing.prices import PriceBook

_MOST_PRICES = 100


class Estimate(NamedTuple):
    after: int  # It is of the calls between these two seqs.
    through: int
    cost: Cost
    prices: list[JsonObject]

    def as_json(self) -> JsonObject:
        return {
            "after_seq": self.after,
            "through_seq": self.through,
            "logged_cost": self.cost.logged_cost / COST_SCALE,
            "priced_cost": self.cost.priced_cost / COST_SCALE,
            "unpriced_calls": self.cost.unpriced_calls,
            "prices": self.prices,
        }


def estimate_of(bill: Bill, book: PriceBook, after: int, through: int) -> Estimate:
    lines = [line for line in bill.lines(book) if line.seq > after]
    priced, prices = {line.seq for line in lines if line.priced_cost}, {}
    for call in bill.calls():
        if call.first.seq in priced and (rates := book.rates_of(call)):
            stated = {"model": call.model} | rates.as_json()
            prices[dumps(stated)] = stated
    sums = sums_of(lines)
    cost = Cost(sums["logged_cost"], sums["priced_cost"], sums["calls"], sums["unpriced_calls"])
    return Estimate(after, through, cost, list(prices.values())[:_MOST_PRICES])
