"""Firth's penalty (Biometrika 80, 1993), which keeps logistic estimates finite and less biased."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from logit_lab.likelihood.linear import Linear
from logit_lab.likelihood.objective import Evaluation, Matrix, Needs, Objective, Points, Vector


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Firth(Objective):
    """A model's objective less half the log determinant of its information."""

    model: Linear
    #: A constant that is added, so that the value can be the same in any coordinates.
    constant: Any = 0.0

    def value(self, point: Vector) -> Float[Array, ""]:
        """Return the penalised objective."""
        at = self.model.evaluate(point[None], ("value", "information"))
        return jnp.asarray(self.constant + at.value[0] - jnp.log(jnp.diag(jnp.linalg.cholesky(at.hessian[0]))).sum())

    def information(self, point: Vector) -> Matrix:
        """Return the model's information, which the penalty does not enter."""
        return self.model.information(point)

    def evaluate(self, points: Points, needs: Needs) -> Evaluation:
        """Return what `needs` names, one point after another, since each takes much memory."""
        each = jax.lax.map(lambda point: Objective.evaluate(self, point[None], needs), points)
        return Evaluation(*jax.tree.map(lambda part: part[:, 0], each))
