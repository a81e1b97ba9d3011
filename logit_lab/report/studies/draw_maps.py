"""Figures in the plane of two parameters: basins, and paths over contours or on the surface."""

import math
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator

from logit_lab.report.studies.panels import add_legend, label_axes, panels
from logit_lab.report.studies.pens import OUTCOME_LOOKS, Pen
from logit_lab.report.style import INK, WIDTH, axes_or_new, power_of_ten
from logit_lab.report.wording import percent, plural

STAR: dict[str, Any] = {
    "marker": "*",
    "markersize": 10,
    "markerfacecolor": "white",
    "markeredgecolor": INK,
    "markeredgewidth": 0.7,
    "linestyle": "",
}
DOT: dict[str, Any] = {**STAR, "marker": "o", "markersize": 5}
FAILED = "#E8E8E8"


def basins(
    numbers: pl.DataFrame, ax: Axes | None, *, labels: list[str], centre: list[float] | None, goal: str, colour: str
) -> Figure:
    """Draw each solver's grid of starts, coloured by "outcome" or by "iterations"."""
    parts = numbers.partition_by("solver", maintain_order=True)
    titles = [f"{part['solver'][0]}: {percent(len(part.filter(outcome=goal)) / len(part))}" for part in parts]
    figure, axes = panels(titles, ax, height={2: 3.6, 3: 2.7}.get(len(parts), 4.2), sharex=True, sharey=True)
    counted = numbers.filter(outcome=goal)["iterations"].to_numpy().clip(1)
    norm = LogNorm(counted.min(initial=10**9) if len(counted) else 1, counted.max(initial=1) + 1)
    palette = np.array([to_rgb(look[0]) for look in OUTCOME_LOOKS.values()])
    for part, axis in zip(parts, axes, strict=True):
        side = math.isqrt(len(part))
        ends = [(part[name][0], part[name][-1]) for name in "uv"]
        extent: Any = [
            end + sign * (high - low) / (2 * side - 2) for low, high in ends for end, sign in ((low, -1), (high, 1))
        ]
        place: dict[str, Any] = {"extent": extent, "origin": "lower", "aspect": "auto", "interpolation": "none"}
        if colour == "outcome":
            axis.imshow(
                palette[part["outcome"].cast(pl.Enum(list(OUTCOME_LOOKS))).to_physical().to_numpy()].reshape(
                    side, side, 3
                ),
                **place,
            )
        else:
            iterations = np.ma.masked_array(part["iterations"].to_numpy().clip(1), (part["outcome"] != goal).to_numpy())
            image = axis.imshow(
                iterations.reshape(side, side), norm=norm, cmap=colormaps["viridis"].with_extremes(bad=FAILED), **place
            )
        if centre:
            axis.plot(*centre, **STAR, scalex=False, scaley=False)
        axis.set_box_aspect(1)
    label_axes(axes, *labels)
    handles: list[Any] = [Patch(color=FAILED, label="failed")]
    if colour == "outcome":
        found = set(numbers["outcome"].unique())
        handles = [Patch(color=look[0], label=name) for name, look in OUTCOME_LOOKS.items() if name in found]
    else:
        subs = (1, 2, 3, 5) if len(counted) and counted.max() < 100 * counted.min() else (1,)
        bar = figure.colorbar(
            image,
            ax=axes,
            label="iterations",
            shrink=0.7,
            ticks=LogLocator(subs=subs),
            format=lambda x, _: power_of_ten(x),
        )
        bar.minorticks_off()
    add_legend(
        figure, axes * (1 if ax else 2), handles + [Line2D([], [], label="optimum", **STAR)] * bool(centre), ax is None
    )
    return figure


def _split(numbers: pl.DataFrame) -> tuple[list[pl.DataFrame], dict[str, np.ndarray]]:
    grid = numbers.filter(pl.col("solver").is_null())
    side = math.isqrt(len(grid))
    sheets = {name: grid[name].to_numpy().reshape(side, side) for name in ("x", "y", "gap", "gradient_x", "gradient_y")}
    return numbers.drop_nulls("solver").partition_by("solver", maintain_order=True), sheets


