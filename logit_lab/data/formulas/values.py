"""What an expression in a formula evaluates to, and how a table's column becomes one."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from logit_lab.arrays import Floats, Indices, Mask
from logit_lab.data.reading.frames import label

TRUTH = ("FALSE", "TRUE")


@dataclass(frozen=True)
class Factor:
    """A level for each row, or -1 where it is missing.

    `column` names the table column while the levels are bare text, of which nobody has said that it is a factor.
    `ordered` says that the order of the levels was chosen, and `logical` that they count as 0 and 1.
    """

    codes: Indices
    levels: tuple[str, ...]
    column: str | None = None
    ordered: bool = False
    logical: bool = False

    def recode(self, positions: list[int]) -> Indices:
        """Return, for each row, the entry of `positions` for its level."""
        return np.array([*positions, -1], dtype=np.intp)[self.codes]

    def relabel(self, labels: list[str], levels: list[str] | None = None) -> "Factor":
        """Return the factor with a new label for each level. Equal labels merge; those not in `levels` go missing."""
        index = {level: i for i, level in enumerate(sorted(set(labels)) if levels is None else levels)}
        return Factor(self.recode([index.get(name, -1) for name in labels]), tuple(index), ordered=levels is not None)

    def counts(self, rows: Any = slice(None)) -> Indices:
        """Return how many of these rows have each level."""
        return np.bincount(self.codes[rows] + 1, minlength=len(self.levels) + 1)[1:]

    def first_row(self, level: str) -> int:
        """Return the first row that has a level."""
        return int(np.argmax(self.codes == self.levels.index(level)))


@dataclass(frozen=True)
class Basis:
    """Several numeric columns, one row for each row of the table."""

    matrix: Floats
    suffixes: tuple[str, ...] = field(default=())


@dataclass(frozen=True)
class Constants:
    """Numbers or labels written in the formula: a quoted text, or a list such as `c(1, 2)`."""

    items: tuple[float | str, ...]


Value = Floats | Factor | Basis | Constants
"""An array is one number for each row, with NaN where it is missing, or with no axes a single number."""


def logical(truth: Any, missing: Any = False) -> Factor:
    """Return truth values as a factor."""
    return Factor(np.where(missing, -1, truth).astype(np.intp), TRUTH, logical=True)


def from_series(series: pl.Series) -> Floats | Factor:
    """Return a column as numbers if it has a numeric type, and as trimmed labels otherwise."""
    dtype = series.dtype
    if dtype == pl.Float64:
        return series.to_numpy()
    if dtype.is_numeric() or dtype == pl.Null:
        return series.cast(pl.Float64).to_numpy()
    if dtype == pl.Boolean:
        return Factor(series.cast(pl.Int64).fill_null(-1).to_numpy(), TRUTH, logical=True)
    if isinstance(dtype, pl.Enum):
        raw = dtype.categories.to_list()
        codes = series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    else:
        raw, codes = _encode(series if dtype == pl.String else series.cast(pl.String))
    trimmed = [text.strip() for text in raw]
    levels = [level for level in dict.fromkeys(trimmed) if level]
    ordered = isinstance(dtype, pl.Enum)
    factor = Factor(codes, tuple(raw)).relabel(trimmed, levels if ordered else sorted(levels))
    declared = ordered or dtype == pl.Categorical
    return Factor(factor.codes, factor.levels, None if declared else series.name, ordered)


def _encode(text: pl.Series) -> tuple[list[str], Indices]:
    if len(text) > 2000:
        distinct = text.drop_nulls().unique()
        return distinct.to_list(), text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    # On a short column, a dictionary is done before Polars has planned its queries.
    index: dict[str, int] = {}
    codes = [index.setdefault(cell or "", len(index)) for cell in text.to_list()]
    return list(index), np.array(codes, dtype=np.intp)


def from_numbers(numbers: Floats) -> Factor:
    """Return a factor with a level for each distinct number, in numeric order."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(distinct, numbers))
    labels = [label(number) for number in distinct.tolist()]
    return Factor(codes, tuple(labels)).relabel(labels, list(dict.fromkeys(labels)))


def is_missing(value: Floats | Factor | Basis) -> Mask:
    """Return which rows have no value."""
    if isinstance(value, Factor):
        return value.codes < 0
    return np.asarray(np.isnan(value.matrix).any(axis=1) if isinstance(value, Basis) else np.isnan(value))
