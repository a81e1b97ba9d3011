"""Models whose predictors are any function of the parameters, such as a growth curve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from logit_lab.likelihood.families import Family
from logit_lab.likelihood.objective import Matrix, Objective, Vector, static

Columns = Float[Array, "n columns"]
#: Takes the parameters one by one. It keys compiled programs, so equal predictors must compare equal.
Predictor = Callable[[Sequence[Array], Columns], Float[Array, "n k"]]


def linearise(point: Vector, X: Columns, *, predictor: Predictor) -> tuple[Float[Array, "n k"], Float[Array, "n k p"]]:
    """Return the predictors and their Jacobian.

    Where a curve has levelled off, as `1 / (1 + (x / c)^h)` has at x = 0, the chain rule multiplies
    zero by infinity. The slope there is zero. Parameters are moved one at a time, so that it spoils no other.
    """
    theta = list(point)

    def slope(j: int) -> Array:
        moved = jax.jvp(lambda t: predictor([*theta[:j], t, *theta[j + 1 :]], X), [theta[j]], [jnp.ones_like(theta[j])])
        return jnp.where(jnp.isnan(moved[1]), 0, moved[1])

    return predictor(theta, X), jnp.stack([slope(j) for j in range(len(theta))], axis=-1)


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

        @jax.custom_jvp
        def predict(point: Vector, X: Columns) -> Array:
            return self.predictor(list(point), X)

        @predict.defjvp
        def derivative(primals: tuple[Vector, Columns], tangents: tuple[Vector, Columns]) -> tuple[Array, Array]:
            eta, J = linearise(*primals, predictor=self.predictor)
            return eta, J @ tangents[0]

        return jax.vmap(self.family.loss)(predict(point, self.X), self.y).sum()

    def information(self, point: Vector) -> Matrix:
        """Return `J' W J`, which for least squares is the Gauss-Newton matrix."""
        eta, J = linearise(point, self.X, predictor=self.predictor)
        return jnp.einsum("nkp,nkl,nlq->pq", J, jax.vmap(self.family.information)(eta, self.y), J)
