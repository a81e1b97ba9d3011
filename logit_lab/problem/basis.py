"""The rank of a design, and coordinates in which its columns are orthonormal."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from logit_lab.likelihood.objective import Floats

#: A column is redundant if the earlier ones leave less than this share of its spread (R's `qr`),
ALIASED = 1e-7
#: or less than this share of its size, where its rounding errors begin to tell (R's `glm`).
ROUNDING = 1e-11
#: Below this least eigenvalue at unit diagonal, the Gram matrix has lost too many digits.
WELL_CONDITIONED = 1e-8
ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Basis:
    """Coordinates `z` for which `|z|` is the root-mean-square linear predictor, penalty included."""

    #: The columns that are not redundant.
    kept: NDArray[np.intp]
    #: Coefficients from coordinates, `beta = T z`. Redundant columns get zero.
    T: Floats
    #: Coordinates from coefficients, `z = R beta`.
    R: Floats
    #: Subtracted from the rows first, so that a column far from zero keeps its digits.
    shift: Floats
    shifted_T: Floats

    def columns(self, X: Floats) -> Floats:
        """Return `X T`."""
        return np.asarray((self.shifted_T.T @ (X - self.shift).T).T)


def find_basis(X: Floats, weights: Floats, intercept: bool, penalty: Floats | None = None) -> Basis:
    """Return the basis of the columns that remain when redundant ones are dropped from left to right."""
    p = X.shape[1]
    shift = np.zeros(p)
    if intercept:
        sample = np.flatnonzero(weights)
        shift[1:] = X[sample[:: -(-len(sample) // 256)], 1:].mean(axis=0)
    # X = (X - shift) U, since the first column is all ones.
    U = np.eye(p)
    U[0] += shift
    R = _factor(X, shift, weights, penalty) / np.sqrt(weights.sum())
    spread, size = _lengths(R[int(intercept) :]), _lengths(R @ U)
    kept, R = _drop_redundant(R, np.maximum(ALIASED * spread, ROUNDING * size))
    shifted_T = np.zeros((p, len(kept)))
    shifted_T[kept] = solve_triangular(R[:, kept], np.eye(len(kept)), check_finite=False)
    T = shifted_T.copy()
    T[0] -= shift @ shifted_T
    return Basis(kept, T, R @ U, shift, shifted_T)


def _lengths(R: Floats) -> Floats:
    return np.asarray(np.hypot.reduce(R, axis=0, initial=0))


def _factor(X: Floats, shift: Floats, weights: Floats, penalty: Floats | None) -> Floats:
    """Return a triangular `R` with `R'R = X'WX + penalty`, for the shifted `X`."""
    root = None if (weights == 1).all() else np.sqrt(weights)[:, None]

    def blocks() -> Iterator[Floats]:
        for first in range(0, len(X), ROWS_AT_ONCE):
            block = X[first : first + ROWS_AT_ONCE] - shift
            yield block if root is None else block * root[first : first + ROWS_AT_ONCE]

    with np.errstate(all="ignore"):
        gram = np.asarray(sum(block.T @ block for block in blocks())) + (0 if penalty is None else penalty)
        size = np.sqrt(np.diag(gram))
        unit = gram / size / size[:, None]
    if np.isfinite(unit).all() and size.min() > 1e-140 and np.linalg.eigvalsh(unit)[0] > WELL_CONDITIONED:
        return np.asarray(np.linalg.cholesky(unit).T * size)
    R = np.zeros_like(gram)
    if penalty is not None:
        values, vectors = np.linalg.eigh(penalty)
        R = (vectors * np.sqrt(np.where(values > 1e-14 * values[-1], values, 0))).T
    for block in blocks():
        R = np.linalg.qr(np.vstack([R, block]), mode="r")
    return R


def _drop_redundant(R: Floats, least: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Return the columns that each add more than `least` to those before, and the factor's rows for them."""
    if (np.abs(np.diag(R)) > least).all():
        return np.arange(len(R)), R
    R = R.copy()
    kept: list[int] = []
    for j in range(len(R)):
        below = R[len(kept) : j + 1, j:]
        if _lengths(below[:, :1])[0] > least[j]:
            below[:] = np.linalg.qr(below[:, :1], mode="complete")[0].T @ below
            kept.append(j)
    return np.array(kept, np.intp), R[: len(kept)]
