"""One run of damped Newton on the engine, carried on until rounding error is all that is left."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from logit_lab.arrays import Floats
from logit_lab.likelihood.altered import Affine
from logit_lab.likelihood.firth import Firth
from logit_lab.likelihood.objective import Evaluation, Need, Objective, Vector
from logit_lab.solvers.batch import Runner
from logit_lab.solvers.bfgs import BFGS
from logit_lab.solvers.descent import Descent
from logit_lab.solvers.engine import Rule
from logit_lab.solvers.newton import DampedNewton
from logit_lab.solvers.protocol import Step, Stop, stop_if
from logit_lab.solvers.sharing import SharingRunner

#: A squared Newton decrement below this share of the value leaves no digit to gain.
EXACT = 1e-22
#: From this many data values on, it pays to compile more programs in order to save passes over them.
LARGE = 2**19
#: Up to this many multiplications, the Hessian of Firth's penalty is cheap enough to use.
CHEAP_HESSIAN = 2e8
#: From this much work on, in data values read, a pass outlasts the waking of other threads.
SHARED, MOST_SHARES = 3e6, 16


@dataclass(frozen=True)
class Refining(DampedNewton):
    """Damped Newton that keeps its last Hessian, and stops on the Newton decrement, which has no units."""

    shift: float = 1e-15
    tolerance: float = EXACT
    #: A squared decrement that is small enough whatever the value.
    enough: float = 0.0

    def blank(self, start: Vector) -> Array:
        """Make room for the Hessian."""
        return jnp.zeros((len(start), len(start)))

    def learn(self, state: Descent, trial: Evaluation, accept: Array) -> Array:
        """Keep the Hessian at the current point."""
        return jnp.where(accept, trial.hessian, state.memory)

    def left(self, before: Descent, now: Descent) -> Any:
        """Return the squared decrement that the stopping rule reads."""
        return -now.search.origin.slope

    def step(self, state: Descent, trial: Evaluation) -> Step:
        """Step as damped Newton does, and stop where the next step would gain nothing."""
        step = super().step(state, trial)
        new = step.state
        flat = self.left(state, new) <= self.tolerance * jnp.abs(new.search.origin.value) + self.enough
        still = jnp.abs(new.direction).max() <= 1e-14 * jnp.abs(new.point).max()
        return step._replace(stop=stop_if(step.accept & (flat | still), Stop.CONVERGED, step.stop))


@dataclass(frozen=True)
class Scoring(Refining):
    """The same with the expected information, for objectives whose Hessian is dear."""

    needs: ClassVar[tuple[Need, ...]] = ("value", "gradient", "information")


@dataclass(frozen=True)
class Whitened(Refining):
    """The same with BFGS in place of Hessians, for coordinates in which the Hessian is about the identity."""

    needs: ClassVar[tuple[Need, ...]] = ("value", "gradient")

    def blank(self, start: Vector) -> Array:
        """Begin with the identity as the inverse Hessian."""
        return BFGS().blank(start)

    def learn(self, state: Descent, trial: Evaluation, accept: Array) -> Array:
        """Update the inverse Hessian."""
        return BFGS().learn(state, trial, accept)

    def direction(self, memory: Any, at: Evaluation) -> Vector:
        """Return the quasi-Newton step."""
        return BFGS().direction(memory, at)


@dataclass(frozen=True)
class Approaching(Whitened):
    """The same, for a caller that takes the last step and evaluates its end itself."""

    def left(self, before: Descent, now: Descent) -> Any:
        """Return what that step will leave, if it gains as much as the one before."""
        last, decrement = -before.search.origin.slope, -now.search.origin.slope
        return jnp.where(last > decrement, decrement**2 / last, decrement)


def has_dear_hessian(objective: Objective, dim: int) -> bool:
    """Return whether a Hessian costs so much that a fit must do without it."""
    return isinstance(objective, Firth) and objective.size() * dim**2 > CHEAP_HESSIAN


class Refined(NamedTuple):
    """Where a run ended, with the Newton step that it would take next."""

    point: Floats
    value: float
    hessian: Floats
    step: Floats
    #: The squared Newton decrement: twice the decrease that `step` promises.
    decrement: float
    iterations: int

    @property
    def converged(self) -> bool:
        """Whether the step that is left is negligible."""
        still = np.abs(self.step).max(initial=0) <= 1e-10 * np.abs(self.point).max(initial=0)
        return bool(np.isfinite(self.value) and (self.decrement <= 1e-11 * abs(self.value) or still))


def refine(objective: Objective, start: Floats, solver: Refining = Refining(), max_evals: int = 500) -> Refined:
    """Return the end of one run from `start`."""
    lanes = _runner(solver, objective, len(start)).run_one(start, Rule(gtol=-1, max_evals=max_evals))
    end, state = lanes.record, lanes.state
    parts = lanes.point, state.memory, state.direction, state.search.origin.slope, end.value, end.stop, end.iteration
    point, hessian, step, slope, value, stop, iterations = (np.asarray(part)[..., 0] for part in parts)
    return Refined(
        point, np.nan if stop == Stop.NON_FINITE else float(value), hessian, step, -float(slope), int(iterations)
    )


def _runner(solver: Refining, objective: Objective, dim: int) -> Runner:
    """Return a runner on one core or, for large data, on several. Their number does not change the rounding."""
    work = objective.size() * (1 + dim / 8 * solver.reads_curvature)
    count = min(MOST_SHARES, 2 << int(work // (8 * SHARED)).bit_length())
    if work >= SHARED and (shares := objective.shares(count)):
        return SharingRunner(solver, shares, dim)
    return Runner(solver, objective, dim, lanes=1)


def refine_by_gradients(objective: Objective, start: Floats, H: Floats, solver: Whitened, max_evals: int) -> Refined:
    """Return the end of a run that computes no Hessian, from where the Hessian is about the positive definite `H`."""
    values, vectors = np.linalg.eigh(H)
    W = vectors / np.sqrt(np.maximum(values, 1e-15 * values[-1]))
    end = refine(Affine(objective, W, start), 0 * start, solver, max_evals)
    return end._replace(point=start + W @ end.point, hessian=H, step=W @ end.step)
