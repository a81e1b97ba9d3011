"""Excel and OpenDocument workbooks, through the optional fastexcel."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from logit_lab.data.reading import cells
from logit_lab.data.reading.files import LAYOUT_LINES, Grid
from logit_lab.data.reading.layout import find_header
from logit_lab.errors import InputError, unknown

ERROR_VALUES = {"Div0": "#DIV/0!", "Name": "#NAME?", "Num": "#NUM!", "Ref": "#REF!", "Value": "#VALUE!"}


def read_workbook(path: Path, wanted: str) -> Grid:
    """Read the sheet that is `wanted`, or else the first visible one that holds a table."""
    try:
        import fastexcel
    except ImportError:
        raise InputError(
            f'{path.name}: workbooks need fastexcel. In the logit-lab folder, run: pip install ".[excel]"'
        ) from None
    try:
        book = fastexcel.read_excel(path)
        if wanted and wanted not in book.sheet_names:
            raise InputError(f"{path.name}: {unknown('sheet', wanted, book.sheet_names)}")
        sheets = []
        for name in [wanted] if wanted else book.sheet_names:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.height > 1 and (wanted or sheet.visible == "visible"):
                sheets.append(sheet)
                if sheet.width > 1:  # A single column is more likely a page of notes.
                    break
        if not sheets:
            raise InputError(f"{path.name} is empty.")
        sheet = max(sheets, key=lambda sheet: sheet.width)
        text = _text(sheet)
        header = find_header([[(c or "").strip() for c in row] for row in text.head(LAYOUT_LINES).iter_rows()])
        typed = book.load_sheet(
            sheet.name, header_row=None, skip_rows=header.row + 1, schema_sample_rows=None
        ).to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(f"{path.name} cannot be read as a workbook: {str(error).splitlines()[0]}") from None
    # The text of a number is rounded, so a column that is all numbers comes from the typed reading.
    body = text.slice(header.row + 1)
    exact = [column for column in typed if column.dtype.is_numeric() and len(column) == len(body)]
    body = body.with_columns(c for c in exact if c.null_count() == cells.tidy(body[c.name]).null_count())
    body.columns = [str(j) for j in range(body.width)]
    title = path.name if len(book.sheet_names) == 1 else f"{path.name}#{sheet.name}"
    return Grid(title, header.cells, header.row + 1, body, np.arange(len(body)) + header.row + 2, set(), points=True)


def _text(sheet: Any) -> pl.DataFrame:
    """Return a sheet as text, with cells such as #DIV/0! spelt out. Without pyarrow, fastexcel leaves those empty."""
    text: pl.DataFrame = sheet.to_polars()
    try:
        _, faults = sheet.to_arrow_with_errors()
    except ImportError:
        return text
    for fault in faults.errors if faults else ():
        for kind, shown in ERROR_VALUES.items():
            if f"Error({kind})" in fault.detail:
                text[fault.offset_position] = shown
    return text
