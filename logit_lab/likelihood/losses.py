"""Each family's negative log-likelihood for one row, as a function of its linear predictors.

Weights are folded into `y`, and a `y` of zeros has no loss, so rows can be padded.
"""

import jax
import jax.numpy as jnp
from jax.scipy.special import log_ndtr
from jaxtyping import Array, Float

from logit_lab.likelihood.special import exp_negative, log1p_unit

Predictors = Float[Array, " k"]
Response = Float[Array, " d"]
Scalar = Float[Array, ""]


def logit(eta: Predictors, y: Response) -> Scalar:
    """Return s log(1 + e^-eta) + f log(1 + e^eta) for `y` = (successes s, failures f)."""
    z, s, f = eta[0], y[0], y[1]
    # One mask picks both branches. With `abs` and `maximum` the derivatives are wrong at 0,
    # and with `softplus` the second derivative is lost in the tails.
    positive = z > 0
    return (s + f) * log1p_unit(exp_negative(jnp.where(positive, -z, z))) + jnp.where(positive, f, -s) * z


def naive_logit(eta: Predictors, y: Response) -> Scalar:
    """Return the textbook form of `logit`, which overflows and cancels: a specimen to study."""
    z, s, f = eta[0], y[0], y[1]
    return (s + f) * jnp.log(1 + jnp.exp(z)) - s * z


def probit(eta: Predictors, y: Response) -> Scalar:
    """Return -s log Phi(eta) - f log Phi(-eta)."""
    z, s, f = eta[0], y[0], y[1]
    return -s * log_ndtr(z) - f * log_ndtr(-z)


def cloglog(eta: Predictors, y: Response) -> Scalar:
    """Return -s log(1 - exp(-e^eta)) + f e^eta."""
    z, s, f = eta[0], y[0], y[1]
    # Each branch gets an argument at which it is finite, or its NaN would reach the gradient.
    rare, likely = z < -8, z > 0
    tiny = jnp.exp(jnp.where(rare, z, -8))
    small = jnp.exp(jnp.where(rare | likely, 0, z))
    large = jnp.exp(jnp.where(likely, jnp.minimum(z, 7), 0))
    central = jnp.where(likely, jnp.log1p(-jnp.exp(-large)), jnp.log(-jnp.expm1(-small)))
    log_success = jnp.where(rare, z - tiny / 2 + tiny**2 / 24, central)
    return -s * log_success + f * jnp.exp(jnp.where(f > 0, z, 0))


def multinomial(eta: Predictors, y: Response) -> Scalar:
    """Return the loss of class counts, the reference class first.

    `y` holds the counts, then a 1 for each class that is ruled out for this row, which is how
    the limit of a separated fit is written.
    """
    counts, ruled_out = jnp.split(y, 2)
    classes = jnp.arange(len(counts), dtype=eta.dtype)
    z = jnp.concatenate([jnp.zeros_like(eta[:1]), eta])
    possible = jax.lax.stop_gradient(jnp.where(ruled_out == 0, z, -jnp.inf))
    leads = classes == jnp.where(possible == possible.max(), classes, jnp.inf).min()
    behind = jnp.where(leads, 0, jnp.where(leads, z, 0).sum() - z)
    # The leading class's term is exactly 1; leaving it to log1p keeps the tails.
    odds = exp_negative(jnp.where(leads | (ruled_out > 0), -jnp.inf, -behind))
    return counts.sum() * jnp.log1p(odds.sum()) + (counts * behind).sum()


def gaussian(eta: Predictors, y: Response) -> Scalar:
    """Return half the weighted squared residual for `y` = (value, weight)."""
    mean, value, weight = eta[0], y[0], y[1]
    return weight * (value - mean) ** 2 / 2


def logistic_density(eta: Predictors, y: Response) -> Scalar:
    """Return the logistic distribution's loss for `eta` = (location, scale), `y` = (value, weight)."""
    location, scale, value, weight = eta[0], eta[1], y[0], y[1]
    z = (value - location) / scale
    # The density is F(z) (1 - F(z)) / scale: one success and one failure.
    return weight * (logit(z[None], jnp.ones(2, z.dtype)) + jnp.log(jnp.abs(scale)))
