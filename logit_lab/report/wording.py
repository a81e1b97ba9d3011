"""Numbers and lists as they are written in sentences and tables."""

import math
from collections.abc import Sequence


def percent(share: float) -> str:
    """Return a share that reads 0% or 100% only if it is exactly that."""
    for digits in range(8):
        text = f"{100 * share:.{digits}f}"
        if share in (0, 1) or 0 < float(text) < 100:
            break
    return f"{text}%"


def number(x: float | None, digits: int = 2) -> str:
    """Return a study's figure in brief, for a sentence."""
    if x is None or math.isnan(x):
        return "-"
    if math.isinf(x):
        return "-∞" if x < 0 else "∞"
    if 10 ** (digits - 1) <= abs(x) < 1e6:
        return f"{x:,.0f}"
    mantissa, _, exponent = f"{x:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def significant(value: float | None, digits: int = 5) -> str:
    """Return a fit's figure as R prints it: with trailing zeros, and as NA or Inf where it is not finite."""
    if value is None or math.isnan(value):
        return "NA"
    if math.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    whole = 10 ** (digits - 1) <= abs(value) < 1e10
    return f"{value:.0f}" if whole else f"{value + 0:#.{digits}g}".rstrip(".") if value else "0"


def points(difference: float) -> str:
    """Return a difference of shares in percentage points."""
    return f"{100 * difference:+.1f}"


def plural(count: int, noun: str) -> str:
    """Return "1 run" or "2 runs"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def series(items: Sequence[str]) -> str:
    """Return "a, b and c"."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)
