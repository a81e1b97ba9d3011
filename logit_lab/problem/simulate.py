"""Simulated logistic data, with the features that make optimisers fail under control."""

from typing import Annotated, Literal

import numpy as np
import polars as pl
from pydantic import Field
from scipy.special import expit

from logit_lab.errors import InputError
from logit_lab.problem.settings import Number, Settings

MOST_CELLS = 2 * 10**9


class Simulation(Settings):
    """A table of a 0/1 response `y` and normal predictors `x1`, `x2` and so on."""

    rows: Annotated[int, Field(ge=4)] = 500
    #: The number of predictors, without the intercept.
    columns: Annotated[int, Field(ge=1)] = 10
    #: Between every two predictors.
    correlation: Annotated[Number, Field(ge=0, lt=1)] = 0.3
    #: The last predictor's standard deviation; the first one's is 1, and the rest lie evenly between in log scale.
    scale_spread: Annotated[Number, Field(ge=1, le=1e100)] = 10.0
    #: The expected share of events.
    event_rate: Annotated[Number, Field(gt=0, lt=1)] = 0.5
    #: The standard deviation of the true linear predictor, in logits.
    signal: Annotated[Number, Field(ge=0, le=1e6)] = 1.0
    separation: Literal["none", "quasi", "complete"] = "none"
    seed: Annotated[int, Field(ge=0)] = 0

    def table(self) -> pl.DataFrame:
        """Return the data. Few rows can be separated by chance, which the referee will find."""
        n, p = self.rows, self.columns
        if n * p > MOST_CELLS:
            raise InputError(
                f"{n:,} rows of {p:,} columns would take {8e-9 * n * p:,.0f} GB. The limit is "
                f"{8e-9 * MOST_CELLS:.0f} GB."
            )
        random = np.random.default_rng(self.seed)
        Z = random.standard_normal((p, n))
        Z *= np.sqrt(1 - self.correlation)
        Z += np.sqrt(self.correlation) * random.standard_normal(n)
        score = random.standard_normal(p) @ Z
        if self.separation == "complete":
            y = score > np.quantile(score, 1 - self.event_rate)
        else:
            y = random.random(n) < _probabilities(self.signal * score / score.std(), self.event_rate)
        if self.separation == "quasi":
            # A marker that only some of the events carry.
            Z[-1] = y & (np.cumsum(y) % 5 == 1)
        Z *= np.geomspace(1, self.scale_spread, p)[:, None]
        return pl.DataFrame({"y": y.astype(np.int8), **{f"x{j + 1}": column for j, column in enumerate(Z)}})


def _probabilities(eta: np.ndarray, mean: float) -> np.ndarray:
    from scipy.optimize import brentq

    reach = np.abs(eta).max() + 750
    return np.asarray(expit(eta + brentq(lambda shift: expit(eta + shift).mean() - mean, -reach, reach)))
