"""Newton's method: as in the textbook, as Fisher scoring, and made safe by a line search."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp

from logit_lab.likelihood.objective import Evaluation, Need, Vector
from logit_lab.solvers.algebra import solve, solve_positive
from logit_lab.solvers.descent import LineSearchSolver
from logit_lab.solvers.protocol import Solver, Step, Stop, move, stop_if


@dataclass(frozen=True)
class Newton(Solver):
    """Full Newton steps, with no safeguard."""

    #: Use the pseudo-inverse, so that a singular Hessian does not end the run.
    pinv: bool = False
    needs: ClassVar[tuple[Need, ...]] = ("gradient", "hessian")

    def step(self, state: Any, trial: Evaluation) -> Step:
        """Propose `x - H^-1 g`."""
        if self.pinv:
            step = jnp.linalg.pinv(trial.hessian, hermitian=True) @ -trial.gradient
            singular = ~jnp.isfinite(step).all()
        else:
            step, singular = solve(trial.hessian, -trial.gradient)
        moved = move(trial, step)
        return moved._replace(stop=stop_if(singular, Stop.SINGULAR, moved.stop))


@dataclass(frozen=True)
class IRLS(Newton):
    """Iterated weighted least squares: Newton's steps with the expected information."""

    needs: ClassVar[tuple[Need, ...]] = ("gradient", "information")


@dataclass(frozen=True)
class DampedNewton(LineSearchSolver):
    """Newton directions with a Wolfe line search and a small diagonal shift."""

    #: The share by which the Hessian's diagonal is raised. Free of units, unlike a multiple of I.
    shift: float = 1e-10
    needs: ClassVar[tuple[Need, ...]] = ("value", "gradient", "hessian")

    def direction(self, memory: Any, at: Evaluation) -> Vector:
        """Return `-(H + shift |diag H|)^-1 g`."""
        H = at.hessian
        return solve_positive(jnp.where(jnp.eye(len(H), dtype=bool), H + self.shift * jnp.abs(H), H), -at.gradient)
