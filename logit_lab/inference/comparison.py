"""Likelihood-ratio tests between nested regressions."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from logit_lab.errors import InputError
from logit_lab.inference.analysis import Analysis
from logit_lab.inference.regression import RegressionAnalysis
from logit_lab.inference.statistics import f_test
from logit_lab.problem.basis import find_basis


class Comparison(NamedTuple):
    """The test that the smaller of two models is enough."""

    #: "chi-squared", or "F" where the dispersion is estimated.
    test: str
    statistic: float
    #: The number of coefficients that the larger model adds.
    df: float
    p: float
    #: The larger model's residual degrees of freedom, which an F test also needs.
    df_residual: float


def likelihood_ratio(first: Analysis, second: Analysis) -> Comparison:
    """Return the test between two fits, in either order, or say why there is none."""
    small, large = sorted((first, second), key=lambda analysis: analysis.edf)
    if not (isinstance(small, RegressionAnalysis) and isinstance(large, RegressionAnalysis)):
        raise InputError("only regressions can be checked to be nested. Compare these fits by AIC.")
    if reason := _why_not(small, large):
        raise InputError(f"these fits have no likelihood-ratio test: {reason}")
    gain, df = max(0, small.deviance - large.deviance), large.edf - small.edf
    if large.dispersion is None:
        return Comparison("chi-squared", gain, df, float(chdtrc(df, gain)), large.df_residual)
    F, p = f_test(gain, df, large.deviance, large.df_residual)
    return Comparison("F", F, df, p, large.df_residual)


def _why_not(small: RegressionAnalysis, large: RegressionAnalysis) -> str | None:
    if small.penalised or large.penalised:
        return "a penalised fit does not maximise the likelihood."
    if small.model.form != large.model.form:
        return f"one is {small.model.form} and the other {large.model.form}. Compare links by AIC."
    if not np.array_equal(small.design.rows, large.design.rows):
        return (
            f"they use different rows ({len(small.spec.X):,} and {len(large.spec.X):,}). "
            "Drop the rows that are incomplete for either model, and fit both again."
        )
    if not np.array_equal(small.coded.y, large.coded.y):
        return "their responses, events or weights differ."
    offsets = [np.zeros(len(fit.spec.X)) if fit.spec.offset is None else fit.spec.offset for fit in (small, large)]
    both = np.column_stack([large.spec.X, small.spec.X[:, small.optimum.basis.kept], offsets[0] - offsets[1]])
    if len(find_basis(both, large.coded.trials, large.spec.intercept, robust=True).kept) > len(
        large.optimum.basis.kept
    ):
        return "neither model is a special case of the other. Compare them by AIC."
    return "they are the same model." if small.edf == large.edf else None
