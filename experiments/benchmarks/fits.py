"""The warm time of one logistic regression with standard errors, beside the fastest other packages.

Ours starts from a data frame and a formula, and returns standard errors. The large peers get a ready matrix in
the better of the two memory orders, are not asked for standard errors, and stop at the loosest tolerance that
still gives the coefficients to `AGREEMENT`. On small data statsmodels gets the same formula and frames.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import logit_lab as ll

LARGE = ((60_000, 25), (250_000, 12), (200_000, 80), (1_000_000, 50))
SMALL = ((200, 4), (500, 10))
#: The largest difference of a coefficient from ours, as a share of the largest coefficient.
AGREEMENT = 1e-6
TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10)
REPEATS, TABLES = 3, 40


def simulate(n, p, seed):
    """Return correlated columns of uneven scale, and a response that depends on all of them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(p, n))
    X[1:] += 0.5 * X[:-1]
    y = rng.random(n) < expit(rng.normal(size=p) / np.sqrt(p) @ X - 0.5)
    X *= np.geomspace(0.3, 3, p)[:, None]
    return {f"x{j}": X[j] for j in range(p)} | {"y": y.astype(float)}


def best_time(job):
    """Return the least of several times, after a run that is not timed."""
    times = []
    for _ in range(1 + REPEATS):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return min(times[1:])


def difference(theirs, ours):
    return float(np.abs(np.asarray(theirs) - ours).max() / np.abs(ours).max())


def ours(formula, table):
    fit = ll.fit(formula, table)
    return fit.coef, fit.se


def newton_cholesky(X, y, tolerance):
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=tolerance).fit(X, y)
    return np.r_[model.intercept_, model.coef_[0]]


def glum(X, y, tolerance):
    model = GeneralizedLinearRegressor(family="binomial", alpha=0, solver="irls-ls", gradient_tol=tolerance).fit(X, y)
    return np.r_[model.intercept_, model.coef_]


def statsmodels(formula, table):
    fit = smf.logit(formula, table).fit(disp=False)
    return fit.params, fit.bse


def measure_large(n, p):
    table = pl.DataFrame(simulate(n, p, seed=n))
    coef, _ = ours("y ~ .", table)
    seconds = best_time(partial(ours, "y ~ .", table))
    y, matrices = table["y"].to_numpy(), [table.drop("y").to_numpy(order=order) for order in ("c", "fortran")]
    peers, differences = {}, {}
    for name, peer in {"scikit-learn newton-cholesky": newton_cholesky, "glum": glum}.items():
        for tolerance in TOLERANCES:
            differences[name] = difference(peer(matrices[0], y, tolerance), coef)
            if differences[name] <= AGREEMENT:
                break
        peers[name] = min(best_time(partial(peer, X, y, tolerance)) for X in matrices)
    return row("one large fit", n, p, seconds, peers, differences)


def measure_small(n, p):
    formula = "y ~ " + " + ".join(f"x{j}" for j in range(p))
    # Each table has its own length, as new data would.
    tables = [pd.DataFrame(simulate(n - seed, p, seed)) for seed in range(TABLES)]
    worst = max(difference(statsmodels(formula, table)[0], ours(formula, table)[0]) for table in tables)
    seconds, theirs = (
        best_time(lambda fit=fit: [fit(formula, table) for table in tables]) / TABLES for fit in (ours, statsmodels)
    )
    return row("small fits on new data", n, p, seconds, {"statsmodels": theirs}, {"statsmodels": worst})


def row(job, n, p, seconds, peers, differences):
    if max(differences.values()) > AGREEMENT:
        raise RuntimeError(f"the coefficients disagree at {n} x {p}: {differences}")
    return {
        "job": job,
        "shape": f"{n:,} x {p}",
        "seconds": seconds,
        "peers": peers,
        "differences": differences,
        "ratio": min(peers.values()) / seconds,
    }


def measure(small=SMALL, large=LARGE) -> list[dict]:
    """Return a row for each shape. Its `ratio` is the fastest peer's time over ours."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        return [measure_small(*shape) for shape in small] + [measure_large(*shape) for shape in large]


if __name__ == "__main__":
    for found in measure():
        others = ", ".join(f"{name} {seconds:.4f} s" for name, seconds in found["peers"].items())
        print(f"{found['job']}, {found['shape']}: {found['seconds']:.4f} s; {others}; {found['ratio']:.1f}x")
