"""Running a chunk of starts, and writing down the facts from which each run is judged."""

import time
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from logit_lab.likelihood.objective import Floats, Need, Objective
from logit_lab.problem.referee import NOISE
from logit_lab.solvers.batch import Runner, evaluate
from logit_lab.solvers.engine import TAIL, Record, Rule
from logit_lab.solvers.protocol import Solver, Stop
from logit_lab.solvers.scipy_bridge import ScipyRunner, ScipySolver
from logit_lab.solvers.visits import Batch, Observer, Progress, Visits

#: Rises and falls are looked for in the points kept after this share of the budget.
LATE = 0.75
_COUNT_COLUMNS: dict[Need, str] = {
    "value": "n_values",
    "gradient": "n_grads",
    "hessian": "n_hessians",
    "information": "n_hessians",
}
_STOP_REASONS = pl.Series([reason.name.lower() for reason in Stop])


class Objectives(NamedTuple):
    """The part of a job that holds the data."""

    given: Objective
    #: The stable float64 objective in the data's own units.
    judged: Objective


@dataclass(frozen=True, eq=False)
class Job:
    """How to run any starts of one problem, solver and combination."""

    solver: Solver
    dim: int
    lanes: int
    dtype: str
    rule: Rule
    #: Coefficients from the solver's coordinates, if they differ.
    T: Floats | None
    #: Whether the solver is given the judged objective itself.
    unaltered: bool
    convex: bool

    def runner(self, objectives: Objectives) -> Runner | ScipyRunner:
        """Return what runs the solver."""
        if isinstance(self.solver, ScipySolver):
            return ScipyRunner(self.solver, objectives.given, self.dim, self.dtype)
        return Runner(self.solver, objectives.given, self.dim, self.lanes, self.dtype)

    @property
    def reports_for_itself(self) -> bool:
        """Whether the engine's records already hold the judged objective's values."""
        return self.unaltered and "value" in self.solver.needs

    def run(self, objectives: Objectives, starts: Floats, observer: Observer) -> Batch:
        """Return the runs from `starts`, with points in the data's units and the judged objective's values."""

        def measure(points: Floats) -> tuple[Floats, Floats]:
            at = evaluate(objectives.judged, self._to_data(points), ("value", "gradient"), self.lanes)
            return at.value, reduce(np.maximum, np.abs(at.gradient).T)

        observer.measure = None if self.reports_for_itself else measure
        inner = starts if self.T is None else _transform(starts, np.linalg.inv(self.T))
        ends, visits, used = self.runner(objectives).run(inner, self.rule, observer)
        if observer.located:
            visits = visits._replace(points=self._to_data(visits.points))
        return Batch(ends._replace(points=self._to_data(ends.points)), visits, used)

    def _to_data(self, points: Floats) -> Floats:
        points = points.astype(float, copy=False)
        return points if self.T is None else _transform(points, self.T)


class Chunk(NamedTuple):
    """The facts of some consecutive starts."""

    runs: pl.DataFrame
    traces: pl.DataFrame
    compile_seconds: float
    run_seconds: float


def _transform(points: Floats, T: Floats) -> Floats:
    # Not through BLAS, whose rounding may depend on a row's place in the batch.
    return np.asarray(np.einsum("sq,pq->sp", points, T))


