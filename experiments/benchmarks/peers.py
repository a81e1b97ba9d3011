"""The other ways to run a sweep, each set up as its own experts would.

Every peer is a function from starts to final points. All get the lab's stopping rule as nearly as their
options allow (`max|gradient| <= 1e-6`, 1,000 evaluations or steps), exact derivatives and both cores.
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

GTOL, BUDGET, CORES = 1e-6, 1000, 2


def scipy_loop(method, X, y, starts):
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

    options = {"gtol": GTOL, "maxiter": BUDGET}
    if method == "L-BFGS-B":
        # At its default `ftol` it stops short of the accuracy that counts as solved.
        options |= {"ftol": 0, "maxfun": BUDGET}
    extra = {"hess": hessian} if method == "trust-exact" else {}
    return np.array(
        [minimize(value_and_gradient, b, jac=True, method=method, options=options, **extra).x for b in starts]
    )


def loss(b, A):
    return jax.nn.softplus(A @ b).sum()


def optimistix_run(kind, b, A):
    # Optimistix stops on small changes. These are the loosest powers of ten at which it solves the starts.
    solver = kind(rtol=1e-6, atol=1e-6)
    return optimistix.minimise(loss, solver, b, A, max_steps=BUDGET, throw=False).value


def optax_lbfgs(b, A):
    optimiser, f = optax.lbfgs(), partial(loss, A=A)

    def step(carry):
        b, state = carry
        value, gradient = optax.value_and_grad_from_state(f)(b, state=state)
        updates, state = optimiser.update(gradient, state, b, value=value, grad=gradient, value_fn=f)
        return b + updates, state

    def more(carry):
        count, gradient = (optax.tree.get(carry[1], name) for name in ("count", "grad"))
        return (count == 0) | ((count < BUDGET) & (jnp.abs(gradient).max() > GTOL))

    return jax.lax.while_loop(more, step, (b, optimiser.init(b)))[0]


def damped_newton(b, A):
    """Newton's method on `jax.hessian` with Armijo backtracking."""

    def step(carry):
        b, value, gradient, k = carry
        H = jax.hessian(loss)(b, A)
        d = -jnp.linalg.solve(H + 1e-10 * jnp.diag(jnp.diag(H)), gradient)

        def too_long(t):
            return ~(loss(b + t * d, A) <= value + 1e-4 * t * gradient @ d + 1e-12 * value) & (t > 1e-60)

        b = b + jax.lax.while_loop(too_long, lambda t: t / 2, 1.0) * d
        return b, *jax.value_and_grad(loss)(b, A), k + 1

    def more(carry):
        return (jnp.abs(carry[2]).max() > GTOL) & (carry[3] < 100)

    return jax.lax.while_loop(more, step, (b, *jax.value_and_grad(loss)(b, A), 0))[0]


def fixed_budget(optimiser, b, A):
    """A scan of gradient steps, with no stopping rule and no trace."""

    def step(carry, _):
        b, state = carry
        updates, state = optimiser.update(jax.nn.sigmoid(A @ b) @ A, state)
        return (b + updates, state), None

    return jax.lax.scan(step, (b, optimiser.init(b)), length=BUDGET - 1)[0][0]


def vmapped(run, chunk, threads=CORES):
    """Return a peer that maps `run` over chunks of starts, on a thread per core."""
    compiled = jax.jit(jax.vmap(run, (0, None)))

    def peer(X, y, starts):
        def one(part):
            with jax.enable_x64(True):
                return np.asarray(compiled(part, A))

        with jax.enable_x64(True):
            A = jnp.asarray(X * (1 - 2 * y)[:, None])
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(one, starts.reshape(-1, chunk, starts.shape[1]))))

    return peer


@cache
def processes():
    return ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn"), threadpool_limits, (1,))


def looped(method):
    """Return a peer that loops over the starts in a process per core."""

    def peer(X, y, starts):
        return np.concatenate(list(processes().map(partial(scipy_loop, method, X, y), np.array_split(starts, CORES))))

    return peer


def peers_of(solver, rate=None):
    """Return each peer of `solver` by name, in each chunk size worth trying."""
    chunks = (8, 16, 64)
    runs = {
        "bfgs": {"Optimistix BFGS": partial(optimistix_run, optimistix.BFGS)},
        "lbfgs": {"Optimistix LBFGS": partial(optimistix_run, optimistix.LBFGS), "optax.lbfgs": optax_lbfgs},
        "newton-damped": {"plain damped Newton": damped_newton},
        "gd": {"scan": partial(fixed_budget, optax.sgd(rate or 1))},
        "optax:adam": {"scan": partial(fixed_budget, optax.adam(0.01))},
    }[solver]
    peers = {
        f"vmap of {name}, {chunk} at a time": vmapped(run, chunk) for name, run in runs.items() for chunk in chunks
    }
    if method := {"bfgs": "BFGS", "lbfgs": "L-BFGS-B", "newton-damped": "trust-exact"}.get(solver):
        peers[f"SciPy {method}"] = looped(method)
    return peers
