"""Compiled programs: made once for each shape of arguments, and safe to call from any thread."""

import hashlib
import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache, partial
from typing import Any

import jax
import numpy as np

from logit_lab.likelihood.objective import Tree

CPU_OPTIONS: dict[str, Any] = {
    # Processors without such wide vectors ignore this.
    "xla_cpu_prefer_vector_width": 512,
    # A tick's kernels are too short to be worth handing between threads.
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    # The kernel library is fastest at matrix products, and slower than XLA's own code at small sums.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
#: JAX 0.10 deadlocks when two threads run batched LAPACK calls, so such programs take turns.
_LAPACK_TURN = threading.Lock()
_REGISTRY = threading.Lock()


class Program:
    """A function that is compiled on its first use, with 64-bit types enabled for it alone."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiling = threading.Lock()
        self._compiled: Any = None
        self._turn: AbstractContextManager[Any] = nullcontext()

    def compile(self, *arguments: Any) -> None:
        """Compile for arguments like these, unless that is done."""
        with self._compiling, jax.enable_x64(True):
            if self._compiled is None:
                lowered = jax.jit(self._function).lower(*arguments)
                if "lapack" in lowered.as_text():
                    self._turn = _LAPACK_TURN
                self._compiled = lowered.compile(_options())

    def __call__(self, *arguments: Any) -> Any:
        """Run to completion."""
        if self._compiled is None:
            self.compile(*arguments)
        with self._turn, jax.enable_x64(True):
            return jax.block_until_ready(self._compiled(*arguments))


@cache
def _options() -> dict[str, Any]:
    """Return the compiler options, or none where the backend or this version of XLA does not know them."""
    try:
        jax.jit(lambda x: x).lower(0).compile(CPU_OPTIONS)
    except jax.errors.JaxRuntimeError:
        return {}
    return CPU_OPTIONS if jax.default_backend() == "cpu" else {}


def program(function: Callable[..., Any], arguments: Any, **constants: Hashable) -> Program:
    """Return the program of `function` with `constants`, for arguments of these shapes."""
    leaves, structure = jax.tree.flatten(arguments)
    shapes = tuple((getattr(leaf, "shape", ()), getattr(leaf, "dtype", float)) for leaf in leaves)
    with _REGISTRY:
        return _program(function, tuple(constants.items()), (structure, shapes))


@lru_cache(maxsize=512)
def _program(function: Callable[..., Any], constants: tuple[tuple[str, Hashable], ...], _: Hashable) -> Program:
    return Program(partial(function, **dict(constants)))


def call(function: Callable[..., Any], *arguments: Any, **constants: Hashable) -> Any:
    """Return the compiled `function` of `arguments`, as NumPy arrays."""
    return jax.tree.map(np.asarray, program(function, arguments, **constants)(*arguments))


def on_device(tree: Tree) -> Tree:
    """Return `tree` where programs can use it again and again without a copy."""
    with jax.enable_x64(True):
        placed: Tree = jax.device_put(tree)
    return placed


def fingerprint(function: Callable[..., Any], *arguments: Any) -> str:
    """Return a hash of what `function` computes, the arrays that it closes over included."""
    with jax.enable_x64(True):
        traced = jax.jit(lambda *given: function(*given)).trace(*arguments)
        digest = hashlib.sha256(traced.lower().as_text().encode())
    for constant in traced.jaxpr.consts:
        digest.update(np.asarray(constant).tobytes())
    return digest.hexdigest()
