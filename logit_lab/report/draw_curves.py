"""Figures with a curve for each solver."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from logit_lab.report.panels import GAP_FLOOR, add_legend, gap_axis, gap_ceiling, label_axes, panels, share_axis
from logit_lab.report.pens import Pen
from logit_lab.report.style import GREY, log_axis, power_of_ten
from logit_lab.report.wording import percent

Pens = dict[str, Pen]
GAP = "gap to the optimum (relative)"


def _line(pen: Pen) -> dict[str, Any]:
    return {"color": pen.colour, "linestyle": pen.dash}


def _sheet(
    numbers: pl.DataFrame, ax: Axes | None, pens: Pens, plot: Callable[[Axes, Pen, pl.DataFrame, float], None]
) -> tuple[Figure, list[Axes]]:
    """Call `plot` for each arm in its panel, with its place among that panel's arms from -1/2 to 1/2."""
    groups = {str(key[0]): part for key, part in numbers.group_by("solver", maintain_order=True)}
    titles = list(dict.fromkeys(pens[label].panel for label in groups))
    figure, axes = panels(titles, ax, sharex=True, sharey=True)
    for title, each in zip(titles, axes, strict=True):
        members = [label for label in groups if pens[label].panel == title]
        for place, label in enumerate(members):
            plot(each, pens[label], groups[label], (place + 0.5) / len(members) - 0.5)
    return figure, axes


def _key(numbers: pl.DataFrame, pens: Pens, failed: pl.Expr | None = None, markers: bool = False) -> list[Line2D]:
    """Return the legend's lines. Where each stands for one arm, it says how many of its runs failed."""
    labels = numbers["solver"].unique(maintain_order=True).to_list()
    named = {pens[label].name: label for label in labels}
    handles = []
    for name, label in named.items():
        share = (
            numbers.filter(solver=label).select(failed).item()
            if failed is not None and len(named) == len(labels)
            else 0
        )
        text = f"{name} ({percent(share)} fail)" if share > 1e-12 else name
        handles.append(
            Line2D([], [], label=text, marker=pens[label].marker if markers else "", markersize=4, **_line(pens[label]))
        )
    return handles


def convergence(numbers: pl.DataFrame, ax: Axes | None, *, pens: Pens, tolerance: float) -> Figure:
    """Draw the median gap with its band, against whichever of iterations and evaluations the numbers hold."""
    ceiling, sides = (
        gap_ceiling(numbers["gap_q90"].to_numpy()),
        numbers["against"].unique(maintain_order=True).to_list(),
    )

    def plot(ax: Axes, pen: Pen, part: pl.DataFrame, _: float) -> None:
        low, median, high = part.select("gap_q10", "gap_median", "gap_q90").to_numpy().clip(GAP_FLOOR, ceiling).T
        ax.fill_between(part["x"], low, high, color=pen.colour, alpha=0.13, linewidth=0)
        ax.plot(part["x"], median, **_line(pen), zorder=3)

    if len(sides) == 1:
        figure, axes = _sheet(numbers, ax, pens, plot)
    else:
        figure, axes = panels(["", ""], None, sharey=True)
        for side, each in zip(sides, axes, strict=True):
            _sheet(numbers.filter(against=side), each, pens, plot)
    label_axes(axes, "iterations" if sides[0] == "iteration" else "evaluations", GAP)
    for place, each in enumerate(axes):
        side = sides[place % len(sides)]
        each.set_xscale("symlog", linthresh=1, linscale=0.3)
        each.set_xlim(0 if side == "iteration" else 1, numbers.filter(against=side).select(pl.col("x").max()).item())
        each.xaxis.set_major_formatter(lambda x, _: power_of_ten(x) if x else "0")
        gap_axis(each, ceiling, tolerance)
    if len(sides) == 2:
        axes[1].set_xlabel("evaluations")
    extras = [
        Line2D([], [], color=GREY, alpha=0.25, linewidth=7, label="10% to 90% of runs"),
        Line2D([], [], color=GREY, linewidth=0.7, label="tolerance"),
    ]
    add_legend(figure, axes, [*_key(numbers, pens, pl.col("share_failed").first()), *extras], ax is None)
    return figure


def success_by_distance(numbers: pl.DataFrame, ax: Axes | None, *, pens: Pens, unit: str, goal: str) -> Figure:
    """Draw success rates with their intervals, the solvers side by side within each bin."""

    def plot(ax: Axes, pen: Pen, part: pl.DataFrame, place: float) -> None:
        near, far = part["distance_from"].to_numpy(), part["distance_to"].to_numpy()
        x = np.sqrt(near * far) * np.maximum(far / near, 1.05) ** (0.8 * place)
        ax.vlines(x, part["low"], part["high"], color=pen.colour, linewidth=0.8)
        ax.plot(x, part["share"], marker=pen.marker, markersize=3.5, linewidth=1.1, **_line(pen))

    figure, axes = _sheet(numbers, ax, pens, plot)
    for each in axes:
        log_axis(each, "x")
        share_axis(each)
    label_axes(axes, f"distance of the start ({unit})", f"share of starts {goal}")
    add_legend(
        figure, axes, _key(numbers, pens, 1 - pl.col("solved").sum() / pl.col("starts").sum(), markers=True), ax is None
    )
    return figure


def shares(numbers: pl.DataFrame, ax: Axes | None, *, pens: Pens, x: str, y: str, mark: float | None = None) -> Figure:
    """Draw rising shares against the second column. What is missing from the top at the right has failed."""

    def plot(ax: Axes, pen: Pen, part: pl.DataFrame, place: float) -> None:
        style: dict[str, Any] = (
            {"drawstyle": "steps-post", "markevery": (0.05 + 0.08 * place, 0.12)} if mark is None else {}
        )
        ax.plot(part.to_series(1), part["share"], marker=pen.marker, markersize=3.5, **style, **_line(pen))

    figure, axes = _sheet(numbers, ax, pens, plot)
    for each in axes:
        log_axis(each, "x")
        share_axis(each)
        each.margins(x=0.01)
        if mark is not None:
            each.axvline(mark, color=GREY, linewidth=0.7, zorder=1)
    label_axes(axes, x, y)
    add_legend(
        figure,
        axes,
        _key(numbers, pens, 1 - pl.col("share").last() if mark is None else None, markers=True),
        ax is None,
    )
    return figure


def waterfall(numbers: pl.DataFrame, ax: Axes | None, *, pens: Pens, tolerance: float) -> Figure:
    """Draw the final gaps in rising order."""
    ceiling = gap_ceiling(numbers["gap"].to_numpy())

    def plot(ax: Axes, pen: Pen, part: pl.DataFrame, _: float) -> None:
        gaps = part["gap"].to_numpy().clip(GAP_FLOOR, ceiling)
        ax.plot(np.append(0, 100 * part["share"]), np.append(gaps[0], gaps), drawstyle="steps-pre", **_line(pen))

    figure, axes = _sheet(numbers, ax, pens, plot)
    for each in axes:
        gap_axis(each, ceiling, tolerance)
        each.set_xlim(0, 100)
    label_axes(axes, "runs, from best to worst (%)", f"final {GAP}")
    add_legend(
        figure, axes, [*_key(numbers, pens), Line2D([], [], color=GREY, linewidth=0.7, label="tolerance")], ax is None
    )
    return figure
