"""An elementary function that XLA does not vectorise well on CPUs."""

import jax
from jaxtyping import Array
from numpy.polynomial import Chebyshev, Polynomial

# atanh(s) / s as a series in s^2, economised on the range that x in [0, 1] gives.
_SERIES = Polynomial([1 / (2 * k + 1) for k in range(20)])
_COEFFICIENTS = _SERIES.convert(kind=Chebyshev, domain=[0, 1 / 9]).truncate(11).convert(kind=Polynomial).coef


@jax.custom_jvp
def log1p_unit(x: Array) -> Array:
    """Return log(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x)), to a few units of rounding."""
    reciprocal = 1 / (2 + x)
    square = (x * reciprocal) ** 2
    series = float(_COEFFICIENTS[-1]) * square
    for coefficient in _COEFFICIENTS[-2:0:-1]:
        series = (series + float(coefficient)) * square
    return x * (2 * reciprocal * (1 + series))


@log1p_unit.defjvp
def _derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,), (dx,) = primals, tangents
    return log1p_unit(x), dx * (1 / (1 + x))
