"""Line searches as state: each call judges one trial length and names the next."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from logit_lab.solvers.protocol import choose, rounding

#: The share of the predicted decrease that a step must deliver (Armijo's condition).
SUFFICIENT = 1e-4
#: The share of the starting slope that may remain (the strong Wolfe condition).
CURVATURE = 0.9
#: After this many trials along one direction, any sufficient decrease beyond rounding will do.
PATIENCE = 20


class Probe(NamedTuple):
    """The objective along the search line."""

    length: Any
    value: Any
    slope: Any


class Search(NamedTuple):
    """A search from `origin`. An acceptable length lies between `short` and `long`."""

    origin: Probe
    short: Probe
    long: Probe
    length: Array
    trials: Array


def begin(value: Array, slope: Array, length: Any) -> Search:
    """Return a search that will try `length` first."""
    zero = jnp.zeros_like(value)
    origin = Probe(zero, value, slope)
    return Search(origin, origin, Probe(zero + jnp.inf, zero, zero), zero + length, zero)


def decreases(origin: Probe, trial: Probe) -> Array:
    """Return whether `trial` meets Armijo's condition.

    Where the change in value is below rounding, the slopes decide, as they would for a quadratic
    (Hager and Zhang's approximate Wolfe condition).
    """
    change = trial.value - origin.value
    by_value = change <= SUFFICIENT * trial.length * origin.slope
    by_slope = trial.slope <= (2 * SUFFICIENT - 1) * origin.slope
    return jnp.where(jnp.abs(change) <= rounding(origin.value), by_slope, by_value) & jnp.isfinite(trial.slope)


def armijo(search: Search, trial: Probe) -> tuple[Search, Array]:
    """Halve the length until the decrease is sufficient."""
    return search._replace(length=search.length / 2, trials=search.trials + 1), decreases(search.origin, trial)


def wolfe(search: Search, trial: Probe) -> tuple[Search, Array]:
    """Bracket and interpolate until the strong Wolfe conditions hold."""
    sufficient = decreases(search.origin, trial)
    flat = jnp.abs(trial.slope) <= -CURVATURE * search.origin.slope
    too_short = sufficient & (trial.slope < 0)
    short, long = choose(too_short, trial, search.short), choose(too_short, search.long, trial)
    length = jnp.where(
        jnp.isfinite(long.length), _interpolate(short, long, search.trials), _extrapolate(search.short, trial)
    )
    good_enough = (search.trials >= PATIENCE) & (trial.value < search.origin.value - rounding(search.origin.value))
    return Search(search.origin, short, long, length, search.trials + 1), sufficient & (flat | good_enough)


def _extrapolate(before: Probe, last: Probe) -> Array:
    """Return where the slope's secant reaches zero, within 2 to 10 times the last length."""
    reach = (last.length - before.length) * last.slope / (before.slope - last.slope)
    return jnp.asarray(
        last.length + jnp.where(reach > 0, jnp.clip(reach, last.length, 9 * last.length), 9 * last.length)
    )


def _interpolate(short: Probe, long: Probe, trials: Array) -> Array:
    """Return the minimum of a parabola, or the meeting of the two tangents if that comes first.

    Far from its optimum a logistic loss is nearly piecewise linear, and a Newton step can be too
    long by dozens of orders of magnitude. The tangents undo that in a few trials.
    """
    width = long.length - short.length
    chord = (long.value - short.value) / width
    parabola = -short.slope / (2 * (chord - short.slope))
    tangents = (long.slope - chord) / (long.slope - short.slope)
    secant = short.slope / (short.slope - long.slope)
    # Half the share is a parabola's tangent meeting: a smaller one shows a kink near `short`.
    share = jnp.where((tangents > -1e-6) & (tangents < 0.25), jnp.minimum(tangents, parabola), parabola)
    share = jnp.where(jnp.abs(long.value - short.value) <= rounding(short.value), secant, share)
    # Once both ends have moved, the bracket must shrink from either side.
    least = jnp.where(short.length > 0, jnp.minimum(0.1, short.length / width), 1e-9)
    return jnp.asarray(
        short.length
        + width
        * jnp.where(
            jnp.isfinite(share) & jnp.isfinite(long.value),
            jnp.clip(share, least, 0.9),
            0.1 ** jnp.minimum(trials + 1, 9),
        )
    )
