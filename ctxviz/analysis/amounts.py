"""The words for amounts and for the parts of a bill. Unlike `wording`, this loads no numpy."""

from math import isnan

PARTS = {
    "prefix": "System text, tool definitions and instruction files.",
    "results": "Tool results, memories and retrieved documents.",
    "history": "The conversation and its tool calls.",
    "thinking": "Earlier thinking that was sent back.",
    "output": "Writing the replies, and the thinking in them.",
    "other": "Summaries, further passes and other extra requests.",
}
"""What a bill divides into."""


def dollars(amount: float | None) -> str:
    """To the cent, and below ten cents to four places."""
    if amount is None or isnan(amount):
        return "unknown"
    return f"${amount:,.2f}" if round(abs(amount), 4) >= 0.1 or not amount else f"${amount:.4f}"


def percent(share: float) -> str:
    """A whole number, but never 0% for something."""
    return "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def short_tokens(tokens: float) -> str:
    """Three figures or so: 950, 15.4k, 128k, 1.05M."""
    if abs(tokens) < 1000:
        return f"{tokens:.0f}"
    return f"{tokens / 1000:.3g}k" if abs(tokens) < 999_500 else f"{float(f'{tokens / 1e6:.3g}'):,g}M"


def amount_of(cost: float, *, is_priced: bool) -> str:
    """Dollars, or the input-token equivalents that stand in for them."""
    return dollars(cost) if is_priced else f"{short_tokens(cost)} tok"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