def compute(
    job: Job,
    objectives: Objectives,
    starts: Floats,
    first: int,
    traced: NDArray[np.bool_],
    done: Progress | None = None,
) -> Chunk:
    """Run `starts`, which are numbered from `first`."""
    began = time.perf_counter()
    job.runner(objectives).compile()
    if not job.reports_for_itself:
        evaluate(objectives.judged, starts[:0], ("value", "gradient"), job.lanes)
    if not job.convex:
        evaluate(objectives.judged, starts[:0], ("gradient", "hessian"), job.lanes)
    compiled = time.perf_counter()

    budget, all_traced = job.rule.max_evals, traced.all()

    def keep(record: Record) -> NDArray[np.bool_] | bool:
        if all_traced:
            return True
        return np.asarray(traced[record.start.astype(int)] | (record.iteration == 0) | _is_late(record, budget))

    (end, beta), visits, used = job.run(objectives, starts, Observer(keep, done=done))
    record = visits.record
    start, iteration, stop = (
        record.start.astype(np.int64),
        record.iteration.astype(np.int64),
        end.stop.astype(np.uint32),
    )
    opens = np.concatenate([[True], start[1:] != start[:-1]])
    counts = dict.fromkeys(_COUNT_COLUMNS.values(), np.zeros(len(starts), np.int64))
    for need, uses in used.items():
        for part, price in objectives.given.price(need, job.dim).items():
            counts[_COUNT_COLUMNS[part]] = counts[_COUNT_COLUMNS[part]] + price * uses.astype(np.int64)
    runs = {
        "start": first + np.arange(len(starts)),
        "beta0": starts,
        "beta": beta,
        "stop_reason": _STOP_REASONS.gather(stop),
        "claimed": (stop == Stop.GTOL) | (stop == Stop.CONVERGED),
        "value0": record.value[opens],
        "value": end.value,
        "grad_norm": end.grad_norm,
        "iterations": end.iteration.astype(np.int64),
        "evaluations": end.evaluations.astype(np.int64),
        **counts,
        "period": end.period.astype(np.int64),
        "wavering": _wavering(visits, len(starts), budget),
        **_local_shape(job, objectives.judged, beta),
    }
    moved = opens | np.concatenate([[True], iteration[1:] != iteration[:-1]])
    due = job.rule.due(iteration) | (iteration == runs["iterations"].take(start))
    wanted = moved & due if all_traced else moved & due & traced[start]
    traces = pl.DataFrame(
        {
            "start": first + start,
            "iteration": iteration,
            "evaluations": record.evaluations.astype(np.int64),
            "value": record.value,
            "grad_norm": record.grad_norm,
        }
    )
    traces = traces if wanted.all() else traces.filter(wanted)
    return Chunk(pl.DataFrame(runs), traces, compiled - began, time.perf_counter() - compiled)


def _is_late(record: Record, budget: int) -> NDArray[np.bool_]:
    return np.asarray(record.evaluations > min(LATE * budget, max(budget - TAIL, budget / 2)))


def _wavering(visits: Visits, count: int, budget: int) -> NDArray[np.bool_]:
    """Return whether each run's value both rose and fell late in its budget."""
    late = np.flatnonzero(_is_late(visits.record, budget))
    start, value = visits.record.start[late].astype(np.intp), visits.record.value[late]
    with np.errstate(all="ignore"):
        change = np.where(start[1:] == start[:-1], np.diff(value) / np.abs(value[1:]), 0)
    return np.asarray(
        (np.bincount(start[1:], change > NOISE, count) > 0) & (np.bincount(start[1:], change < -NOISE, count) > 0)
    )


def _local_shape(job: Job, objective: Objective, points: Floats) -> dict[str, Floats]:
    """Return the Hessian's least eigenvalue at unit diagonal, and the fall that is left to a strict local minimum.

    Both are NaN where they do not apply, as on a convex problem.
    """
    curvature, fall = np.full((2, len(points)), np.nan)
    at_once = max(job.lanes, 2**22 // job.dim**2)
    for first in range(0, 0 if job.convex else len(points), at_once):
        at = evaluate(objective, points[first : first + at_once], ("gradient", "hessian"), job.lanes)
        with np.errstate(all="ignore"):
            diagonal = np.diagonal(at.hessian, axis1=1, axis2=2)
            unit = 1 / np.sqrt(np.where(diagonal == 0, 1, np.abs(diagonal)))
            H, g = at.hessian * unit[:, :, None] * unit[:, None], at.gradient * unit
            finite = np.flatnonzero(np.isfinite(H).all(axis=(1, 2)) & np.isfinite(g).all(axis=1))
            curvature[first + finite] = np.linalg.eigvalsh(H[finite])[:, 0]
            bowl = finite[curvature[first + finite] > 1e-12]
            step = np.linalg.solve(H[bowl], -g[bowl, :, None])[:, :, 0]
            # On a plateau the gradient is small too, but there the Hessian fades along Newton's step.
            ahead = evaluate(objective, at.point[bowl] + step * unit[bowl], ("gradient", "hessian"), job.lanes).hessian
            steady = (np.abs(np.diagonal(ahead, axis1=1, axis2=2) / diagonal[bowl] - 1) < 0.1).all(axis=1)
            fall[first + bowl[steady]] = -(g[bowl] * step).sum(axis=1)[steady] / 2
    return {"curvature": curvature, "fall": fall}
