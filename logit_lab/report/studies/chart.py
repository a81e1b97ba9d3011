"""A figure as a value: its numbers and how to draw them, which another process can do without JAX."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from logit_lab.report.escaping import spreadsheet_csv
from logit_lab.report.style import save, styled


@dataclass(frozen=True, eq=False)
class Chart:
    """A figure that has yet to be drawn."""

    name: str
    caption: str
    numbers: pl.DataFrame
    #: Takes the numbers, axes or None, and `options`.
    drawer: Callable[..., Figure]
    options: dict[str, Any]

    def draw(self, ax: Axes | None = None) -> Figure:
        """Return the figure: a new one, or that of `ax`."""
        with styled():
            return self.drawer(self.numbers, ax, **self.options)

    def write(self, folder: Path, formats: Sequence[str]) -> None:
        """Write the figure in each format, and its numbers as CSV."""
        save(self.draw(), folder / self.name, formats)
        (folder / f"{self.name}.csv").write_text(spreadsheet_csv(self.numbers), encoding="utf-8", newline="")


def write_charts(
    charts: Iterable[Chart], folder: Path, formats: Sequence[str], assistant: Executor | None
) -> list[Chart]:
    """Write all charts. An assistant starts on each as it is made, and this process takes those that are left."""
    pending = [(chart, assistant.submit(chart.write, folder, formats) if assistant else None) for chart in charts]
    for chart, future in reversed(pending):
        if future is None or future.cancel():
            chart.write(folder, formats)
    for _, future in pending:
        if future is not None and not future.cancelled():
            future.result()
    return [chart for chart, _ in pending]
