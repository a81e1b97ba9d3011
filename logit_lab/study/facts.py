"""Running a chunk of starts, and writing down the facts from which each run is judged."""

import time
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from logit_lab.likelihood.objective import Floats, Need, Objective, cast
from logit_lab.problem.referee import NOISE
from logit_lab.solvers.batch import Runner, evaluate
from logit_lab.solvers.compiling import on_device
from logit_lab.solvers.engine import TAIL, Record, Rule
from logit_lab.solvers.protocol import Solver, Stop
from logit_lab.solvers.scipy_bridge import ScipyRunner, ScipySolver
from logit_lab.solvers.visits import Observer, Progress, Visits
from logit_lab.study.starts import StartSet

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

    @property
    def reports_for_itself(self) -> bool:
        """Whether the engine's records already hold the judged objective's values."""
        return self.unaltered and "value" in self.solver.needs


class Task(NamedTuple):
    """Some consecutive starts of a job."""

    job: Job
    objectives: Objectives
    starts: StartSet
    #: The number of the first.
    first: int = 0


class Chunk(NamedTuple):
    """The facts of some consecutive starts."""

    runs: pl.DataFrame
    traces: pl.DataFrame
    compile_seconds: float
    run_seconds: float


def _transform(points: Floats, T: Floats | None) -> Floats:
    # Not through BLAS, whose rounding may depend on a row's place in the batch.
    return points if T is None else np.asarray(np.einsum("sq,pq->sp", points, T))


def compute(task: Task, done: Progress | None = None) -> Chunk:
    """Run a task."""
    return trace(task, done)[0]


def trace(task: Task, done: Progress | None = None, located: bool = False) -> tuple[Chunk, Visits]:
    """Run a task, and return its visits too. Points are in the data's units, and values the judged objective's."""
    began = time.perf_counter()
    job, (given, judged), (starts, distance, traced, *_), first = task
    runner = (
        ScipyRunner(job.solver, given, job.dim, job.dtype)
        if isinstance(job.solver, ScipySolver)
        else Runner(job.solver, on_device(cast(given, job.dtype)), job.dim, job.lanes, job.dtype)
    )
    runner.compile()
    if not job.reports_for_itself:
        evaluate(judged, starts[:0], ("value", "gradient"), job.lanes)
    if not job.convex:
        evaluate(judged, starts[:0], ("gradient", "hessian"), job.lanes)
    compiled = time.perf_counter()

    budget, all_traced = job.rule.max_evals, traced.all()

    def keep(record: Record) -> NDArray[np.bool_] | bool:
        if all_traced:
            return True
        return np.asarray(traced[record.start] | (record.iteration == 0) | _is_late(record, budget))

    def measure(points: Floats) -> tuple[Floats, Floats]:
        at = evaluate(judged, _transform(points, job.T), ("value", "gradient"), job.lanes)
        return at.value, reduce(np.maximum, np.abs(at.gradient).T)

    observer = Observer(keep, None if job.reports_for_itself else measure, located, done)
    inner = _transform(starts, None if job.T is None else np.linalg.inv(job.T))
    # Far starts take longest. If they go first, the lanes run dry at nearly the same time.
    (end, points), used = runner.run(inner, job.rule, observer, np.argsort(-distance))
    visits, beta, stop = observer.visits(), _transform(points, job.T), end.stop.astype(np.uint32)
    start, iteration = visits.start, visits.iteration
    opens = np.concatenate([[True], start[1:] != start[:-1]])
    counts = dict.fromkeys(_COUNT_COLUMNS.values(), np.zeros(len(starts), np.int64))
    for need, uses in used.items():
        for part, price in given.price(need, job.dim).items():
            counts[_COUNT_COLUMNS[part]] = counts[_COUNT_COLUMNS[part]] + price * uses.astype(np.int64)
    runs = {
        "start": first + np.arange(len(starts)),
        "beta0": starts,
        "beta": beta,
        "stop_reason": _STOP_REASONS.gather(stop),
        "claimed": (stop == Stop.GTOL) | (stop == Stop.CONVERGED),
        "value0": visits.value[opens],
        "value": end.value,
        "grad_norm": end.grad_norm,
        "iterations": end.iteration.astype(np.int64),
        "evaluations": end.evaluations.astype(np.int64),
        **counts,
        "period": end.period.astype(np.int64),
        "wavering": _wavering(visits, len(starts), budget),
        **_local_shape(job, judged, beta),
    }
    moved = opens | np.concatenate([[True], iteration[1:] != iteration[:-1]])
    due = job.rule.due(iteration) | (iteration == end.iteration.take(start))
    wanted = moved & due if all_traced else moved & due & traced[start]
    traces = pl.DataFrame(
        {
            "start": np.add(start, first, dtype=np.int64),
            "iteration": iteration.astype(np.int64),
            "evaluations": visits.evaluations.astype(np.int64),
            "value": visits.value,
            "grad_norm": visits.grad_norm,
        }
    )
    traces = traces if wanted.all() else traces.filter(wanted)
    chunk = Chunk(pl.DataFrame(runs), traces, compiled - began, time.perf_counter() - compiled)
    return chunk, visits._replace(points=_transform(visits.points, job.T)) if located else visits


def _is_late(record: Record | Visits, budget: int) -> NDArray[np.bool_]:
    return np.asarray(record.evaluations > min(LATE * budget, max(budget - TAIL, budget / 2)))


def _wavering(visits: Visits, count: int, budget: int) -> NDArray[np.bool_]:
    """Return whether each run's value both rose and fell late in its budget."""
    late = np.flatnonzero(_is_late(visits, budget))
    start, value = visits.start[late], visits.value[late]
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
