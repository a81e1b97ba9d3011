"""The elementary functions of the logistic losses, on the ranges that they need and in half of XLA's time."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

#: The even and odd terms of the [6/6] Padé approximant of `exp`, in powers of the square.
_EVEN, _ODD = (665280.0, 75600.0, 840.0, 1.0), (332640.0, 10080.0, 42.0)
#: log(2) in two parts. The first is so short that its whole multiples are exact.
_LN2_HIGH, _LN2_LOW = 22713 / 2**15, 1.4286068203094173e-06
#: The rational function that equals log(1 + x) / x at 0, and at 12 Chebyshev nodes in log(1 + x) up to x = 1.
_NUMERATOR = (
    1.0, 2.463164923842611, 2.191834043208793, 0.8531635891495662, 0.13858225412720962, 0.007070151930272097,
    2.4080009077230266e-05,
)  # fmt: skip
_DENOMINATOR = (
    1.0, 2.9631649238426108, 3.340083171796827, 1.7854835337644164, 0.4587541947588801, 0.0503405456086952,
    0.001634219381304873,
)  # fmt: skip


def _polynomial(coefficients: Sequence[float], x: Array) -> Array:
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


@jax.custom_jvp
def exp_negative(x: Array) -> Array:
    """Return e^x for x <= 0, as 2^k e^r with |r| <= log(2) / 2, to a few units of rounding."""
    kind = np.finfo(x.dtype)
    bias = kind.maxexp - 1
    # At the floor, the bits of 2^k are all zero. A NaN passes.
    x = jnp.where(x < -bias * math.log(2), -bias * math.log(2), x)
    k = jnp.floor(x * (1 / math.log(2)) + 0.5)
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    even, odd = _polynomial(_EVEN, r * r), r * _polynomial(_ODD, r * r)
    # This sum holds the biased exponent in its last bits.
    bits = jax.lax.bitcast_convert_type(k + (2.0**kind.nmant + bias), f"int{kind.bits}")
    # The division comes last, because XLA stores its result and repeats what follows for each reader.
    return (even + odd) * jax.lax.bitcast_convert_type(bits << kind.nmant, x.dtype) / (even - odd)


@jax.custom_jvp
def log1p_unit(x: Array) -> Array:
    """Return log(1 + x) for x in [0, 1], to a few units of rounding."""
    return x * _polynomial(_NUMERATOR, x) / _polynomial(_DENOMINATOR, x)


exp_negative.defjvps(lambda dx, result, x: dx * result)
log1p_unit.defjvps(lambda dx, result, x: dx * (1 / (1 + x)))
