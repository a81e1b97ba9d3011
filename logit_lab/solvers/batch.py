"""The engine's driver: feeds it starts, and keeps the end and the chosen iterations of each run."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from logit_lab.likelihood.objective import Evaluation, Floats, Need, Objective, cast
from logit_lab.solvers.compiling import Program, call, on_device, program
from logit_lab.solvers.engine import Lane, Queue, Record, Rule, advance, fresh_lane
from logit_lab.solvers.protocol import Solver, Stop

#: Says which accepted points to keep, from their start, iteration and evaluations.
Keep = Callable[[Floats, Floats, Floats], NDArray[np.bool_]]
#: The size of a batch's matrices, and of its log, in numbers.
MATRIX_ROOM, LOG_ROOM = 2**23, 2**18
#: The data values that one call may read: a second or so, which keeps Ctrl-C prompt.
CALL_WORK = 2**32


class Visits(NamedTuple):
    """Points that runs stood at, in order of start and iteration."""

    record: Record
    points: Floats

    @classmethod
    def gather(cls, parts: list[tuple[Floats, Floats]]) -> "Visits":
        """Return the visits in `parts`, each of which is stacked records and their points, in order of time."""
        fields, points = (
            np.concatenate([part[0] for part in parts], axis=1),
            np.concatenate([part[1] for part in parts]),
        )
        # NumPy sorts small integers by radix, in linear time.
        order = np.argsort(fields[0].astype(np.min_scalar_type(int(fields[0].max()))), kind="stable")
        return cls(Record(*fields.take(order, axis=1)), points.take(order, axis=0).astype(np.float64, copy=False))

    def ends(self) -> "Visits":
        """Return the last visit of each run."""
        last = np.flatnonzero(self.record.stop)
        return Visits(Record(*(field[last] for field in self.record)), self.points[last])


class Batch(NamedTuple):
    """What became of a batch of starts."""

    #: The accepted points that were kept, and each run's end, which may repeat the last of them.
    visits: Visits
    #: For each run, how often it used each of value, gradient and Hessian or information.
    used: dict[Need, Floats]

    @property
    def ends(self) -> Visits:
        """The end of each run."""
        return self.visits.ends()


def lane_count(solver: Solver, objective: Objective, dim: int) -> int:
    """Return the batch width: a power of two that depends on the problem, solver and device kind alone."""
    size = objective.size()
    state = jax.eval_shape(solver.init, np.zeros(dim, np.float32))
    per_lane = sum(leaf.size for leaf in jax.tree.leaves(state)) + dim
    per_lane += dim**2 * bool({"hessian", "information"} & {*solver.needs})
    if jax.default_backend() == "cpu":
        widest, room = (64 if size <= 2**17 else 32 if size <= 2**22 else 8), MATRIX_ROOM
    else:
        widest, room = (4096 if size <= 2**18 else 256), 32 * MATRIX_ROOM
    return min(widest, 1 << max(0, int(room // per_lane).bit_length() - 1))


class Runner:
    """A solver and an objective, ready to run starts at a fixed width and precision."""

    def __init__(self, solver: Solver, objective: Objective, dim: int, lanes: int, dtype: str = "float64") -> None:
        self.solver, self.objective = on_device(cast((solver, objective), dtype))
        self._queue = np.zeros((16 * lanes, dim), dtype)
        self._most = int(
            np.clip(min(LOG_ROOM // (lanes * (dim + 8)), CALL_WORK // (lanes * objective.size() + 1)), 1, 256)
        )
        self.lanes: Lane

    def _arguments(self, starts: Floats, first: int, rule: Rule) -> tuple[Any, ...]:
        waiting = starts[first : first + len(self._queue)]
        points = np.zeros_like(self._queue)
        with np.errstate(over="ignore"):
            points[: len(waiting)] = waiting
        queue = Queue(points, np.int64(first), np.int64(len(waiting)))
        return self.solver, self.objective, queue, Rule(np.float64(rule.gtol), np.float64(rule.max_evals))

    def compile(self) -> tuple[Program, Lane]:
        """Return the compiled loop, and idle lanes for it."""
        leaves, structure = jax.tree.flatten(self.solver)
        idle = _idle_lanes(
            structure,
            tuple(leaf.shape for leaf in leaves),
            len(self._queue) // 16,
            self._queue.shape[1],
            self._queue.dtype,
        )
        arguments = idle, *self._arguments(self._queue[:0], 0, Rule())
        loop = program(advance, arguments, most=self._most)
        loop.compile(*arguments)
        return loop, idle

    def run(
        self, starts: Floats, rule: Rule, keep: Keep | None = None, done: Callable[[int], None] | None = None
    ) -> Batch:
        """Run every start to its end, telling `done` how many more have finished now and then."""
        loop, lanes = self.compile()
        parts = []
        first = finished = 0
        while finished < len(starts):
            lanes, log = loop(lanes, *self._arguments(starts, first, rule))
            ticks, first = int(np.asarray(log.ticks)), first + int(np.asarray(log.taken))
            fields = np.asarray(log.records)[:ticks].transpose(1, 0, 2).reshape(len(Record._fields), -1)
            record = Record(*fields)
            live = record.start >= 0
            wanted = live & (record.stop != Stop.RUNNING)
            over = int(np.count_nonzero(wanted))
            if keep:
                wanted |= live & (record.accepted > 0) & keep(record.start, record.iteration, record.evaluations)
            rows = np.flatnonzero(wanted)
            parts.append(
                (fields.take(rows, axis=1), np.asarray(log.points).reshape(-1, starts.shape[1]).take(rows, axis=0))
            )
            finished += over
            if done:
                done(over)
        self.lanes = lanes
        visits = Visits.gather(parts)
        return Batch(visits, self._used(visits.ends().record))

    def _used(self, end: Record) -> dict[Need, Floats]:
        accepted = end.iteration + 1
        # No step is taken from a point at which the engine ends the run.
        idle = (end.accepted > 0) & ((end.stop == Stop.GTOL) | (end.stop == Stop.MAX_EVALS))
        return {
            need: end.evaluations if need in self.solver.needs_to_reject else accepted - (idle & (need != "gradient"))
            for need in self.solver.needs
        }


@lru_cache(maxsize=512)
def _idle_lanes(structure: Any, shapes: tuple[tuple[int, ...], ...], lanes: int, dim: int, dtype: Any) -> Lane:
    solver = jax.tree.unflatten(structure, [np.zeros(shape, dtype) for shape in shapes])
    with jax.enable_x64(True):
        lane = jax.eval_shape(fresh_lane, solver, np.zeros(dim, dtype), 0)
    return Lane(*on_device(jax.tree.map(lambda leaf: np.full((lanes, *leaf.shape), -1).astype(leaf.dtype), lane)))


def evaluate(objective: Objective, points: Floats, needs: tuple[Need, ...], lanes: int = 1) -> Evaluation:
    """Return the objective at any number of points, `lanes` at a time, so that one program serves."""
    groups = 1 if lanes == 1 else 16
    n, size = len(points), groups * lanes
    padded = np.zeros((max(1, -(-n // size)) * size, points.shape[1]), points.dtype)
    padded[:n] = points
    parts = [
        call(
            _evaluate_groups,
            objective,
            padded[at : at + size].reshape(groups, lanes, -1),
            np.int64(-(-min(size, n - at) // lanes)),
            needs=needs,
        )
        for at in range(0, len(padded), size)
    ]
    joined = jax.tree.map(
        lambda *each: np.concatenate([part.reshape(size, *part.shape[2:]) for part in each])[:n], *parts
    )
    return Evaluation(points, *joined)


def _evaluate_groups(objective: Objective, groups: Any, count: Any, *, needs: tuple[Need, ...]) -> Any:
    def one(points: Any) -> Any:
        return tuple(objective.evaluate(points, needs)[1:])

    def fill(k: Any, results: Any) -> Any:
        return jax.tree.map(lambda whole, part: whole.at[k].set(part), results, one(groups[k]))

    empty = jax.tree.map(
        lambda part: jax.numpy.zeros((len(groups), *part.shape), part.dtype), jax.eval_shape(one, groups[0])
    )
    return jax.lax.fori_loop(0, count, fill, empty)
