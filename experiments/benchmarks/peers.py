"""The other ways to run a sweep, each set up as its own experts would.

Every peer is a function from starts and a tolerance to final points. All get exact derivatives, a budget of
1,000 evaluations or steps, and both cores.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import optimistix
from scipy.optimize import minimize
from scipy.special import expit
from threadpoolctl import threadpool_limits

BUDGET, CORES = 1000, 2


def scipy_loop(method, X, y, tolerance, starts):
    """Run one SciPy method from each start, with hand-written NumPy derivatives."""
    A = X * (1 - 2 * y)[:, None]

    def value_and_gradient(b):
        m = A @ b
        e = np.exp(-np.abs(m))
        return np.maximum(m, 0).sum() + np.log1p(e).sum(), (np.where(m > 0, 1, e) / (1 + e)) @ A

    def hessian(b):
        q = expit(A @ b)
        root = A * np.sqrt(q * (1 - q))[:, None]
        return root.T @ root

    options = {"gtol": tolerance, "maxiter": BUDGET}
    if method == "L-BFGS-B":
        # At its default `ftol` it stops short of the accuracy that counts as solved.
        options |= {"ftol": 0, "maxfun": BUDGET}
    extra = {"hess": hessian} if method == "trust-exact" else {}
    return np.array(
        [minimize(value_and_gradient, b, jac=True, method=method, options=options, **extra).x for b in starts]
    )


def loss(b, A):
    return jax.nn.softplus(A @ b).sum()


def optimistix_run(kind, b, A, tolerance):
    solver = kind(rtol=tolerance, atol=tolerance)
    return optimistix.minimise(loss, solver, b, A, max_steps=BUDGET, throw=False).value


def optax_lbfgs(b, A, tolerance):
    optimiser, f = optax.lbfgs(), partial(loss, A=A)

    def step(carry):
        b, state = carry
        value, gradient = optax.value_and_grad_from_state(f)(b, state=state)
        updates, state = optimiser.update(gradient, state, b, value=value, grad=gradient, value_fn=f)
        return b + updates, state

    def more(carry):
        count, gradient = (optax.tree.get(carry[1], name) for name in ("count", "grad"))
        return (count == 0) | ((count < BUDGET) & (jnp.abs(gradient).max() > tolerance))

    return jax.lax.while_loop(more, step, (b, optimiser.init(b)))[0]


def solve(H, g):
    """Gauss-Jordan elimination: faster than LAPACK under `vmap`, and it cannot deadlock two threads."""

    def eliminate(k, M):
        row = M[k] / M[k, k]
        return (M - jnp.outer(M[:, k], row)).at[k].set(row)

    return jax.lax.fori_loop(0, len(g), eliminate, jnp.column_stack([H, g]))[:, -1]


def damped_newton(b, A, tolerance):
    """Newton's method on `jax.hessian` with Armijo backtracking."""

    def step(carry):
        b, value, gradient, k = carry
        H = jax.hessian(loss)(b, A)
        d = -solve(H + 1e-10 * jnp.diag(jnp.diag(H)), gradient)

        def too_long(t):
            return ~(loss(b + t * d, A) <= value + 1e-4 * t * gradient @ d + 1e-12 * value) & (t > 1e-60)

        b = b + jax.lax.while_loop(too_long, lambda t: t / 2, 1.0) * d
        return b, *jax.value_and_grad(loss)(b, A), k + 1

    def more(carry):
        return (jnp.abs(carry[2]).max() > tolerance) & (carry[3] < 100)

    return jax.lax.while_loop(more, step, (b, *jax.value_and_grad(loss)(b, A), 0))[0]


def fixed_budget(optimiser, b, A, _):
    """Scan gradient steps, with no stopping rule and no trace."""

    def step(carry, _):
        b, state = carry
        updates, state = optimiser.update(jax.nn.sigmoid(A @ b) @ A, state)
        return (b + updates, state), None

    return jax.lax.scan(step, (b, optimiser.init(b)), length=BUDGET - 1)[0][0]


def vmapped(run, chunk):
    """Return a peer that maps `run` over chunks of starts, on a thread per core."""
    compiled = jax.jit(jax.vmap(run, (0, None, None)))

    def peer(X, y, starts, tolerance):
        def one(part):
            with jax.enable_x64(True):
                return np.asarray(compiled(part, A, tolerance))

        with jax.enable_x64(True):
            A = jnp.asarray(X * (1 - 2 * y)[:, None])
        with ThreadPoolExecutor(CORES) as pool:
            return np.concatenate(list(pool.map(one, starts.reshape(-1, chunk, starts.shape[1]))))

    return peer


def one_thread_each():
    """Keep a process to one BLAS thread. In this module, so that the libraries are loaded by then."""
    threadpool_limits(1)


@cache
def processes():
    return ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn"), one_thread_each)


def retire():
    processes().shutdown()
    processes.cache_clear()


def looped(method):
    """Return a peer that loops over the starts in a process per core."""

    def peer(X, y, starts, tolerance):
        return np.concatenate(
            list(processes().map(partial(scipy_loop, method, X, y, tolerance), np.array_split(starts, CORES)))
        )

    return peer


def peers_of(solver, size, rate):
    """Yield each peer of `solver` on `size` data values, with its name and the fewest starts to try it on."""
    if method := {"bfgs": "BFGS", "lbfgs": "L-BFGS-B", "newton-damped": "trust-exact"}.get(solver):
        yield f"SciPy {method}", looped(method), 32 if size < 10**5 else 16
    runs = {
        "bfgs": {"Optimistix BFGS": partial(optimistix_run, optimistix.BFGS)},
        "lbfgs": {"Optimistix LBFGS": partial(optimistix_run, optimistix.LBFGS), "optax.lbfgs": optax_lbfgs},
        "newton-damped": {"damped Newton": damped_newton},
        "gd": {"scan": partial(fixed_budget, optax.sgd(rate))},
        "optax:adam": {"scan": partial(fixed_budget, optax.adam(0.01))},
    }[solver]
    for name, run in runs.items():
        for chunk in (16, 64) if size < 10**4 or name == "scan" else (8, 16) if size < 10**5 else (8,):
            yield f"vmap of {name} by {chunk}", vmapped(run, chunk), 2 * chunk
