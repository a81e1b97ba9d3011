"""Where the table is in a file: its separator, its header row, and what its columns are called."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from logit_lab.data.reading.cells import MISSING, is_number

SEPARATORS = "\t;|, "
ROW_NAMES = "(row names)"
TITLE_ROWS = 60
BODY_ROWS = 40

Row = list[str]


class Header(NamedTuple):
    """The header's place among the rows, and its cells. A `short` one, as R writes it, has had "" put first."""

    row: int
    cells: Row
    short: bool = False


def split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[tuple[int, Row]]:
    """Yield each record's first line, counted from 0, and its trimmed cells."""
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 0
    for cells in reader:
        yield line, [cell.strip() for cell in cells]
        line = reader.line_num


def find_separator(lines: Sequence[str]) -> str:
    """Return the separator that cuts the header and the most rows into equally many fields.

    `csv.Sniffer` cannot do this: it takes title rows for data, and decimal commas for separators.
    """
    scores = {}
    for separator in SEPARATORS:
        if not any(separator in line for line in lines):
            continue
        rows = [cells for _, cells in split(lines, separator)]
        header = find_header(rows)
        body = [row for row in rows[header.row + 1 :] if any(row)] or [header.cells]
        width, count = Counter(map(len, body)).most_common(1)[0]
        # One name above two fields is a single column with decimal commas.
        if len(header.cells) - header.short > 1 and width > 1:
            named = not any(map(is_number, header.cells))
            whole = not any(re.search("[\t;]" if separator != " " else "[,;]$", cell) for cell in header.cells)
            fits = width >= len(header.cells) and 2 * count > len(body)
            sure = named and fits and not header.short
            scores[separator] = (fits, named, whole, sure, separator != " ", count)
    return max(scores, key=scores.__getitem__, default="\t")


def find_header(rows: Sequence[Row]) -> Header:
    """Return the row above the data that names the most columns. Rows above it are titles."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        return Header(0, [])
    body = [rows[i] for i in filled[len(filled) // 2 :][:BODY_ROWS]]
    width = Counter(map(len, body)).most_common(1)[0][0]
    values = {j: [row[j] for row in body if j < len(row) and row[j]] for j in range(width)}
    used = [j for j, cells in values.items() if cells]
    numeric = [j for j in used if 2 * sum(is_number(c) or c in MISSING for c in values[j]) > len(values[j])]

    candidates: list[tuple[tuple[bool, float, bool], Header]] = []
    for i in filled[:TITLE_ROWS]:
        short = bool(used) and len(rows[i]) == used[-1] and all(rows[i])
        cells = [""] * short + rows[i]
        padded = cells + [""] * width
        named = sum(bool(padded[j]) or j == 0 for j in used)
        if 2 * named <= len(used) or (short and len(rows[i]) == 1 and candidates):
            continue
        header = Header(i, cells, short)
        if numeric and all(is_number(padded[j]) or padded[j] in MISSING for j in numeric):
            if any(is_number(padded[j]) for j in numeric):
                candidates = candidates or [((False, 0, False), header)]
                break
        elif not numeric and named == len(used) and len(rows[i]) > 1:
            return header
        attached = i + 1 < len(rows) and any(rows[i + 1])
        candidates.append(((not any(map(is_number, cells)), named - short / 2, attached), header))
    return max(candidates, key=lambda candidate: candidate[0], default=((), Header(filled[0], rows[filled[0]])))[1]


def name_columns(header: Sequence[str], place: str) -> tuple[list[str], dict[str, str]]:
    """Return a distinct name for each column, and a message for each name that cannot be taken on trust."""
    given = [" ".join(name.split()) for name in header]
    if given and not given[0] and ROW_NAMES not in given:
        given[0] = ROW_NAMES
    counts = Counter(given)
    if len(counts) == len(given) and "" not in counts:
        return given, {}
    names, doubts = list(given), {}
    for name in (name for name, count in counts.items() if count > 1 or not name):
        places = [j for j, other in enumerate(given) if other == name]
        for k, j in enumerate(places, 1):
            names[j] = f"{name}.{k}" if name else f"V{j + 1}"
            while names[j] in counts:
                names[j] += "_"
            if not name:
                doubts[names[j]] = (
                    f'{place}: column {j + 1} has no name. Write "+ {names[j]}" to use it, '
                    f'or "- {names[j]}" to leave it out.'
                )
        if name:
            message = (
                f'{place}: columns {" and ".join(str(j + 1) for j in places)} share the name "{name}". '
                f"Rename them, or add or subtract them as {' and '.join(f'`{names[j]}`' for j in places)}."
            )
            doubts |= dict.fromkeys([name, *(names[j] for j in places)], message)
    return names, doubts


def is_row_names(name: str) -> bool:
    """Return whether a column holds the row names that R or pandas wrote."""
    return name == ROW_NAMES or re.fullmatch(r"Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__", name) is not None
