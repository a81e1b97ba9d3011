"""The largest design that is built."""

from logit_lab.errors import InputError

MOST_COLUMNS = 20_000
MOST_CELLS = 1_000_000_000


def check_size(what: str, rows: int, columns: int) -> None:
    """Refuse a matrix past the limits, before any of it is allocated."""
    if columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        columns = min(columns, 10**18)
        raise InputError(
            f"{what} would have {rows:,} rows and {columns:,} columns ({8e-9 * rows * columns:,.2f} GB). "
            f"The limits are {MOST_COLUMNS:,} columns and {8e-9 * MOST_CELLS:.0f} GB: use fewer terms or levels."
        )
