"""The cone of directions `b` with `A b >= 0`, studied by non-negative least squares.

By Farkas' lemma each question about it is whether some vector is a non-negative combination of the rows.
An active-set solver answers that to rounding error, where a linear programme's tolerances would confuse an
overlap of 1e-7 with a gap.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from logit_lab.likelihood.objective import Floats

#: What counts as zero, among rows of about unit size.
TIE = 1e-11
#: Rows that join the working set at a time.
NEW_ROWS = 400


class Cone:
    """Rows, with a working set that grows until it holds those that matter."""

    def __init__(self, A: Floats) -> None:
        self.A = A
        self._working = np.arange(0, len(A), max(1, len(A) // NEW_ROWS))

    def nearest(self, target: Floats, lifted: bool = False) -> tuple[NDArray[np.intp], Floats, Floats]:
        """Return the rows, weights and residual of the non-negative combination nearest to `target`.

        If `lifted`, every row has a last entry of 1.
        """
        p = self.A.shape[1]
        while True:
            rows = self.A[self._working]
            E = np.vstack([rows.T, np.ones(len(rows))]) if lifted else rows.T
            weights = nnls(E, target, maxiter=50 * (len(rows) + p))[0]
            residual = target - E @ weights
            if len(rows) == len(self.A) or np.linalg.norm(residual) <= TIE:
                break
            gain = self.A @ residual[:p] + residual[p:].sum()
            gain[self._working] = 0
            useful = np.flatnonzero(gain > 1e-13 * np.linalg.norm(residual))
            if not len(useful):
                break
            most = min(len(useful), max(NEW_ROWS, 2 * p))
            self._working = np.concatenate([self._working, useful[np.argpartition(-gain[useful], most - 1)[:most]]])
        used = weights > 0
        return self._working[used], weights[used], residual

    def balance(self) -> tuple[NDArray[np.intp], bool]:
        """Return rows that cancel with positive weights and True, or the rows that bound the widest margin."""
        rows, weights, residual = self.nearest(np.eye(self.A.shape[1] + 1)[-1], lifted=True)
        cancel = bool(np.linalg.norm(residual) <= TIE)
        return (rows[weights > TIE] if cancel else rows), cancel

    def widest(self) -> Floats:
        """Return the shortest `b` with `A b >= 1` (Lawson and Hanson's least-distance problem)."""
        rows, _ = self.balance()
        return np.asarray(np.linalg.lstsq(self.A[rows], np.ones(len(rows)), rcond=1e-15)[0])

    def implies(self, t: Floats) -> bool:
        """Return whether `t b >= 0` throughout the cone."""
        return bool(np.linalg.norm(self.nearest(t / np.linalg.norm(t))[2]) <= 100 * TIE)


def span_of_cone(A: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """Return an orthonormal basis of the cone's span, and the rows that some direction makes positive."""
    span, strict = np.eye(A.shape[1]), np.arange(len(A))
    while True:
        moving = np.einsum("ij,ij->i", A, A) > (100 * TIE) ** 2
        if not moving.all():
            A, strict = A[moving], strict[moving]
        if not len(strict):
            return span[:, :0], strict
        rows, cancel = Cone(A).balance()
        if not cancel:
            return span, strict
        # Rows that cancel are zero throughout the cone, which therefore lies in their null space.
        _, values, vectors = np.linalg.svd(A[rows])
        rest = vectors[max(1, int((values > 100 * TIE).sum())) :].T
        span, A = span @ rest, A @ rest
