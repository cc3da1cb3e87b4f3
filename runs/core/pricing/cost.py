"""The cost of a run or of any group of calls, and how sure it is."""

from decimal import Decimal
from typing import NamedTuple

from runs.core.fold.usage import COST_SCALE


class Cost(NamedTuple):
    """Its numbers are columns of `RunUsage`, so their sums make one too. Amounts are times `COST_SCALE`."""

    logged_cost: int = 0
    priced_cost: int = 0
    calls: int = 0
    unpriced_calls: int = 0
    is_behind: bool = False  # Some calls have yet to be priced.

    @property
    def amount(self) -> int | None:
        """The log's costs plus ours for the rest. None if nothing could be priced, which is not the same as free."""
        total = self.logged_cost + self.priced_cost
        return total if total or self.calls > self.unpriced_calls else None

    @property
    def dollars(self) -> float | None:
        return None if self.amount is None else self.amount / COST_SCALE

    @property
    def is_estimate(self) -> bool:
        return self.priced_cost > 0


def exact_dollars(amount: Decimal | float) -> str:
    """A price or a limit: with cents, and with as many more digits as it has, up to six."""
    whole, _, fraction = f"{amount:,.6f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"
