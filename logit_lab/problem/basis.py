"""The rank of a design, and coordinates in which its columns are orthonormal."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from logit_lab.likelihood.objective import Floats

#: A column is redundant if the earlier ones leave less than this share of its spread (R's `qr`),
ALIASED = 1e-7
#: or less than this share of its size, where its rounding errors begin to tell (R's `glm`).
ROUNDING = 1e-11
#: Below this least eigenvalue at unit diagonal, the Gram matrix has lost too many digits.
WELL_CONDITIONED = 1e-8
#: A column whose root mean square is so many times its typical deviation is ruled by a few outliers.
WILD = 1e3
ROWS_AT_ONCE, SAMPLE = 2048, 128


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
    #: The rounding error of an entry of `columns`.
    noise: float

    def columns(self, X: Floats) -> Floats:
        """Return `X T`."""
        return np.asarray((self.shifted_T.T @ (X - self.shift).T).T)


def find_basis(
    X: Floats, weights: Floats, intercept: bool, penalty: Floats | None = None, robust: bool = False
) -> Basis:
    """Return the basis of the columns that remain when redundant ones are dropped from left to right.

    If `robust`, rows with wild outliers count less, so that the differences among the others keep their digits.
    """
    p, present = X.shape[1], np.flatnonzero(weights)
    sample = X[present[:: -(-len(present) // SAMPLE)]]
    shift = np.zeros(p)
    if intercept:
        shift[1:] = np.sort(sample[:, 1:], axis=0)[len(sample) // 2]
    # X = (X - shift) U, since the first column is all ones.
    U = np.eye(p)
    U[0] += shift
    R = _factor(X, shift, weights, penalty)
    if robust and (temper := _temper(X, shift, sample, _lengths(R))) is not None:
        R = _factor(X, shift, weights * temper, penalty)
    least = ROUNDING * _lengths(R @ U)
    if (np.abs(np.diag(R)) <= ALIASED * _lengths(R)).any() and not _is_ridge(penalty):
        least = np.maximum(least, ALIASED * _spread(X, R @ U))
    kept, R = _drop_redundant(R, least)
    shifted_T = np.zeros((p, len(kept)))
    shifted_T[kept] = np.linalg.inv(np.triu(R[:, kept]))
    T = shifted_T.copy()
    T[0] -= shift @ shifted_T
    noise = np.finfo(float).eps * (_lengths(R) @ np.abs(shifted_T)).max(initial=0)
    return Basis(kept, T, R @ U, shift, shifted_T, float(noise))


def for_each_predictor(matrix: Floats, k: int) -> Floats:
    """Return the block-diagonal matrix that applies `matrix` to each of `k` predictors' coefficients."""
    return matrix if k == 1 else np.kron(np.eye(k), matrix).astype(np.float64, copy=False)


def _is_ridge(penalty: Floats | None) -> bool:
    return penalty is not None and np.count_nonzero(penalty) == np.count_nonzero(np.diag(penalty))


def _temper(X: Floats, shift: Floats, sample: Floats, size: Floats) -> Floats | None:
    """Return a factor for each row's weight that brings wild outliers in, or None if there are none."""
    typical = np.sort(np.abs(sample - shift), axis=0)[(len(sample) - 1) * 9 // 10]
    # Deviations at the level of rounding are zeros, as in a rare level's column.
    wild = (size > WILD * typical) & (typical > 1e-14 * size)
    if not wild.any():
        return None
    reach = (np.abs(X[:, wild] - shift[wild]) / (10 * typical[wild])).max(axis=1)
    return np.asarray(np.maximum(reach, 1) ** -2.0)


def _spread(X: Floats, R: Floats) -> Floats:
    """Return each column's size about its means within groups, since a timestamp's origin is arbitrary."""
    groups = np.array([((x == 0) | (x == 1)).all() for x in X.T])
    within = R - R[:, groups] @ np.linalg.lstsq(R[:, groups], R)[0] if groups.any() else R
    return _lengths(np.where(groups, R, within))


def _lengths(R: Floats) -> Floats:
    return np.asarray(np.hypot.reduce(R, axis=0, initial=0))


def _factor(X: Floats, shift: Floats, weights: Floats, penalty: Floats | None) -> Floats:
    """Return a triangular `R` with `R'R = (X'WX + penalty) / sum(weights)`, for the shifted `X`."""
    root, total = None if (weights == 1).all() else np.sqrt(weights)[:, None], np.sqrt(weights.sum())

    def blocks() -> Iterator[Floats]:
        for first in range(0, len(X), ROWS_AT_ONCE):
            block = X[first : first + ROWS_AT_ONCE] - shift
            yield block if root is None else block * root[first : first + ROWS_AT_ONCE]

    with np.errstate(all="ignore"):
        gram = np.asarray(sum(block.T @ block for block in blocks())) + (0 if penalty is None else penalty)
        size = np.sqrt(np.diag(gram))
        unit = gram / size / size[:, None]
    if np.isfinite(unit).all() and size.min() > 1e-140 and np.linalg.eigvalsh(unit)[0] > WELL_CONDITIONED:
        return np.asarray(np.linalg.cholesky(unit).T * size / total)
    R = np.zeros_like(gram)
    if penalty is not None:
        # At unit diagonal, so that a weak penalty beside a strong one keeps its digits.
        size = np.sqrt(np.where(np.diag(penalty) > 0, np.diag(penalty), 1))
        values, vectors = np.linalg.eigh(penalty / size / size[:, None])
        R = (vectors * np.sqrt(np.where(values > 1e-14 * values[-1], values, 0))).T * size
    for block in blocks():
        R = np.linalg.qr(np.vstack([R, block]), mode="r")
    return np.asarray(R / total)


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
