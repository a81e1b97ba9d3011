"""A table from a file, a bundled name or a frame, which remembers where each row came from."""

import os
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from logit_lab.data.reading import cells
from logit_lab.data.reading.bundled import BUNDLED, FOLDER
from logit_lab.data.reading.files import Grid, read_delimited
from logit_lab.data.reading.frames import to_series
from logit_lab.data.reading.layout import name_columns
from logit_lab.data.reading.workbooks import read_workbook
from logit_lab.errors import InputError, listing, unknown

UNNAMED = "the table"
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TOTAL = r"(?i)^(?:(?:grand )?totals?|sum|summe|gesamt|合计|总计):?$"


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns. Text that has more than one meaning stays text until a formula uses it.

    `lines` holds each row's place in the source, counted in `unit`s. `doubts` holds a message for each repeated
    or absent column name, and `spelt` the text of columns that either decimal mark explains.
    """

    frame: pl.DataFrame
    name: str = UNNAMED
    lines: NDArray[np.int64] | None = None
    unit: str = "row"
    doubts: Mapping[str, str] = field(default_factory=dict)
    spelt: Mapping[str, pl.Series] = field(default_factory=dict)

    def take(self, rows: ArrayLike) -> "Table":
        """Return the rows picked by indices or a mask."""
        picked = np.asarray(rows)
        indices = np.arange(self.frame.height)[picked if picked.size else []]
        lines = indices + 1 if self.lines is None else self.lines[indices]
        spelt = {name: text.gather(indices) for name, text in self.spelt.items()}
        return replace(self, frame=self.frame[indices], lines=lines, spelt=spelt)

    def where(self, row: int) -> str:
        """Return a row's place, for the start of a message."""
        return f"{self.name}, {self.unit} {row + 1 if self.lines is None else self.lines[row]}"

    @cached_property
    def columns(self) -> dict[str, pl.Series]:
        """The columns by name."""
        return dict(zip(self.frame.columns, self.frame.get_columns(), strict=True))

    def find(self, name: str) -> str | None:
        """Return the column of this name, or else the only one that differs from it in letter case."""
        if name in self.columns:
            return name
        matches = self._folded.get(fold(name), [])
        return matches[0] if len(matches) == 1 else None

    def why_not_found(self, name: str) -> str:
        """Return the message for a name that `find` does not know."""
        if doubt := next((message for key, message in self.doubts.items() if fold(key) == fold(name)), None):
            return doubt
        if len(matches := self._folded.get(fold(name), [])) > 1:
            return f'{self.name}: column "{name}" could be any of {listing(matches)}. Write it in the same letter case.'
        return f"{self.name}: {unknown('column', name, self.columns)}"

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        folded: dict[str, list[str]] = {}
        for name in self.columns:
            folded.setdefault(fold(name), []).append(name)
        return folded


def fold(text: str) -> str:
    """Return text without its differences of letter case, spacing and Unicode composition."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def load_table(source: Any, encoding: str | None = None) -> Table:
    """Return the table in a file, a bundled data set, a Polars or pandas frame, or a mapping of columns."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str) and source in BUNDLED and not Path(source).is_file():
        return Table(pl.read_csv(FOLDER / f"{source}.csv", infer_schema_length=None), source)
    if isinstance(source, str | os.PathLike):
        return _from_path(Path(source), encoding)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return _from_frame(source.collect() if isinstance(source, pl.LazyFrame) else source, UNNAMED)
    if isinstance(source, Mapping) or (hasattr(source, "columns") and hasattr(source, "items")):
        return _from_columns([(str(name), to_series(str(name), values)) for name, values in source.items()])
    raise InputError(
        "the data must be a path, a bundled name, a pandas or polars frame or a mapping of columns, "
        f"not {type(source).__name__}."
    )


def _from_path(path: Path, encoding: str | None) -> Table:
    suffix = path.suffix.lower()
    try:
        path = Path(os.path.expanduser(path))  # noqa: PTH111 (unlike Path's, it leaves "~$book.xlsx" alone)
        book, _, sheet = path.name.rpartition("#")
        if book.lower().endswith(WORKBOOKS):
            path, suffix = path.with_name(book), Path(book).suffix.lower()
        else:
            sheet = ""
        if not path.exists():
            if not suffix and len(path.parts) == 1:
                raise InputError(f'there is no file "{path}", and it is an {unknown("data set", path, BUNDLED)}')
            raise InputError(f'there is no file "{path}".')
        if path.is_dir():
            raise InputError(f'"{path}" is a folder, not a table.')
        if suffix in (".parquet", ".pq"):
            return _from_frame(pl.read_parquet(path, glob=False), path.name)
        if suffix in WORKBOOKS:
            return _from_grid(read_workbook(path, sheet), "row")
        return _from_grid(read_delimited(path, encoding), "line")
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path.name} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _from_frame(frame: pl.DataFrame, name: str) -> Table:
    given = frame.columns
    names, doubts = name_columns(given, name)
    return Table(frame if names == given else frame.rename(dict(zip(given, names, strict=True))), name, doubts=doubts)


def _from_columns(columns: list[tuple[str, pl.Series]]) -> Table:
    for name, series in columns:
        if len(series) != len(columns[0][1]):
            first, length = columns[0][0], len(columns[0][1])
            raise InputError(f'column "{name}" has {len(series):,} values, but "{first}" has {length:,}.')
    names, doubts = name_columns([name for name, _ in columns], UNNAMED)
    return Table(pl.DataFrame([s.alias(name) for name, (_, s) in zip(names, columns, strict=True)]), doubts=doubts)


def _from_grid(grid: Grid, unit: str) -> Table:
    name = grid.name
    frame, spelt = cells.settle(grid.frame, grid.marks, grid.points)
    kept = {c.name: title for c, title in zip(frame, grid.header, strict=True) if title or c.count()}
    names, doubts = name_columns(list(kept.values()), f"{name}, {unit} {grid.header_line}")
    renamed = dict(zip(kept, names, strict=True))
    frame = pl.DataFrame([frame[old].alias(new) for old, new in renamed.items()])
    table = Table(frame, name, grid.lines, unit, doubts, {renamed[old]: text for old, text in spelt.items()})
    if all(column.has_nulls() for column in frame):
        # A row of NA is an incomplete record, and counts as one; a row with nothing in it is no record.
        blank = [pl.col(c).cast(pl.String).str.strip_chars().fill_null("") == "" for c in grid.frame.columns]
        filled = ~grid.frame.select(pl.all_horizontal(blank)).to_series().to_numpy()
        if frame.width == 1:  # There, an empty line between values is how a missing one is written.
            filled = np.maximum.accumulate(filled) & np.maximum.accumulate(filled[::-1])[::-1]
        table = table.take(filled)
    _refuse_totals(table)
    return table


def _refuse_totals(table: Table) -> None:
    """Refuse a spreadsheet's row of sums, which would pass for one more observation."""
    frame = table.frame
    if frame.height < 3:
        return
    for labels in (c for c in frame if c.dtype == pl.String and c.tail(1).str.contains(TOTAL).any()):
        numbers = (c for c in frame if c.dtype.is_numeric() and c[-1])
        if any(np.isclose(c[-1], float(c.head(-1).sum()), rtol=1e-3, atol=0) for c in numbers):
            raise InputError(
                f'{table.where(frame.height - 1)}: column "{labels.name}" holds "{labels[-1]}", and the row is the '
                "sum of those above it. Delete the row, or relabel it if it is an observation."
            )