def paths(
    numbers: pl.DataFrame, ax: Axes | None, *, pens: dict[str, Pen], terms: list[str], optimum: list[float] | None
) -> Figure:
    """Draw each solver's path over contour lines and arrows that point down the gradient."""
    walks, grid = _split(numbers)
    titles = [f"{walk['solver'][0]}\n{walk['outcome'][0]}, {plural(len(walk) - 1, 'iteration')}" for walk in walks]
    figure, axes = panels([""] * len(walks), ax, height=3.6 if len(walks) != 3 else 2.8, sharex=True, sharey=True)
    x, y, gap = grid["x"], grid["y"], np.ma.masked_invalid(grid["gap"])
    levels = np.unique(np.quantile(gap.compressed(), np.linspace(0.07, 0.98, 11) ** 2))
    some = np.s_[4::8, 4::8]
    u, v = -grid["gradient_x"][some], -grid["gradient_y"][some]
    # All arrows are as long on the page, and point where a gradient step would go.
    length = np.ma.masked_equal(np.ma.masked_invalid(22 * np.hypot(u / np.ptp(x), v / np.ptp(y))), 0)
    for walk, title, axis in zip(walks, titles, axes, strict=True):
        axis.contour(x, y, gap, levels=levels, colors="#9A9A9A", linewidths=0.5, linestyles="-")
        axis.quiver(
            x[some],
            y[some],
            u / length,
            v / length,
            angles="xy",
            scale_units="xy",
            scale=1,
            color="#C4C4C4",
            width=0.004,
            pivot="middle",
        )
        points = walk.select("x", "y").to_numpy().clip(-1e150, 1e150)
        axis.plot(
            *points.T,
            color=pens[walk["solver"][0]].colour,
            linewidth=0.8,
            marker="o" * (len(walk) < 150),
            markersize=2,
            zorder=3,
        )
        axis.plot(*points[0], **DOT, zorder=4)
        if optimum:
            axis.plot(*optimum, **STAR, zorder=4)
        axis.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
        axis.set_title(title, fontsize=8)
    label_axes(axes, *terms)
    handles = [Line2D([], [], label="start", **DOT), *[Line2D([], [], label="optimum", **STAR)] * bool(optimum)]
    handles += [
        Line2D([], [], color="#9A9A9A", linewidth=0.5, label="contour"),
        Line2D([], [], color="#C4C4C4", marker=">", markersize=3, label="steepest descent"),
    ]
    add_legend(figure, axes, handles, ax is None)
    return figure


def surface(numbers: pl.DataFrame, ax: Axes | None, *, pens: dict[str, Pen], terms: list[str]) -> Figure:
    """Draw the paths on the objective's surface. `ax` must be three-dimensional."""
    walks, grid = _split(numbers)
    axis: Any = axes_or_new(ax, WIDTH, 4.4, projection="3d", computed_zorder=False)
    x, y = grid["x"], grid["y"]
    gap = np.where(np.isfinite(grid["gap"]), grid["gap"], np.nan)
    # Where the walls dwarf the valley, a logarithm shows both.
    steep = np.nanmax(gap) > 10 * np.nanmedian(gap) and np.nanmax(gap) > 100

    def height(values: np.ndarray) -> np.ndarray:
        return np.log10(1 + values.clip(0)) if steep else values

    axis.plot_surface(
        x,
        y,
        height(gap),
        rstride=3,
        cstride=3,
        cmap="Greys_r",
        vmin=-1.2 * np.nanmax(height(gap)),
        alpha=0.75,
        edgecolor="#909090",
        linewidth=0.15,
    )
    handles = []
    for walk in walks:
        inside = (walk["x"].is_between(x.min(), x.max()) & walk["y"].is_between(y.min(), y.max())).to_numpy()
        pen = pens[walk["solver"][0]]
        z = np.where(inside, height(walk["gap"].to_numpy()), np.nan)
        handles += axis.plot(
            *(np.where(inside, walk[name], np.nan) for name in "xy"),
            z,
            color=pen.colour,
            marker=pen.marker * (len(walk) < 80),
            markersize=2.5,
            linewidth=1,
            label=walk["solver"][0],
            zorder=5,
        )
    axis.set(xlabel=terms[0], ylabel=terms[1], zlabel="log10(1 + gap)" if steep else "gap")
    for each in (axis.xaxis, axis.yaxis, axis.zaxis):
        each.set_major_locator(MaxNLocator(5))
        each.set_pane_color((1, 1, 1, 0))
    axis.view_init(elev=52, azim=-62)
    axis.set_box_aspect((1.2, 1.2, 0.7), zoom=0.95)
    figure: Figure = axis.get_figure(root=True)
    add_legend(figure, [axis] * (1 if ax else 2), handles, ax is None)
    return figure
