"""Additive models: a regression whose smooths carry the penalties that REML chooses."""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from logit_lab.data.design import Design, Smooth
from logit_lab.errors import InputError
from logit_lab.likelihood.linear import Linear
from logit_lab.likelihood.objective import Floats
from logit_lab.likelihood.rows import fit_shape, to_rows
from logit_lab.problem.optimum import MANY_BLOCKS, Optimum, Specification, find_optimum
from logit_lab.problem.regression import Regression
from logit_lab.problem.reml import Penalties, Reml
from logit_lab.problem.settings import ModelOptions
from logit_lab.solvers.compiling import on_device


class Additive(Regression):
    """A regression with smooths, whose smoothing parameters are settled and then stay fixed."""

    #: Each smooth's multiple of its penalty: mgcv's `sp`.
    smoothing: dict[str, float]

    @classmethod
    def from_design(cls, design: Design, options: ModelOptions) -> "Additive":
        """Return the model of `design` at the smoothing parameters that REML chooses."""
        spec = Regression.from_design(design, options).spec
        if spec.coded.kind == "multinomial" or spec.firth:
            raise InputError(
                f"{design.smooths[0].label} cannot be combined with {'firth' if spec.firth else 'the multinomial family'}. "
                "Write an unpenalised spline instead, such as ns(x, df = 4)."
            )
        roots = [_root(smooth, len(design.columns)) for smooth in design.smooths]
        weights = _choose(spec, roots, np.array([_first_weight(spec, smooth) for smooth in design.smooths]))
        model = cls(_penalised(spec, roots, weights), design.columns, options)
        model.smoothing = {smooth.label: float(w) for smooth, w in zip(design.smooths, weights, strict=True)}
        return model


def _root(smooth: Smooth, p: int) -> Floats:
    """Return `E`, of full row rank, for which the smooth's penalty is `|E beta|^2`."""
    values, vectors = np.linalg.eigh(smooth.penalty)
    root = np.zeros((smooth.rank, p))
    root[:, smooth.columns] = (vectors * np.sqrt(np.maximum(values, 1e-16 * values[-1]))).T[-smooth.rank :]
    return root


def _first_weight(spec: Specification, smooth: Smooth) -> float:
    """Return a weight at which the penalty and the data have a like say in a typical coefficient."""
    X, trials = spec.X[:, smooth.columns], spec.coded.trials
    curvature = 1 if spec.coded.kind == "gaussian" else 0.2
    # On skewed data, a few columns hold all the rows (ps), or a few knots all the penalty (cr).
    return float(curvature * np.einsum("i,ij,ij->j", trials, X, X).mean() / np.median(np.diag(smooth.penalty)))


def _penalised(spec: Specification, roots: list[Floats], weights: Floats) -> Specification:
    penalty = sum(weight * root.T @ root for weight, root in zip(weights, roots, strict=True))
    return replace(spec, penalty=penalty + (0 if spec.penalty is None else spec.penalty))


def _choose(spec: Specification, roots: list[Floats], weights: Floats) -> Floats:
    """Return the weights that minimise the REML criterion, which under separation is that of the limit."""
    first = find_optimum(_penalised(spec, roots, weights))
    if first.separation and first.separation.complete:
        return weights
    reml, guess = criterion(spec, [np.sqrt(w) * root for w, root in zip(weights, roots, strict=True)], first)
    return np.asarray(weights * np.exp(reml.minimise(guess).rho))


def criterion(spec: Specification, roots: list[Floats], first: Optimum) -> tuple[Reml, Floats]:
    """Return the criterion in multiples of the penalties `|root beta|^2`, and the fit `first` in its coordinates.

    The first coordinates are the penalised combinations themselves. Each penalty is then diagonal, and however
    heavy it grows, its rounding errors never reach the straight lines that it should leave free.
    """
    E = np.vstack(roots) @ first.T
    lengths = np.linalg.norm(E, axis=1)
    Q = np.linalg.qr((E / lengths[:, None]).T, mode="complete")[0]
    forward = np.vstack([E / lengths[:, None], Q[:, len(E) :].T])
    T = first.T @ np.linalg.inv(forward)
    owner = np.repeat(np.arange(len(roots)), [len(root) for root in roots])
    diagonals = np.zeros((len(roots), len(forward)))
    diagonals[owner, np.arange(len(E))] = lengths**2

    ridge = np.zeros((0, len(forward))) if spec.penalty is None else np.sqrt(spec.penalty) @ T
    free = np.eye(len(forward))[:, len(E) :]
    flat = free @ null_space(ridge @ free, rcond=1e-12) if ridge.size else free
    coded, basis = spec.coded, first.basis
    residual_df = None
    if coded.kind == "gaussian":
        residual_df = float(np.count_nonzero(coded.trials) - flat.shape[1])
        if residual_df < 1:
            raise InputError("the model has too few rows to choose its smoothing parameters. Remove some terms.")
    y = coded.y if first.separation is None else first.separation.limit(coded)
    turn = basis.R @ T
    rows = to_rows(spec.X, y, spec.offset, fit_shape(len(y)), lambda X: basis.columns(X) @ turn)
    # As `find_optimum` has them, so that its compiled loop serves.
    rows = rows._replace(stride=np.int64(1)) if len(rows.Xt) >= MANY_BLOCKS else rows
    penalties = Penalties(diagonals, ridge.T @ ridge, flat @ flat.T)
    return Reml(on_device(Linear(rows, None, coded.family)), penalties, residual_df), forward @ first.point
