"""What is kept of a batch of runs: each one's end, and some of the points on its way."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from logit_lab.likelihood.objective import Floats, Need
from logit_lab.solvers.engine import Record, Rule
from logit_lab.solvers.protocol import Stop

#: Is told, now and then, how many more runs have finished.
Progress = Callable[[int], None]


class Visits(NamedTuple):
    """Points that runs stood at, in order of start and iteration."""

    record: Record
    points: Floats


class Batch(NamedTuple):
    """What became of a batch of starts."""

    ends: Visits
    #: The accepted points that were kept, and each run's end, which may repeat the last of them.
    visits: Visits
    #: For each run, how often it used each of value, gradient and Hessian or information.
    used: dict[Need, Floats]


@dataclass
class Observer:
    """Picks visits from the log of one batch, as it comes."""

    #: Picks among the notable records that do not end a run. By default none is kept.
    keep: Callable[[Record], NDArray[np.bool_] | bool] | None = None
    #: Gives the value and gradient norm to record at some points, in place of the solver's own.
    measure: Callable[[Floats], tuple[Floats, Floats]] | None = None
    #: Whether visits other than the ends keep their coordinates.
    located: bool = False
    done: Progress | None = None
    _ends: list[Visits] = field(default_factory=list)
    _kept: list[Visits] = field(default_factory=list)

    def see(self, rule: Rule, record: Record, points: Floats) -> int:
        """Take in some rows of the log, in order of time, and return how many runs end in them."""
        rows = np.flatnonzero(
            rule.notable(record) & ((record.stop != Stop.RUNNING) | (self.keep(record) if self.keep else False))
        )
        record = Record(*(column.take(rows) for column in record))
        if self.measure and len(rows):
            value, grad_norm = self.measure(points.take(rows, axis=0))
            record = record._replace(value=value, grad_norm=grad_norm)
        last = np.flatnonzero(record.stop)
        self._ends.append(Visits(Record(*(column.take(last) for column in record)), points.take(rows[last], axis=0)))
        if self.keep:
            self._kept.append(Visits(record, (points if self.located else points[:, :0]).take(rows, axis=0)))
        if self.done:
            self.done(len(last))
        return len(last)

    def visits(self) -> tuple[Visits, Visits]:
        """Return the ends, and all that was kept."""
        ends = _in_order(self._ends)
        return ends, _in_order(self._kept) if self.keep else ends


def _in_order(parts: list[Visits]) -> Visits:
    columns = list(zip(*(part.record for part in parts), strict=True))
    start = np.concatenate(columns[0])
    # NumPy sorts small integers by radix, in linear time.
    order = np.argsort(start.astype(np.min_scalar_type(int(start.max()))), kind="stable")
    points = np.concatenate([part.points for part in parts], dtype=float)
    return Visits(Record(*(np.concatenate(column).take(order) for column in columns)), points.take(order, axis=0))
