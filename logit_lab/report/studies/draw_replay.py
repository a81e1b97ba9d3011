"""One run's whole path."""

import textwrap
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator

from logit_lab.report.studies.panels import GAP_FLOOR, label_axes, panels
from logit_lab.report.style import GREY, INK, as_power, log_axis

MEASURES = {
    "gap": "gap",
    "grad_norm": "largest |gradient|",
    "step": "step length",
    "condition": "Hessian condition number",
    "max_eta": "largest |eta|",
}
#: Values beyond are drawn here, as triangles.
LARGEST = 1e100
MOST_LINES = 40


def replay(numbers: pl.DataFrame, ax: Axes | None, *, title: str, colour: str, tolerance: float) -> Figure:
    """Draw each measure, and the coefficients, against the iteration."""
    measures = [name for name in MEASURES if name != "max_eta" or numbers[name].is_not_null().any()]
    figure, axes = panels([*(MEASURES[name] for name in measures), "coefficients"], ax, height=2.7, sharex=True)
    x, gaps = numbers["iteration"].to_numpy(), numbers["gap"].to_numpy()
    line: dict[str, Any] = {"linewidth": 1, "marker": "o" if len(x) <= 60 else "", "markersize": 2.5}
    if (gaps[1:] > gaps[:-1]).sum() > 100:
        # Joined up, so many rises and falls would be a solid block.
        line = {"linestyle": "", "marker": "o", "markersize": 1, "markeredgewidth": 0}
    for name, axis in zip(measures, axes, strict=False):
        values = numbers[name].cast(pl.Float64).to_numpy()
        top = min(LARGEST, values[np.isfinite(values)].max(initial=GAP_FLOOR))
        shown = np.where(values > LARGEST, 100 * top, values).clip(GAP_FLOOR if name == "gap" else 1e-100)
        axis.plot(x, shown, color=colour, **line)
        axis.plot(x[values > LARGEST], shown[values > LARGEST], "^", color=INK, markersize=4)
        _decades(axis, shown[np.isfinite(shown)])
        if name == "gap":
            axis.axhline(tolerance, color=GREY, linewidth=0.7)
    terms = numbers.columns[numbers.columns.index("max_eta") + 1 :][:MOST_LINES]
    beta = np.column_stack([numbers[term] for term in terms])
    # A signed logarithm, since coefficients of very different sizes share the panel.
    lines = axes[-1].plot(x, np.sign(beta) * np.log10(1 + np.abs(beta).clip(max=LARGEST)), **line)
    axes[-1].set_title("coefficients: ±log10(1 + |b|)", fontsize=8)
    if len(terms) <= 4:
        figure.legend(
            lines,
            [term.removeprefix("beta:") for term in terms],
            loc="outside lower right",
            ncols=len(terms),
            markerscale=2.5 / line["markersize"],
        )
    axes[0].xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    label_axes(axes, "iteration", "")
    figure.suptitle(textwrap.fill(title, 105), x=0.01, ha="left", fontsize=9)
    return figure


def _decades(axis: Axes, values: np.ndarray) -> None:
    """Give a logarithmic axis whole decades, and a few ticks."""
    log_axis(axis, "y")
    low, high = (np.floor(np.log10(values.min())), np.ceil(np.log10(values.max()))) if len(values) else (0, 1)
    high = max(high, low + 1)
    pad = 0.04 * (high - low)
    axis.set_ylim(10 ** (low - pad), 10 ** (high + pad))
    axis.yaxis.set_major_locator(FixedLocator([10.0**k for k in MaxNLocator(4, integer=True).tick_values(low, high)]))
    axis.yaxis.set_major_formatter(as_power)
    axis.grid(axis="y")
