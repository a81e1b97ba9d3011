"""Polynomial and spline bases, as R's `poly`, `bs` and `ns` and mgcv's "cr" and "ps" smooths define them.

SciPy's interpolation package is imported on first use: it takes longer to load than most models take to fit.
"""

from collections.abc import Callable, Sequence

import numpy as np

from logit_lab.arrays import Floats

Curves = Callable[..., Floats]
"""A basis as a function of the points and, optionally, the order of the derivative."""

P_SPLINE_MARGIN = 0.001


def recurrence(x: Floats, degree: int) -> tuple[list[float], list[float]]:
    """Return the centres `a` and norms `b` of the polynomials orthonormal on `x`.

    They satisfy b[k+1] p[k+1] = (x - a[k]) p[k] - b[k] p[k-1], from p[0] = 1 / b[0].
    """
    mean = x.mean()
    centred = x - mean
    a, b = [], [float(np.sqrt(len(x)))]
    P = np.empty((degree + 1, len(x)))
    P[0] = 1 / b[0]
    for k in range(degree):
        q = centred * P[k]
        a.append(float(q @ P[k] + mean))
        for _ in range(2):  # The second pass removes what rounding left of the first.
            q -= (P[: k + 1] @ q) @ P[: k + 1]
        b.append(float(np.linalg.norm(q)))
        P[k + 1] = q / b[-1]
    return a, b


def orthogonal_polynomials(x: Floats, a: Sequence[float], b: Sequence[float]) -> Floats:
    """Return the polynomials of a `recurrence` at `x`, from degree 1 up."""
    P = np.empty((len(a) + 1, len(x)))
    P[0] = 1 / b[0]
    for k in range(len(a)):
        P[k + 1] = ((x - a[k]) * P[k] - (b[k] * P[k - 1] if k else 0)) / b[k + 1]
    return P[1:].T


def quantile_knots(x: Floats, count: int, low: float, high: float) -> Floats:
    """Return interior knots at quantiles. Those that ties put on a boundary move an eighth of the way inwards."""
    knots: Floats = np.quantile(x[(x >= low) & (x <= high)], np.linspace(0, 1, count + 2)[1:-1])
    for edge in (low, high):
        others = knots[knots != edge]
        if 0 < len(others) < count:
            knots[knots == edge] += (others[np.abs(others - edge).argmin()] - edge) / 8
    return knots


def b_splines(x: Floats, knots: Sequence[float], degree: int, intercept: bool) -> Floats:
    """Return `bs`. `knots` includes the two boundaries, beyond which the end polynomials go on."""
    return _b_spline_curves(_clamped(knots, degree), degree)(x)[:, 0 if intercept else 1 :]


def natural_splines(x: Floats, knots: Sequence[float], intercept: bool) -> Floats:
    """Return `ns`: the cubic B-splines, combined so as to be straight from the boundaries outwards."""
    curves = _b_spline_curves(_clamped(knots, 3), 3)
    first = 0 if intercept else 1
    curvature = curves([knots[0], knots[-1]], 2)[:, first:]
    return _straight_outside(curves, x, knots[0], knots[-1])[:, first:] @ null_space(curvature)


def null_space(constraints: Floats) -> Floats:
    """Return the orthonormal basis that Householder's QR gives for the vectors orthogonal to these rows."""
    Q: Floats = np.linalg.qr(constraints.T, mode="complete").Q
    return Q[:, len(constraints) :]


def smooth_knots(x: Floats, k: int, kind: str) -> Floats:
    """Return the knots of a smooth with `k` coefficients before its constraint."""
    if kind == "cr":
        return np.asarray(np.quantile(np.unique(x), np.linspace(0, 1, k)))
    margin = P_SPLINE_MARGIN * np.ptp(x)
    low, high = x.min() - margin, x.max() + margin
    step = (high - low) / (k - 3)
    return np.asarray(np.linspace(low - 3 * step, high + 3 * step, k + 4))


def smooth_basis(x: Floats, knots: Floats, kind: str) -> Floats:
    """Return a smooth's basis. A "cr" coefficient is the curve's height at a knot; "ps" uses cubic B-splines."""
    if kind == "ps":
        return _straight_outside(_b_spline_curves(knots, 3), x, knots[3], knots[-4])
    return _straight_outside(_cardinal_curves(knots), x, knots[0], knots[-1])


def smooth_penalty(basis: Floats, knots: Floats, kind: str) -> Floats:
    """Return the integrated squared curvature ("cr") or squared second differences ("ps"), on mgcv's scale."""
    if kind == "ps":
        D = np.diff(np.eye(basis.shape[1]), 2, axis=0)
        S = D.T @ D
    else:
        # The second derivative is linear between knots, so a tridiagonal matrix integrates its square exactly.
        unit = (knots - knots[0]) / np.ptp(knots)
        h = np.diff(unit)
        G = (np.diag(2 * (np.r_[h, 0] + np.r_[0, h])) + np.diag(h, 1) + np.diag(h, -1)) / 6
        F = _cardinal_curves(unit)(unit, 2)
        S = F.T @ G @ F
    return np.asarray(S * np.linalg.norm(basis, np.inf) ** 2 / np.linalg.norm(S, 1))


def _clamped(knots: Sequence[float], degree: int) -> Floats:
    return np.pad(np.asarray(knots, dtype=float), degree, mode="edge")


def _b_spline_curves(knots: Floats, degree: int) -> Curves:
    from scipy.interpolate import BSpline

    return BSpline(knots, np.eye(len(knots) - degree - 1), degree)


def _cardinal_curves(knots: Floats) -> Curves:
    from scipy.interpolate import CubicSpline

    return CubicSpline(knots, np.eye(len(knots)), bc_type="natural")


def _straight_outside(curves: Curves, x: Floats, low: float, high: float) -> Floats:
    nearest = np.clip(x, low, high)
    basis = curves(nearest)
    outside = (x < low) | (x > high)
    basis[outside] += (x - nearest)[outside, None] * curves(nearest[outside], 1)
    return basis
