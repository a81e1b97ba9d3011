"""From a formula and a table to the arrays of a model."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from logit_lab.arrays import Floats, Indices
from logit_lab.data.formulas.functions import MODEL_FUNCTIONS
from logit_lab.data.formulas.grammar import Name, parse_formula
from logit_lab.data.formulas.scope import RESERVED, Scope
from logit_lab.data.formulas.terms import Model, expand, mentioned
from logit_lab.data.formulas.variables import Variables, term_label
from logit_lab.data.matrix import assemble
from logit_lab.data.reading.frames import to_series
from logit_lab.data.reading.layout import is_row_names
from logit_lab.data.reading.tables import Table
from logit_lab.data.recipe import Recipe
from logit_lab.data.response import Response, evaluate_response, response_label, to_response
from logit_lab.errors import InputError

__all__ = ["Design", "Recipe", "Response", "Smooth", "build_design"]


@dataclass(frozen=True, eq=False)
class Smooth:
    """A penalised term: its columns, and the matrix S of its penalty b'Sb."""

    label: str
    columns: slice
    penalty: Floats
    rank: int


@dataclass(frozen=True, eq=False)
class Design:
    """A model's arrays for the complete `rows` of a table. `used` is enough of the table to build them again."""

    #: If large, a `Columns`: take rows or columns of it, or convert it with `np.asarray`.
    X: Floats
    columns: tuple[str, ...]
    terms: dict[str, slice]
    intercept: bool
    response: Response
    weights: Floats | None
    offset: Floats | None
    rows: Indices
    n_dropped: int
    smooths: tuple[Smooth, ...]
    used: pl.DataFrame
    recipe: Recipe


def build_design(formula: str, table: Table, weights: str | ArrayLike | None = None) -> Design:
    """Return the design of a formula. `weights` is a column's name, or a value for each row of the table."""
    if not isinstance(formula, str):
        raise InputError(f'the formula must be text, as in "y ~ x", not {type(formula).__name__}.')
    parsed = parse_formula(formula)
    if table.frame.height == 0:
        raise InputError(f"{table.name} is empty: it has no rows of data.")
    left, right = ([n for n in side if n not in RESERVED or n in table.columns] for side in mentioned(formula))
    dot = _dot(table, left, right, weights) if "." in right else ()
    if "." in right and not dot:
        raise parsed.terms.error(f'{table.name} has no other columns for "." to stand for.')
    model = expand(formula, dot)
    _check_names(table, model, right)

    scope = Scope(table, MODEL_FUNCTIONS)
    variables = Variables(scope, model)
    label = response_label(model.response)
    with np.errstate(all="ignore"):
        y = variables.watch(label, lambda: evaluate_response(variables, model.response))
        w = None if weights is None else variables.watch("the weight", lambda: _weights(scope, weights))
        variables.evaluate()
        rows = np.flatnonzero(variables.complete)
        picked = slice(None) if len(rows) == scope.n else rows
        X, columns, terms, offset = assemble(variables, picked, len(rows), borrow=True)

    labels = dict(zip(terms, model.terms, strict=True))
    reads = {term: tuple({c: None for name in names for c in variables.reads[name]}) for term, names in labels.items()}
    penalties = {term_label(model, (name,)): S for name, S in variables.penalties.items()}
    return Design(
        X=X,
        columns=columns,
        terms=terms,
        intercept=model.intercept,
        response=to_response(label, y, picked),
        weights=None if w is None else np.array(w[picked]),
        offset=offset,
        rows=rows,
        n_dropped=scope.n - len(rows),
        # Of the constant and the straight line that the penalty leaves free, the constraint has removed one.
        smooths=tuple(Smooth(term, terms[term], S, len(S) - 1) for term, S in penalties.items()),
        used=_used(scope, model),
        recipe=Recipe(formula, dot, scope.columns, variables.levels, scope.learnt, reads),
    )


def _dot(table: Table, left: list[str], right: list[str], weights: object) -> tuple[str, ...]:
    """Return the columns that `.` stands for, spelt as in the formula where it names them too."""
    taken = {table.find(name) for name in (*left, *([weights] if isinstance(weights, str) else []))}
    spelling = {table.find(name): name for name in right if name != "."}
    spelling |= {name: name for name in right if name in table.columns}
    return tuple(spelling.get(name, name) for name in table.columns if name not in taken and not is_row_names(name))


def _check_names(table: Table, model: Model, written: list[str]) -> None:
    """Refuse a misspelt subtraction, the response in another letter case, and a doubtful column that `.` brought in."""
    for removed in model.removed:
        if table.find(removed.name) is None:
            raise removed.error(table.why_not_found(removed.name))
    response = table.find(model.response.name) if isinstance(model.response, Name) else None
    answered = {table.doubts.get(name) for name in written}
    for node in model.variables.values():
        if isinstance(node, Name):
            if response is not None and table.find(node.name) == response:
                raise node.error(f"{node.name} is the response, so it cannot also be a term.")
            if node.name in table.doubts and table.doubts[node.name] not in answered:
                raise InputError(table.doubts[node.name])


def _weights(scope: Scope, weights: str | ArrayLike) -> Floats:
    if isinstance(weights, str):
        w = np.broadcast_to(scope.numbers(Name(weights)), scope.n)
    else:
        series = to_series("weights", weights)
        if len(series) != scope.n or not (series.dtype.is_numeric() or series.dtype == pl.Boolean):
            raise InputError(f"the weights must be a column's name, or {scope.n:,} numbers: one for each row.")
        w = series.cast(pl.Float64).to_numpy()
        scope.inputs.append(w)
    if (bad := (w < 0) | np.isinf(w)).any():
        row = int(bad.argmax())
        raise InputError(
            f"{scope.table.where(row)}: the weight is {w[row]:g}, but weights are finite and not negative."
        )
    return w


def _used(scope: Scope, model: Model) -> pl.DataFrame:
    """Return the columns read. One that the formula only subtracts is kept by name, without its contents."""
    table = scope.table
    named = {table.find(node.name) for node in model.removed}
    if len(scope.series) == len(table.columns) and not table.spelt:
        return table.frame
    return pl.DataFrame(
        [
            scope.series[name] if name in scope.series else pl.Series(name, dtype=pl.Boolean).clear(scope.n)
            for name in table.columns
            if name in scope.series or name in named
        ]
    )
