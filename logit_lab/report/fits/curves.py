"""A fit along one predictor: the curve among the data, the basis functions, and each term's partial effect."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from logit_lab.data.reading.tables import Table
from logit_lab.errors import InputError, unknown
from logit_lab.inference.regression import RegressionAnalysis
from logit_lab.report.fits import marks
from logit_lab.report.fits.view import Axis, Band, FitView, spell
from logit_lab.report.style import DASHES, GREY, axes_or_new, styled

#: Unless terms are named, a figure shows the first so many.
MOST_PANELS = 24


def _split(view: FitView, names: tuple[str, ...]) -> tuple[Axis, Axis | None]:
    """Return the predictor to draw along, a continuous one if there is any, and the next one."""
    axes: list[Axis] = []
    for name in names:
        axes.append(view.axis(name))
        if len(axes) > 1 and any(axis.continuous for axis in axes):
            break
    axes.sort(key=lambda axis: not axis.continuous)
    return axes[0], axes[1] if len(axes) > 1 else None


class _Series(NamedTuple):
    label: str
    band: Band
    column: int


def _series(view: FitView, x: Axis, by: Axis | None, predict: Callable[[Table], Band], term: int = 0) -> list[_Series]:
    """Return a series along `x` for each class, or for each level or quartile of `by`."""
    coded = view.analysis.coded
    if by is None or coded.kind == "multinomial":
        band = predict(view.rows({x.name: x.values}))
        # A probability has a column for every class, and a term for all but the reference.
        count = len(band.names) if band.names == coded.classes else coded.predictors
        labels = coded.classes[-count:] if coded.kind == "multinomial" else ("",)
        return [_Series(marks.named(label), band, term * len(labels) + j) for j, label in enumerate(labels)]
    values = by.values.head(marks.MOST_LINES)
    if by.continuous:
        data = by.place(view.table.columns[by.name])
        values = pl.Series(np.unique(np.nanquantile(data, [0.25, 0.5, 0.75], method="lower")))
    return [
        _Series(
            marks.named(value if isinstance(value, str) else f"{by.name} = {spell(value)}"),
            predict(view.rows({x.name: x.values, by.name: values.gather([j] * len(x.values))})),
            term,
        )
        for j, value in enumerate(values.to_list())
    ]


def held(view: FitView, *varied: Axis | None) -> str:
    """Return a note on the columns that a picture holds fixed."""
    others = [name for name in view.inputs if name not in [axis.name for axis in varied if axis]]
    if len(others) > 3:
        return f"\nwith the other {len(others)} predictors at their medians or commonest levels"
    values = ", ".join(f"{name} = {spell(view.typical[name][0])}" for name in others)
    return "\n" + marks.text(f"with {values}", 75) if others else ""


def _band_key(level: float) -> Patch:
    return Patch(color=GREY, alpha=marks.BAND, linewidth=0, label=f"{100 * level:g}% band")


@styled()
def curve(view: FitView, x: str | None, by: str | None, level: float, ax: Axes | None) -> Axes:
    """Draw the fitted response against one predictor, with its band, the data and the knots."""
    if not view.predictors:
        raise InputError("the model has no predictor to draw a curve along.")
    along = _split(view, view.predictors)[0] if x is None else view.axis(x)
    classes = view.analysis.coded.kind == "multinomial"
    split = None if by is None else view.axis(by)
    if split and (classes or split.name == along.name):
        raise InputError("by must be another predictor, and a multinomial model already has a line for each class.")
    if split is None and len(view.predictors) == 2 and not classes:
        other = view.axis(next(name for name in view.predictors if name != along.name))
        split = None if other.continuous or len(other.values) > marks.MOST_LINES else other
    ax = axes_or_new(ax)
    series = _series(view, along, split, partial(view.band, type="response", level=level))
    for k, (label, band, column) in enumerate(series):
        alone = "separated fit" if view.divergence else "fit"
        marks.draw_band(ax, along, band, column, k, len(series), label or alone)
    _draw_data(ax, view, along, split, len(series))
    marks.draw_knots(ax, view.knots(along.name) if along.continuous else [])
    marks.label_x(ax, along)
    ax.set_xlabel(ax.get_xlabel() + held(view, along, split))
    ax.set_ylabel(marks.text(view.response_label, 42))
    banded = along.continuous and any(np.isfinite(each.band.lower).any() for each in series)
    marks.key(ax, [_band_key(level)] * banded)
    return ax


def _draw_data(ax: Axes, view: FitView, x: Axis, by: Axis | None, series: int) -> None:
    data, y = view.table.frame[view.dots], view.observed[view.dots]
    at, group = x.place(data[x.name]), None if by is None or by.continuous else by.place(data[by.name])
    if y.shape[1] > 1:
        # Each class has its own row of marks, above the probabilities.
        group = y.argmax(axis=1).astype(float)
        y = 1.05 + 0.045 * group[:, None]
        ax.set_yticks(np.linspace(0, 1, 6))
    elif view.link and group is not None and np.isin(y, (0, 1)).all():
        y = y + 0.035 * group[:, None] * (2 * y - 1)
    if not x.continuous:
        at = at + np.random.default_rng(0).uniform(-0.2, 0.2, len(at)) / series
    if group is None:
        some = f"{len(at):,} of {len(view.counted):,} rows"
        marks.draw_dots(ax, at, y[:, 0], label="data" if len(at) == len(view.counted) else some)
        return
    for k in range(series):
        shift = 0 if x.continuous else marks.dodge(k, series)
        marks.draw_dots(ax, at[group == k] + shift, y[group == k, 0], k, len(at))


def _regression(view: FitView, what: str) -> RegressionAnalysis:
    if not isinstance(view.analysis, RegressionAnalysis) or not view.design.terms:
        raise InputError(f"only a regression with terms has {what}.")
    return view.analysis


def expanded(view: FitView) -> list[str]:
    """Return the continuous predictors that the model expands into a basis of several functions."""
    width = {term: block.stop - block.start for term, block in view.design.terms.items()}
    wide = [name for name in view.predictors if sum(width[term] for term in view.terms_of(name)) > 1]
    return [name for name in wide if view.axis(name).continuous]


@styled()
def basis(view: FitView) -> Figure:
    """Draw the model's columns as functions of each predictor that has several."""
    _regression(view, "basis functions")
    if not (names := expanded(view)[:MOST_PANELS]):
        raise InputError("no predictor has a basis. Terms such as bs(x), poly(x, 2), s(x) and pos(x, 5) make one.")
    figure, axes = marks.panels(len(names))
    for ax, name in zip(axes, names, strict=True):
        x, terms = view.axis(name), view.terms_of(name)
        X = view.design.recipe.apply(view.rows({name: x.values}))[0]
        for k, column in enumerate(np.hstack([X[:, view.design.terms[term]] for term in terms]).T):
            ax.plot(x.positions, column, color=marks.colour(k), linestyle=DASHES[k % 4], linewidth=1.2)
        marks.draw_knots(ax, view.knots(name))
        width = 64 if len(names) == 1 else 32
        marks.label_x(ax, x, width)
        ax.set(ylabel="Value of the column")
        ax.set_title(marks.text(" + ".join(terms), width))
    return figure


