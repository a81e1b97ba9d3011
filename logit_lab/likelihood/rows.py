"""Rows of data in equal blocks that fit the processor's cache."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from logit_lab.likelihood.objective import Floats

BLOCK = 512
#: The entries that are transformed at a time: few enough for the cache, and enough to outweigh Python.
CELLS_AT_ONCE = 2**17
#: XLA uses a host array in place if it starts on such a boundary, and copies it otherwise.
ALIGNMENT = 64


class Rows(NamedTuple):
    """Arrays whose first axis runs over blocks of rows. Padding rows are zero throughout."""

    #: Each block of the design matrix, transposed.
    Xt: Any
    y: Any
    offset: Any
    #: 1 for a row of data, 0 for padding.
    present: Any
    #: The blocks the right way round too, with which a product over many lanes is four times as fast.
    X: Any = None
    #: If given, only every so-manyth block is read: one program then serves a subsample and the whole.
    #: JAX cannot reverse such a loop, so leave it None to differentiate through `total`.
    stride: Any = None

    def for_many_lanes(self) -> "Rows":
        """Return the rows with `X` stored."""
        X = _aligned(self.Xt.mT.shape)
        X[...] = self.Xt.mT
        return self._replace(X=X)

    def total(self, summand: Callable[["Rows"], Any]) -> Any:
        """Return the sum of `summand` over the blocks."""
        blocks, stride = self._replace(stride=None), 1 if self.stride is None else self.stride

        def at(b: Any) -> Rows:
            return Rows(*jax.tree.map(lambda array: array[b], blocks))

        def add(k: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            # The response is fetched a step ahead: XLA does not vectorise a loss that slices it on the spot.
            total, (y, present) = carry
            block, ahead = at(k * stride)._replace(y=y, present=present), at((k + 1) * stride)
            return jax.tree.map(jnp.add, total, summand(block)), (ahead.y, ahead.present)

        first = at(0)
        if len(self.Xt) == 1:
            return summand(first)
        zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(summand, first))
        # Checkpointed, so that differentiating the sum does not store every block's working.
        body = jax.checkpoint(add, prevent_cse=False) if self.stride is None else add
        return jax.lax.fori_loop(0, -(-len(self.Xt) // stride), body, (zero, (first.y, first.present)))[0]


def sweep_shape(n: int) -> tuple[int, int]:
    """Return the blocks and rows per block that waste least."""
    blocks = max(1, round(n / BLOCK))
    return blocks, -(-n // blocks) if blocks == 1 else -(-n // (8 * blocks)) * 8


def fit_shape(n: int) -> tuple[int, int]:
    """Return one of few shapes, so that a fit to new data seldom compiles."""
    blocks = max(1, -(-n // BLOCK))
    grain = 1 << max(0, blocks.bit_length() - 4)
    return -(-blocks // grain) * grain, BLOCK


def to_rows(
    X: Floats,
    y: Floats,
    offset: Floats | None,
    shape: tuple[int, int],
    transform: Callable[[Floats], Floats] = np.asarray,
) -> Rows:
    """Return the data in blocks of `shape`, with `transform` applied to a few rows of `X` at a time."""
    (blocks, m), n = shape, len(X)
    Xt = _aligned((blocks, transform(X[:0]).shape[1], m))
    Xt[n // m :] = 0
    step = int(np.clip(CELLS_AT_ONCE // (m * Xt.shape[1] + 1), 2, 32))

    def fill(first: int) -> None:
        part = transform(X[first * m : (first + step) * m]).T
        whole, rest = divmod(part.shape[1], m)
        Xt[first : first + whole] = part[:, : whole * m].reshape(len(part), whole, m).swapaxes(0, 1)
        Xt[first + whole : first + whole + 1, :, :rest] = part[:, whole * m :]

    def pad(values: Any, *width: int) -> Floats:
        padded = _aligned((blocks * m, *width))
        padded[:n], padded[n:] = values, 0
        return padded.reshape(*shape, *width)

    def the_rest() -> tuple[Floats, Floats | None, Floats]:
        return pad(y, y.shape[1]), None if offset is None else pad(offset), pad(1)

    firsts = range(0, -(-n // m), step)
    if blocks < 16:
        list(map(fill, firsts))
        return Rows(Xt, *the_rest())
    with ThreadPoolExecutor(2) as pool:
        rest = pool.submit(the_rest)
        list(pool.map(fill, firsts))
    return Rows(Xt, *rest.result())


def _aligned(shape: tuple[int, ...]) -> Floats:
    size = math.prod(shape)
    buffer = np.empty(size + ALIGNMENT // 8)
    skip = -buffer.ctypes.data % ALIGNMENT // 8
    return buffer[skip : skip + size].reshape(shape)
