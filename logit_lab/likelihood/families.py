"""Families: a row loss, and the distribution of the response that the loss implies."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from logit_lab.likelihood import losses
from logit_lab.likelihood.losses import Predictors, Response, Scalar

Loss = Callable[[Predictors, Response], Scalar]


@dataclass(frozen=True)
class Family:
    """A row loss with its expectation. Subclasses say how a response is distributed."""

    loss: Loss

    def mean(self, eta: Predictors) -> Float[Array, " m"]:
        """Return the expected response."""
        return eta[:1]

    def outcomes(self, eta: Predictors, y: Response) -> Float[Array, "q d"]:
        """Return responses whose summed loss has the expected loss's derivatives."""
        return jnp.stack([eta[0], y[1]])[None]

    def information(self, eta: Predictors, y: Response) -> Float[Array, "k k"]:
        """Return a row's expected information: the Hessian of its loss, averaged over the response."""
        each = jax.vmap(jax.hessian(self.loss), (None, 0))(eta, self.outcomes(eta, y))
        return jnp.asarray(each.sum(axis=0))


@dataclass(frozen=True)
class Binomial(Family):
    """Successes and failures. The loss is linear in the counts, so their means stand for them."""

    def mean(self, eta: Predictors) -> Float[Array, " m"]:
        """Return the probabilities of success and of failure."""
        return jnp.exp(-jnp.stack([self.loss(eta, one) for one in jnp.eye(2, dtype=eta.dtype)]))

    def outcomes(self, eta: Predictors, y: Response) -> Float[Array, "q d"]:
        """Return the expected counts."""
        return ((y[0] + y[1]) * self.mean(eta))[None]


@dataclass(frozen=True)
class Multinomial(Family):
    """Class counts."""

    def mean(self, eta: Predictors) -> Float[Array, " m"]:
        """Return each class's probability."""
        classes = len(eta) + 1
        return jnp.exp(-jax.vmap(self.loss, (None, 0))(eta, jnp.eye(classes, 2 * classes, dtype=eta.dtype)))

    def outcomes(self, eta: Predictors, y: Response) -> Float[Array, "q d"]:
        """Return the observed counts: with the canonical link, the Hessian depends only on their sum."""
        return y[None]


@dataclass(frozen=True)
class LogisticDistribution(Family):
    """A continuous response with logistic errors."""

    def outcomes(self, eta: Predictors, y: Response) -> Float[Array, "q d"]:
        """Return the nodes of a trapezoid rule, which converges geometrically for this density."""
        z = np.arange(-24.0, 24.5)
        weights = jnp.asarray(1 / (2 * np.cosh(z / 2)) ** 2, eta.dtype)
        return jnp.stack([eta[0] + eta[1] * jnp.asarray(z, eta.dtype), y[1] * weights], axis=1)


LINKS = {"logit": Binomial(losses.logit), "probit": Binomial(losses.probit), "cloglog": Binomial(losses.cloglog)}
LOGIT = LINKS["logit"]
NAIVE_LOGIT = Binomial(losses.naive_logit)
MULTINOMIAL = Multinomial(losses.multinomial)
GAUSSIAN = Family(losses.gaussian)
LOGISTIC = LogisticDistribution(losses.logistic_density)