@styled()
def effects(view: FitView, terms: list[str] | None, level: float) -> Figure:
    """Draw each term's centred contribution to the link, with its band."""
    analysis, reads = _regression(view, "partial effects"), view.design.recipe.variables
    shown = list(reads)[:MOST_PANELS] if terms is None else terms
    if strange := [term for term in shown or [""] if term not in reads]:
        raise InputError(unknown("term", strange[0], reads))
    figure, axes = marks.panels(len(shown), 2.1 + 0.3 * any(len(reads[term]) > 1 for term in shown))
    for ax, term in zip(axes, shown, strict=True):
        _draw_effect(ax, view, term, level, width=64 if len(shown) == 1 else 32)
    if analysis.coded.kind == "multinomial":
        against = marks.text(f"against {analysis.coded.classes[0]}", 30, 1)
        handles = axes[0].get_legend_handles_labels()[0]
        figure.legend(handles=handles, loc="outside upper center", ncols=min(len(handles), 4), title=against)
    figure.supylabel(marks.text(f"Partial effect ({view.link_unit})", 44, 1))
    some = f" The first {len(shown)} of {len(reads):,} terms." * (len(shown) < len(reads) and terms is None)
    limits = "The classes are separated." if view.divergence else ""
    figure.supxlabel(f"{limits} Bands and bars are pointwise {100 * level:g}% limits.{some}", size=8, color=GREY)
    return figure


def _draw_effect(ax: Axes, view: FitView, term: str, level: float, width: int) -> None:
    analysis, design = _regression(view, "partial effects"), view.design
    x, by = _split(view, design.recipe.variables[term])
    place, predict = list(design.terms).index(term), partial(view.band, type="terms", level=level)
    series, title = _series(view, x, by, predict, place), marks.text(term, width)
    smooth = any(smooth.label == term for smooth in design.smooths)
    if any(np.isinf(band.middle[:, column]).any() for _, band, column in series):
        series = _series(view, x, by, partial(predict, predictor=view.divergence), place)
        title += "\ninfinite: shape only"
        ax.set_yticks([0])
    elif smooth:
        title += f", {analysis.column_edf[design.terms[term]].sum():.2f} edf"
    ax.axhline(0, color=GREY, linewidth=0.6)
    for k, (label, band, column) in enumerate(series):
        marks.draw_band(ax, x, band, column, k, len(series), label)
    if x.continuous:
        at = x.place(view.table.columns[x.name].gather(view.dots[:: -(-len(view.dots) // 600)]))
        ax.vlines(at, 0, 0.035, transform=ax.get_xaxis_transform(), color=GREY, linewidth=0.4, alpha=0.6)
        marks.draw_knots(ax, [] if smooth else view.knots(x.name, [term]), label="")
        ax.margins(y=0.08)
    marks.label_x(ax, x, width)
    if by is None or analysis.coded.kind == "multinomial":
        ax.set_title(title)
    else:
        marks.key(ax, width=width + 4, title=title)
