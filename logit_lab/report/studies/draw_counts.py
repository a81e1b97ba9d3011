"""Figures that count runs: by outcome, and by final coefficient."""

import textwrap
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from logit_lab.report.studies.panels import add_legend, panels
from logit_lab.report.studies.pens import OUTCOME_LOOKS
from logit_lab.report.style import INK, ORANGE, PALE
from logit_lab.report.wording import percent


def _is_dark(colour: str) -> bool:
    return float(np.dot(to_rgb(colour), (0.3, 0.59, 0.11))) < 0.5


def outcomes(numbers: pl.DataFrame, ax: Axes | None) -> Figure:
    """Draw a stacked bar of outcomes for each solver."""
    labels = numbers["solver"].unique(maintain_order=True).to_list()
    figure, (axis,) = panels([""], ax, height=max(1.7, 0.75 + (0.32 if len(labels) <= 12 else 0.18) * len(labels)))
    left, handles = np.zeros(len(labels)), []
    for outcome, (colour, hatch) in OUTCOME_LOOKS.items():
        if (part := numbers.filter(outcome=outcome)).is_empty():
            continue
        rows, share = np.array([labels.index(label) for label in part["solver"]]), part["share"].to_numpy()
        look: dict[str, Any] = {
            "facecolor": colour,
            "hatch": hatch,
            "edgecolor": (1, 1, 1, 0.55) if _is_dark(colour) else (0, 0, 0, 0.35),
            "linewidth": 0,
        }
        axis.barh(rows, share, 0.74, left=left[rows], **look)
        for row, width in zip(rows[share >= 0.08], share[share >= 0.08], strict=True):
            box = {"facecolor": colour, "linewidth": 0, "pad": 0.8}
            axis.text(
                left[row] + width / 2,
                row,
                percent(width),
                ha="center",
                va="center_baseline",
                fontsize=7.5,
                color="white" if _is_dark(colour) else INK,
                bbox=box,
            )
        left[rows] += share
        handles.append(Patch(label=outcome, **look))
    axis.set_yticks(
        range(len(labels)),
        [textwrap.shorten(label, 70, placeholder="…") for label in labels],
        fontsize=8 if len(labels) <= 12 else 7,
    )
    axis.set(xlim=(0, 1), ylim=(len(labels) - 0.5, -0.5), xlabel="share of runs")
    axis.xaxis.set_major_formatter(PercentFormatter(1))
    axis.tick_params(axis="y", length=0)
    axis.spines["left"].set_visible(False)
    add_legend(figure, [axis] * (1 if ax else 2), handles, ax is None)
    return figure


def coefficients(numbers: pl.DataFrame, ax: Axes | None, *, goal: str) -> Figure:
    """Draw, for each coefficient, a row of histogram for each solver."""
    labels, terms = (numbers[column].unique(maintain_order=True).to_list() for column in ("solver", "term"))
    figure, axes = panels(
        terms, ax, height=0.9 + 0.33 * len(labels), most_columns=4 if max(map(len, labels)) < 22 else 3, sharey=True
    )
    colours = OUTCOME_LOOKS["solved"][0], ORANGE
    if ax is None:
        figure.set_layout_engine("constrained", wspace=0.08)
    for term, axis in zip(terms, axes, strict=True):
        part = numbers.filter(term=term)
        counts = part.select("solved", "failed").to_numpy().reshape(len(labels), -1, 2)
        edges = part["to"].to_numpy()[: counts.shape[1] - 1]
        width = edges[1] - edges[0]
        # The two bins of runs off the scale stand apart, at the ends.
        left = np.concatenate([[edges[0] - 4 * width], edges[:-1], [edges[-1] + 2 * width]])
        right = np.concatenate([[edges[0] - 2 * width], edges[1:], [edges[-1] + 4 * width]])
        total = counts.sum(axis=2)
        height = 0.88 * np.sqrt(total / total.sum(axis=1, keepdims=True))
        base = np.broadcast_to(np.arange(len(labels))[:, None] + 0.45, height.shape)
        middle = base - height * counts[..., 0] / np.maximum(total, 1)
        for kind, (bottom, top) in enumerate([(base, middle), (middle, base - height)]):
            row, place = np.nonzero(counts[..., kind])
            x0, x1, y0, y1 = left[place], right[place], bottom[row, place], top[row, place]
            axis.add_collection(
                PolyCollection(
                    np.stack([[x0, y0], [x1, y0], [x1, y1], [x0, y1]]).transpose(2, 0, 1).tolist(),
                    facecolor=colours[kind],
                    linewidth=0,
                    zorder=3,
                ),
                autolim=False,
            )
        axis.hlines(base[:, 0], edges[0], edges[-1], color=PALE, linewidth=0.8)
        axis.vlines(
            [edges[0] - width, edges[-1] + width],
            -0.5,
            len(labels) - 0.5,
            color="#AAAAAA",
            linewidth=0.5,
            linestyle=":",
        )
        if np.isfinite(optimum := part["optimum"][0]):
            axis.axvline(optimum, color=INK, linewidth=0.3, zorder=2)
            axis.plot(optimum, -0.62, marker="v", color=INK, markersize=4)
        ticks = np.array(MaxNLocator(4 if len(axes) > 2 else 7).tick_values(edges[0], edges[-1]))
        ticks = ticks[(ticks >= edges[0]) & (ticks <= edges[-1])]
        axis.set_xticks(ticks, [f"{tick:.6g}".replace("-", "\N{MINUS SIGN}") for tick in ticks], fontsize=7)
        axis.set_yticks(range(len(labels)), labels, fontsize=7.5)
        axis.set(xlim=(left[0], right[-1]), ylim=(len(labels) - 0.45, -0.85))
        axis.tick_params(axis="y", length=0)
        axis.spines["left"].set_visible(False)
    handles: list[Patch | Line2D] = [Patch(color=colours[0], label=goal), Patch(color=colours[1], label="failed")]
    if numbers["optimum"].is_finite().any():
        handles.append(Line2D([], [], color=INK, marker="v", markersize=4, linewidth=0.5, label="optimum"))
    add_legend(
        figure,
        axes,
        [*handles, Line2D([], [], color="#888888", linewidth=0.7, linestyle=":", label="edge of the scale")],
        ax is None,
    )
    return figure
