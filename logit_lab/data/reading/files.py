"""Delimited text, read into a grid of typed columns."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from logit_lab.data.reading import cells
from logit_lab.data.reading.layout import Header, Row, find_header, find_separator, split
from logit_lab.errors import InputError

LAYOUT_LINES = 150
TYPING_ROWS = 1000
CHUNK = 1 << 22


class Grid(NamedTuple):
    """A file's rows under its header, with columns named by position. `cells.settle` explains the last two fields."""

    name: str
    header: Row
    header_line: int
    frame: pl.DataFrame
    lines: NDArray[np.int64]
    marks: set[str]
    points: bool


class Body(NamedTuple):
    """The records of a delimited file, the line of each, and the decimal marks of those already read as numbers."""

    frame: pl.DataFrame
    lines: NDArray[np.int64]
    marks: set[str]


def read_delimited(path: Path, encoding: str | None) -> Grid:
    """Read text with Polars where each line is one regular record, and with `csv` otherwise."""
    data = _decode(path, encoding or "utf-8-sig")
    head = [line.decode() for line in islice(io.BytesIO(data), LAYOUT_LINES)]
    if any("\0" in line for line in head):
        raise InputError(f"{path.name} is not plain text. If it is UTF-16, pass --encoding utf-16.")
    try:
        if head and (declared := re.fullmatch(r'"?sep=([^\w"\n])"?\n', head[0])):
            separator, head[0] = declared[1], "\n"
        else:
            separator = find_separator(head)
        records = list(split(head, separator))
        header = find_header([row for _, row in records])
        if not header.cells:
            raise InputError(f"{path.name} is empty.")
        skip = records[header.row + 1][0] if header.row + 1 < len(records) else len(head)
        body = _read_regular(data, separator, header, skip) or _read_irregular(data, separator, header, skip, path)
    except csv.Error as error:
        raise InputError(f"{path.name} cannot be read as a table ({error}). Look for an unclosed quote.") from None
    if header.short:
        _check_row_names(body, path)
    return Grid(path.name, header.cells, records[header.row][0] + 1, *body, points=separator == ",")


def _decode(path: Path, encoding: str) -> bytes:
    """Return the file as UTF-8 with plain line ends, never holding two copies of it."""
    buffer = io.BytesIO()
    try:
        with path.open(encoding=encoding) as file:
            chunk = file.read(CHUNK).removeprefix("\ufeff")
            while chunk:
                buffer.write(chunk.encode())
                chunk = file.read(CHUNK)
    except UnicodeError:
        raise InputError(
            f"{path.name} is not {encoding.removesuffix('-sig')} text. Name its encoding with --encoding, "
            "such as cp1252 (Western Windows), gb18030 (Chinese) or utf-16."
        ) from None
    except LookupError:
        raise InputError(f'unknown encoding "{encoding}". Try --encoding cp1252, gb18030 or utf-16.') from None
    return buffer.getvalue()


def _read_regular(data: bytes, separator: str, header: Header, skip: int) -> Body | None:
    """Return None where Polars fails, or might have merged, padded or misquoted a record."""
    if separator == " " or not separator.isascii():
        return None
    text: dict[str, pl.DataType] = {str(j): pl.String() for j in range(len(header.cells))}

    def read(source: bytes, types: dict[str, pl.DataType]) -> pl.DataFrame | None:
        missing = cells.MISSING if types else None
        try:
            return pl.read_csv(
                source, has_header=False, separator=separator, skip_lines=skip, schema=text | types, null_values=missing
            )
        except pl.exceptions.PolarsError:
            return None

    frame, marks = None, set()
    if len(data) > CHUNK and (sample := read(b"".join(islice(io.BytesIO(data), skip + TYPING_ROWS)), {})) is not None:
        # Polars is several times faster when it reads numbers as numbers. The first rows say which columns to try.
        typed, spelt = cells.settle(sample, set(), points=False)
        plain = {
            name: dtype
            for name, dtype in typed.schema.items()
            if dtype.is_numeric() and name not in spelt and not sample[name].str.contains(",").any()
        }
        frame = read(data, plain)
        if frame is not None and any((c != c.round()).any() for c in frame.head(TYPING_ROWS) if c.dtype.is_float()):
            marks = {"."}
    if frame is None and (frame := read(data, {})) is None:
        return None

    strings = [column for column in frame if column.dtype == pl.String]
    if len(frame) != _count(data, "\n") + (not data.endswith(b"\n")) - skip:
        return None
    if any(column.str.contains(r'^\s+"').any() for column in strings):
        return None
    if frame[:, -1].has_nulls():
        blank = int(frame.select(pl.all_horizontal(pl.all().is_null()).sum()).item())
        quoted = sum(int(column.str.count_matches(separator, literal=True).sum()) for column in strings)
        above = b"".join(islice(io.BytesIO(data), skip)).count(separator.encode())
        if _count(data, separator) - above - quoted not in [(len(frame) - b) * (frame.width - 1) for b in (0, blank)]:
            return None
    return Body(frame, np.arange(len(frame)) + skip + 1, marks)


def _count(data: bytes, character: str) -> int:
    codes = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(codes[i : i + CHUNK] == ord(character))) for i in range(0, len(codes), CHUNK))


def _read_irregular(data: bytes, separator: str, header: Header, skip: int, path: Path) -> Body:
    width = len(header.cells)
    named = max(j for j, name in enumerate(header.cells) if name) + 1
    schema = {str(j): pl.String for j in range(width)}
    blocks: list[pl.DataFrame] = []
    rows: list[Row] = []
    lines: list[int] = []
    note = None
    for start, row in split((line.decode() for line in islice(io.BytesIO(data), skip, None)), separator):
        if not any(row):
            continue
        line = start + skip + 1
        if len(row) == 1 < named and "\n" not in row[0]:
            note = note or (line, row)  # Lone cells are footnotes, if no record follows them.
            continue
        if note or len(row) < named or any(row[width:]):
            line, row = note or (line, row)
            raise InputError(
                f"{path.name}, line {line} has {len(row)} field{'s' * (len(row) > 1)}, but the header has {named}: "
                f'"{separator.join(row)[:60]}". Give every row one value or NA for each column, '
                "and put quotes around a value that holds the separator."
            )
        if any("\n" in cell and separator in cell for cell in row):
            _check_quotes(data, separator, line, path)
        rows.append((row + [""] * (width - len(row)))[:width])
        lines.append(line)
        if len(rows) * width > CHUNK // 8:
            blocks.append(pl.DataFrame(rows, schema=schema, orient="row"))
            rows = []
    frame = pl.concat([*blocks, pl.DataFrame(rows, schema=schema, orient="row")])
    return Body(frame, np.array(lines, dtype=np.int64), set())


def _check_quotes(data: bytes, separator: str, line: int, path: Path) -> None:
    """Refuse a stray quote that has swallowed the records below it."""
    try:
        next(split((text.decode() for text in islice(io.BytesIO(data), line - 1, None)), separator, strict=True))
    except csv.Error:
        raise InputError(f"{path.name}, line {line} opens a quote that is never closed.") from None


def _check_row_names(body: Body, path: Path) -> None:
    """Refuse a header that is one field short for some other reason than R's row names."""
    first = body.frame[:, 0].drop_nulls().cast(pl.String)
    if len(first) and (first.is_duplicated().any() or first.str.contains(r"^\s*-?\d*[.,]\d+\s*$").all()):
        raise InputError(
            f"{path.name}, line {body.lines[0]} has {body.frame.width} fields, but the header has "
            f"{body.frame.width - 1}, and the first column does not hold row names. Name every column."
        )
