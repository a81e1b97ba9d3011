"""A fitted model as its pictures see it: predictors to vary, a typical row, and predictions with bands."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from logit_lab.arrays import Floats, Indices
from logit_lab.data.design import Design
from logit_lab.data.formulas.expressions import walk
from logit_lab.data.formulas.grammar import Call, Name, parse_expression
from logit_lab.data.formulas.terms import mentioned
from logit_lab.data.reading.tables import Table
from logit_lab.errors import InputError, unknown
from logit_lab.inference.analysis import Analysis
from logit_lab.inference.linear_predictor import LinearPredictor
from logit_lab.inference.prediction import Predictor
from logit_lab.inference.rowwise import row_means

#: The points on a curve, the rows drawn as dots, and the levels of a factor that are shown.
GRID, MOST_DOTS, MOST_LEVELS = 241, 4000, 20
SPLINES = ("bs", "ns", "s", "pos")
LINK_UNITS = {"logit": "log odds", "probit": "probits", "cloglog": "log hazard"}


class Axis(NamedTuple):
    """A predictor, and the values at which the model is drawn."""

    name: str
    values: pl.Series
    #: Whether the values lie on a continuous scale, or are levels.
    continuous: bool
    #: How many rarer levels are not shown.
    omitted: int = 0

    @property
    def positions(self) -> Floats:
        """Where the values are drawn."""
        return self.place(self.values)

    def place(self, values: pl.Series) -> Floats:
        """Return where any values of the column are drawn: NaN for a level that is not shown."""
        if self.continuous:
            return values.cast(pl.Float64).to_numpy()
        index = {level: j for j, level in enumerate(self.values.to_list())}
        return np.array([index.get(value, np.nan) for value in values.to_list()], float)


class Band(NamedTuple):
    """Estimates with pointwise limits, a column for each of `names`. Limits that do not exist are NaN."""

    names: tuple[str, ...]
    middle: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class FitView:
    """An analysis, with the design that it was made from."""

    analysis: Analysis
    design: Design
    #: "logit", "probit" or "cloglog", or None for a continuous response.
    link: str | None

    @cached_property
    def counted(self) -> Indices:
        """The design's rows that carry weight."""
        return np.flatnonzero(self.analysis.coded.trials)

    @cached_property
    def table(self) -> Table:
        """The data of the `counted` rows."""
        return Table(self.design.used).take(self.design.rows[self.counted])

    @cached_property
    def dots(self) -> Indices:
        """The rows of `table` that are drawn one by one."""
        n = len(self.counted)
        return np.arange(n) if n <= MOST_DOTS else np.sort(np.random.default_rng(0).choice(n, MOST_DOTS, replace=False))

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the terms read."""
        return tuple({name: None for names in self.design.recipe.variables.values() for name in names})

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The predictors, then the columns that only an offset reads."""
        recipe = self.design.recipe
        written = [recipe.columns[name] for name in mentioned(recipe.formula)[1] if name in recipe.columns]
        return tuple(dict.fromkeys([*self.predictors, *written]))

    @cached_property
    def typical(self) -> dict[str, pl.Series]:
        """Each column's lower median, or commonest label. Both are values that the model has seen."""

        def middle(column: pl.Series) -> pl.Series:
            known = column.drop_nulls().drop_nans() if column.dtype.is_float() else column.drop_nulls()
            if known.is_empty():
                return column.head(1)
            return known.sort().slice((len(known) - 1) // 2, 1) if known.dtype.is_numeric() else _commonest(known, 1)

        return {name: middle(column) for name, column in self.table.columns.items()}

    def rows(self, varied: Mapping[str, pl.Series]) -> Table:
        """Return typical rows, but for the `varied` columns."""
        first = np.zeros(max(map(len, varied.values()), default=1), int)
        columns = {name: value.gather(first) for name, value in self.typical.items()} | dict(varied)
        return Table(pl.DataFrame(columns))

    def axis(self, name: str, points: int = GRID) -> Axis:
        """Return a predictor's range if the model is defined all along it, and otherwise its values."""
        found = self.table.find(name)
        if found is None or found not in self.predictors:
            raise InputError(unknown("predictor", name, self.predictors))
        column = self.table.columns[found].drop_nulls()
        if not column.dtype.is_numeric():
            return Axis(found, _commonest(column, MOST_LEVELS).sort(), False, max(0, column.n_unique() - MOST_LEVELS))
        x = column.cast(pl.Float64).to_numpy()
        distinct = np.unique(x[np.isfinite(x)])
        if len(distinct) > 2:
            knots = [knot for knot in self.knots(found) if distinct[0] < knot < distinct[-1]]
            grid = pl.Series(np.union1d(np.linspace(distinct[0], distinct[-1], points), knots))
            try:
                self.design.recipe.apply(self.rows({found: grid}))
                return Axis(found, grid, True)
            except InputError:
                pass  # The formula takes the column as a factor, or has a pole between its values.
        return Axis(found, pl.Series(distinct[:: -(-len(distinct) // points)]), len(distinct) > MOST_LEVELS)

    def terms_of(self, name: str) -> list[str]:
        """Return the terms that read this column and no other."""
        return [term for term, names in self.design.recipe.variables.items() if names == (name,)]

    def knots(self, name: str, terms: list[str] | None = None) -> list[float]:
        """Return the knots on a column, in all its terms or in some. Those on a transformed scale are left out."""
        found: set[float] = set()
        for term in self.terms_of(name) if terms is None else terms:
            if knots := self.design.recipe.knots(term):
                splines = [call for call in calls(term) if call.function in SPLINES]
                found.update(knots if all(isinstance(call.arguments[0], Name) for call in splines) else ())
        return sorted(found)

    def band(self, rows: Table, type: str, level: float, predictor: Predictor | None = None) -> Band:
        """Return a prediction with Wald limits. Those of a binomial probability are mapped from the link's."""
        coded, predictor = self.analysis.coded, predictor or self.analysis.predictor
        mapped = type == "response" and coded.kind == "binomial"
        found = predictor.predict(rows, "link" if mapped else type, se=True)
        assert found.se is not None
        reach = self.analysis.estimate.critical(level) * found.se
        lower, upper = found.values - reach, found.values + reach
        if mapped:
            lower, upper = (row_means(coded.family, limit)[0][:, :1] + 0 * reach for limit in (lower, upper))
            found = predictor.predict(rows, type)
        elif type == "response" and coded.kind == "multinomial":
            lower, upper = np.clip([lower, upper], 0, 1)
        return Band(found.names, found.values, lower, upper)

    @cached_property
    def divergence(self) -> LinearPredictor | None:
        """Under separation, a model whose finite coefficients are the direction in which the fit grows."""
        model = self.analysis.predictor
        if not (isinstance(model, LinearPredictor) and model.span.size):
            return None
        estimate = replace(model.estimate, beta=model.direction, root=model.span * np.nan)
        return replace(model, estimate=estimate, span=model.span[:, :0], centre=self.design.X.mean(axis=0))

    @cached_property
    def observed(self) -> Floats:
        """The response of each row of `table`: its value, its share of events, or each class's share."""
        coded = self.analysis.coded
        y = (coded.counts if coded.kind == "multinomial" else coded.y[:, :1])[self.counted]
        return y if self.link is None else y / coded.trials[self.counted, None]

    @cached_property
    def fitted(self) -> Floats:
        """The predictions of `observed`."""
        return self.analysis.predictor.predict(self.table, "response").values

    @property
    def response_label(self) -> str:
        """What the response's axis measures."""
        coded, label = self.analysis.coded, self.design.response.label
        if self.link is None:
            return label
        if coded.kind == "multinomial":
            return f"Probability of each {label}"
        if coded.classes == ("FALSE", "TRUE") and label.startswith("I(") and label.endswith(")"):
            return f"Probability that {label[2:-1]}"
        return f"Probability that {label} = {coded.classes[1]}" if coded.classes else "Probability of the event"

    @property
    def link_unit(self) -> str:
        """What a term's effect is measured in."""
        return self.design.response.label if self.link is None else LINK_UNITS[self.link]


def calls(term: str) -> list[Call]:
    """Return the function calls in a term's label."""
    return [node for node in walk(parse_expression(term)) if isinstance(node, Call)]


def _commonest(column: pl.Series, most: int) -> pl.Series:
    counts = column.alias("value").value_counts().sort(["count", "value"], descending=[True, False])
    return counts["value"].head(most)


def spell(value: object) -> str:
    """Return a predictor's value for a label."""
    return f"{value:.6g}" if isinstance(value, float) else str(value)
