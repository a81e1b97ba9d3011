"""SciPy's minimisers as contestants. They run on the host, with their own defaults and stopping rules."""

import threading
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from logit_lab.arrays import Floats
from logit_lab.errors import InputError, unknown
from logit_lab.likelihood.objective import Need, Objective, cast
from logit_lab.solvers.compiling import on_device, program
from logit_lab.solvers.engine import Record, Rule
from logit_lab.solvers.protocol import Solver, Stop
from logit_lab.solvers.visits import Batch, Observer

#: Each method, with the order of the derivatives that it takes.
METHODS = {
    "Nelder-Mead": 0, "Powell": 0, "COBYLA": 0, "COBYQA": 0, "CG": 1, "BFGS": 1, "L-BFGS-B": 1, "TNC": 1, "SLSQP": 1,
    "Newton-CG": 2, "dogleg": 2, "trust-ncg": 2, "trust-krylov": 2, "trust-exact": 2, "trust-constr": 2,
}  # fmt: skip
#: Warning filters are global, and these runs hold the interpreter lock anyway.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class ScipySolver(Solver):
    """A method of `scipy.optimize.minimize`, with exact derivatives where it takes them."""

    method: str
    options: tuple[tuple[str, Any], ...] = ()

    def minimize(self, start: Floats, functions: tuple[Callable[[Floats], Any], ...], callback: Any = None) -> Any:
        """Run from `start`, given functions for the value, gradient and Hessian."""
        from scipy.optimize import minimize

        given: dict[str, Any] = dict(zip(("fun", "jac", "hess"), functions[: METHODS[self.method] + 1], strict=False))
        return minimize(x0=start, callback=callback, **{"method": self.method, "options": dict(self.options), **given})


def by_name(name: str, options: dict[str, Any]) -> Solver:
    """Return `scipy:<name>` with `options`, after a run on a parabola has shown that SciPy takes them."""
    method = {known.casefold(): known for known in METHODS}.get(name.casefold())
    if method is None:
        raise InputError(unknown("solver", f"scipy:{name}", (f"scipy:{known}" for known in METHODS)))
    solver = ScipySolver(method, tuple(options.items()))
    if options:
        with _ONE_AT_A_TIME, warnings.catch_warnings():
            warnings.filterwarnings("error", "Unknown solver options")
            try:
                solver.minimize(np.ones(2), (lambda x: x @ x, lambda x: 2 * x, lambda x: 2 * np.eye(2)))
            except (TypeError, ValueError, Warning) as error:
                raise InputError(f"scipy:{name}: {error}") from None
    return solver


def _at_one_point(objective: Objective, point: Any, *, need: Need) -> Any:
    return getattr(objective.evaluate(point[None], (need,)), need)[0]


class ScipyRunner:
    """Runs a `ScipySolver`, and reports as the engine's `Runner` does."""

    def __init__(self, solver: ScipySolver, objective: Objective, dim: int, dtype: str = "float64") -> None:
        self.solver, self.objective, self._dtype = solver, on_device(cast(objective, dtype)), dtype
        self._example = self.objective, np.zeros(dim, dtype)
        needs: tuple[Need, ...] = ("value", "gradient", "hessian")
        self._programs = {
            need: program(_at_one_point, self._example, need=need) for need in needs[: METHODS[solver.method] + 1]
        }

    def compile(self) -> None:
        """Compile the objective and its derivatives."""
        for each in self._programs.values():
            each.compile(*self._example)

    def run(self, starts: Floats, rule: Rule, observer: Observer, order: Any = None) -> Batch:
        """Run every start, in their own order. Of `rule`, only what to log applies."""
        counts = []
        for index, start in enumerate(starts):
            with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
                record, path, calls = self._run_one(index, start)
            observer.see(record._replace(start=np.where(rule.notable(record), index, -1)), path[:, :, None])
            counts.append(calls)
        used = {need: np.array([calls[need] for calls in counts], float) for need in self._programs}
        return Batch(observer.ends(), used)

    def _run_one(self, index: int, start: Floats) -> tuple[Record, Floats, Counter[str]]:
        calls: Counter[str] = Counter()
        path, spent, latest = [start], [1], [b""]

        def function(need: Need) -> Callable[[Floats], Any]:
            def at(point: Floats) -> Any:
                calls[need] += 1
                # A value and its derivatives at one point are one evaluation, as on the engine.
                calls["points"] += point.tobytes() != latest[0]
                latest[0] = point.tobytes()
                result = np.array(self._programs[need](self.objective, point.astype(self._dtype)), np.float64)
                calls["non-finite"] = not np.isfinite(result).all()
                return result

            return at

        def visit(point: Floats, *_: Any) -> None:
            if np.isfinite(point).all() and (point != path[-1]).any():
                path.append(np.array(point))
                spent.append(calls["points"])

        try:
            result = self.solver.minimize(start, tuple(map(function, self._programs)), visit)
        except (ValueError, ArithmeticError):
            stop = Stop.NON_FINITE if calls["non-finite"] else Stop.SINGULAR
        else:
            visit(result.x)
            stop = _reason(result, bool(calls["non-finite"]))
        spent[-1] = calls["points"]
        steps, zero = np.arange(len(path)), np.zeros(len(path), int)
        stops, unknown_here = (steps == steps[-1]) * stop.value, zero * np.nan
        record = Record(zero + index, stops, zero + 1, steps, np.array(spent), zero, unknown_here, unknown_here)
        return record, np.array(path), calls


def _reason(result: Any, non_finite: bool) -> Stop:
    message = str(result.message).lower()
    if result.success:
        return Stop.CONVERGED
    if non_finite or not np.isfinite(result.fun):
        return Stop.NON_FINITE
    if "max" in message or "limit" in message:
        return Stop.MAX_EVALS
    return Stop.SINGULAR if "linalg" in message or "singular" in message else Stop.STALLED
