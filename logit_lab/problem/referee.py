"""The referee: an outcome for every run, from its stored facts alone."""

import polars as pl

#: In the order in which they are tried, each with its meaning.
OUTCOMES = {
    "no_optimum": "No finite optimum exists, and the run is within 1e-4 of the infimum.",
    "solved": "The optimum exists and the gap is within the tolerance, whatever the solver said.",
    "local_minimum": "The run is at a strict local minimum above the optimum.",
    "false_convergence": "The solver claimed convergence, wrongly.",
    "overflow": "Its objective returned a non-finite value or gradient, and it could not recover.",
    "cycling": "It keeps returning to an earlier point.",
    "oscillating": "It used its budget with the value still rising and falling.",
    "diverged": "It ended above its starting value.",
    "singular": "Its linear system could not be solved.",
    "stalled": "It found no acceptable step, or a zero one.",
    "out_of_budget": "None of these: it was simply not there yet.",
}
TOLERANCE = 1e-8
NEAR_INFIMUM = 1e-4
#: A relative change in value below this may be rounding error, so it is neither a rise nor a fall.
NOISE = 1e-11


def gap(value: pl.Expr, best: float, scale: float) -> pl.Expr:
    """Return `(f - f*) / max(scale, |f*|)`, or infinity where `f` is not finite."""
    return pl.when(value.is_finite()).then((value - best) / max(scale, abs(best))).otherwise(float("inf"))


def outcome(exists: bool, tolerance: float) -> pl.Expr:
    """Return the first outcome that fits a row of `runs`."""
    gap, stop, period = pl.col("gap"), pl.col("stop_reason"), pl.col("period")
    fits = {
        "solved" if exists else "no_optimum": gap <= (tolerance if exists else NEAR_INFIMUM),
        # Twice what is left must not reach the optimum, or this is its own basin.
        "local_minimum": (pl.col("remaining") <= max(tolerance, TOLERANCE))
        & (gap - 2 * pl.col("remaining") > tolerance),
        "false_convergence": pl.col("claimed"),
        "overflow": stop == "non_finite",
        "cycling": period > 1,
        "oscillating": (stop == "max_evals") & pl.col("wavering"),
        "diverged": gap > pl.col("gap0") * (1 + NOISE) + NOISE,
        "singular": stop == "singular",
        "stalled": (stop == "stalled") | (period == 1),
    }
    verdict = pl.lit(list(OUTCOMES).index("out_of_budget"), pl.UInt8)
    for name, condition in reversed(fits.items()):
        verdict = pl.when(condition).then(pl.lit(list(OUTCOMES).index(name), pl.UInt8)).otherwise(verdict)
    return pl.lit(pl.Series(list(OUTCOMES))).gather(verdict).alias("outcome")
