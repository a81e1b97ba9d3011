"""From a formula and a table to the kind of model that they describe."""

from dataclasses import dataclass

import polars as pl

from logit_lab.data.design import Design, build_design
from logit_lab.data.tables import Table
from logit_lab.problem.model import Model
from logit_lab.problem.regression import Regression
from logit_lab.problem.settings import ModelOptions


@dataclass(frozen=True, eq=False)
class Built:
    """A model, with what it was built from."""

    model: Model
    #: The table's columns that the model read, from which it can be built again.
    used: pl.DataFrame
    n_dropped: int
    #: For a regression, its design.
    design: Design | None = None


def build_model(formula: str, table: Table, options: ModelOptions) -> Built:
    """Return the model of `formula` on `table`."""
    design = build_design(formula, table, options.weights)
    return Built(Regression.from_design(design, options), design.used, design.n_dropped, design)
