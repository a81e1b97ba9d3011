"""Models whose predictors are any function of the parameters, such as a growth curve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from logit_lab.likelihood.families import Family
from logit_lab.likelihood.objective import Matrix, Objective, Vector, static

Predictor = Callable[[Vector, Float[Array, "n columns"]], Float[Array, "n k"]]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Curve(Objective):
    """The summed row loss of `eta = predictor(theta, X)`."""

    X: Any
    y: Any
    predictor: Predictor = static()
    family: Family = static()

    def value(self, point: Vector) -> Float[Array, ""]:
        """Return the summed loss."""
        return jax.vmap(self.family.loss)(self.predictor(point, self.X), self.y).sum()

    def information(self, point: Vector) -> Matrix:
        """Return `J' W J`, which for least squares is the Gauss-Newton matrix."""
        J = jax.jacfwd(self.predictor)(point, self.X)
        W = jax.vmap(self.family.information)(self.predictor(point, self.X), self.y)
        return jnp.einsum("nkp,nkl,nlq->pq", J, W, J)
