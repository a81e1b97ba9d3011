"""The optimum of a model with linear predictors, or its limit where there is none."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space

from logit_lab.errors import ConvergenceError, InputError
from logit_lab.likelihood.altered import Affine
from logit_lab.likelihood.firth import CHEAP_HESSIAN, Firth
from logit_lab.likelihood.linear import Linear
from logit_lab.likelihood.objective import Floats, Objective
from logit_lab.likelihood.rows import fit_shape, to_rows
from logit_lab.problem.basis import Basis, find_basis
from logit_lab.problem.refine import EXACT, Refined, Refining, Scoring, refine
from logit_lab.problem.response import Coded
from logit_lab.problem.separation import Separation, find_separation
from logit_lab.solvers.batch import evaluate
from logit_lab.solvers.compiling import on_device

#: Evaluations after which a run that has not proved existence is checked for separation.
FIRST_TRY = 20
#: From this many blocks on, a fit starts from a subsample's, and its last step is taken unevaluated.
MANY_BLOCKS, SUBSAMPLE, ROUGH = 64, 12, 1e-12


@dataclass(frozen=True, eq=False)
class Specification:
    """Everything that defines a linear-predictor objective."""

    X: Floats
    coded: Coded
    #: Whether the first column is all ones.
    intercept: bool
    offset: Floats | None = None
    #: A quadratic penalty on each predictor's coefficients.
    penalty: Floats | None = None
    firth: bool = False

    def penalty_in(self, T: Floats) -> Floats | None:
        """Return the penalty on all predictors' coordinates `z`, where each one's `beta = T z`."""
        return None if self.penalty is None else np.kron(np.eye(self.coded.predictors), T.T @ self.penalty @ T)


@dataclass(frozen=True, eq=False)
class Optimum:
    """The minimum of `objective`, in well-scaled coordinates in which it is finite and unique.

    Under separation, that objective is the model's limit, on the directions that stay finite.
    """

    objective: Objective
    point: Floats
    value: float
    hessian: Floats
    #: Coefficients from `point`. Those of redundant columns are zero.
    T: Floats
    iterations: int
    basis: Basis
    #: The whole model, in the coordinates of `basis`, without Firth's penalty.
    model: Linear
    separation: Separation | None

    @property
    def beta(self) -> Floats:
        """The coefficients, or under separation the part of them that stays finite."""
        return self.T @ self.point


def find_optimum(spec: Specification, start: Floats | None = None) -> Optimum:
    """Return the optimum to rounding error, with the rank and any separation settled."""
    coded = spec.coded
    basis = find_basis(spec.X, coded.trials, spec.intercept, spec.penalty)
    if not len(basis.kept):
        raise InputError("every column of the model is zero, so there is nothing to fit.")
    rows = to_rows(spec.X, coded.y, spec.offset, fit_shape(len(spec.X)), basis.columns)
    model = on_device(Linear(rows, spec.penalty_in(basis.T), coded.family))
    k, large = coded.predictors, len(rows.Xt) >= MANY_BLOCKS
    T = basis.T if k == 1 else np.kron(np.eye(k), basis.T)
    z = np.zeros(T.shape[1]) if start is None else (start.reshape(k, -1) @ basis.R.T).ravel()

    def result(objective: Objective, end: Refined, T: Floats, separation: Separation | None = None) -> Optimum:
        if not end.converged:
            hint = " Try without start." if start is not None else ""
            raise ConvergenceError(f"the fit did not converge in {end.iterations} iterations.{hint}")
        value = end.value - end.decrement / 2
        return Optimum(objective, end.point + end.step, value, end.hessian, T, end.iterations, basis, model, separation)

    if spec.firth:
        solver = Refining() if rows.Xt.size * len(z) ** 2 <= CHEAP_HESSIAN else Scoring()
        return result(Firth(model), refine(Firth(model), z, solver), T)
    if large and start is None and coded.kind != "gaussian":
        guess = refine(_every(model, SUBSAMPLE), z, Refining(tolerance=1e-5), FIRST_TRY // 2)
        z = guess.point + guess.step if np.linalg.norm(guess.step) < 0.02 else z
    whole = _every(model, 1) if large else model
    end = refine(whole, z, Refining(tolerance=ROUGH if large else EXACT), FIRST_TRY)
    proved = coded.kind == "gaussian" or _proves_existence(end, coded.trials)
    if not proved:
        free = None if spec.penalty is None else _unpenalised(spec.penalty, basis, k)
        if separation := find_separation(spec.X, coded, basis, spec.intercept, free):
            y = to_rows(spec.X[:, :0], separation.limit(coded), None, fit_shape(len(spec.X))).y
            finite = null_space(separation.span.T)
            limit = on_device(Affine(replace(model, rows=model.rows._replace(y=y)), finite, np.zeros(len(z))))
            return result(limit, _refine_limit(limit, finite.shape[1], end.iterations), T @ finite, separation)
    if not (proved and end.converged):
        more = refine(whole, end.point)
        end = more._replace(iterations=end.iterations + more.iterations)
    return result(model, end, T)


def _every(model: Linear, stride: int) -> Linear:
    penalty = None if model.penalty is None else np.asarray(model.penalty) / stride
    return Linear(model.rows._replace(stride=np.int64(stride)), penalty, model.family)


def _proves_existence(end: Refined, trials: Floats) -> bool:
    """Return whether Newton's step shows that a finite optimum exists.

    A finite optimum exists exactly when the rows' signed predictors cancel with strictly positive weights.
    The linearised scores after a Newton step always cancel, and they are positive if the step moves no
    predictor far. The least eigenvalue guards against a step that only rounding has made short.
    """
    total = trials.sum()
    farthest = np.linalg.norm(end.step) * np.sqrt(total / trials[trials > 0].min())
    return bool(
        farthest < 1e-2 and np.isfinite(end.hessian).all() and np.linalg.eigvalsh(end.hessian)[0] > 1e-10 * total
    )


def _unpenalised(penalty: Floats, basis: Basis, k: int) -> Floats:
    """Return an orthonormal basis of the coordinates that the penalty leaves free."""
    S = penalty[np.ix_(basis.kept, basis.kept)]
    # At unit diagonal, so that a weak penalty beside a strong one still counts.
    unit = 1 / np.sqrt(np.where(np.diag(S) > 0, np.diag(S), 1))
    free = unit[:, None] * null_space(S * unit * unit[:, None], rcond=1e-10)
    return np.asarray(np.kron(np.eye(k), np.linalg.qr(basis.R[:, basis.kept] @ free)[0]), np.float64)


def _refine_limit(limit: Affine, dim: int, iterations: int) -> Refined:
    if dim:
        return refine(limit, np.zeros(dim))
    value = evaluate(limit.objective, np.asarray(limit.origin)[None], ("value",)).value[0]
    return Refined(np.zeros(0), float(value), np.zeros((0, 0)), np.zeros(0), 0.0, iterations)
