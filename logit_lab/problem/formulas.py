"""From a formula and a table to the kind of model that they describe."""

from dataclasses import dataclass

import polars as pl

from logit_lab.data.design import Design, build_design
from logit_lab.data.tables import Table
from logit_lab.problem.curves import build_curve, is_curve
from logit_lab.problem.distribution import Distribution
from logit_lab.problem.model import Model
from logit_lab.problem.regression import Regression
from logit_lab.problem.settings import ModelOptions
from logit_lab.problem.smoothing import Additive


@dataclass(frozen=True, eq=False)
class Built:
    """A model, with what it was built from."""

    model: Model
    #: The table's columns that the model read, from which it can be built again.
    used: pl.DataFrame
    n_dropped: int
    #: The response and the columns. Those of a curve are its inputs.
    design: Design


def build_model(formula: str, table: Table, options: ModelOptions) -> Built:
    """Return the model of `formula` on `table`."""
    model: Model
    if is_curve(formula, options):
        model, design = build_curve(formula, table, options)
    else:
        design = build_design(formula, table, options.weights)
        if options.family == "logistic":
            model = Distribution(design, options)
        else:
            model = Additive(design, options) if design.smooths else Regression.from_design(design, options)
    return Built(model, design.used, design.n_dropped, design)
