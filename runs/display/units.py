"""Durations, token counts and costs, as people read them."""

from runs.core.fold.usage import COST_SCALE


def duration(micros: int) -> str:
    milliseconds = micros / 1000
    if milliseconds < 1:
        return "<1 ms" if micros > 0 else "0 ms"
    if milliseconds < 999.5:
        return f"{milliseconds:.0f} ms"
    if milliseconds < 59_950:
        return f"{milliseconds / 1000:.1f} s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days:,}d {hours}h"
    return f"{hours}h {minutes}m" if hours else f"{minutes}m {seconds}s"


def tokens(count: int) -> str:
    if count < 100_000:
        return f"{count:,}"
    return f"{count / 1000:.0f}k" if count < 999_500 else f"{count / 10**6:,.1f}M"


def cost(scaled: int) -> str:
    """Logs give a bare number, which every provider means as US dollars."""
    amount = scaled / COST_SCALE
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
