"""The simplex method of Nelder and Mead, as Lagarias and others state it (SIAM J. Optim. 9, 1998)."""

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from logit_lab.likelihood.objective import Evaluation, Need, Vector
from logit_lab.solvers.protocol import Solver, Step, Stop, stop_if


class Move(IntEnum):
    """What the pending proposal is."""

    #: A vertex of a new or shrunken simplex.
    VERTEX = 0
    REFLECT = 1
    EXPAND = 2
    OUTSIDE = 3
    INSIDE = 4


#: Where each move lies on the line from the centroid (0) away from the worst vertex (-1).
REACH = (0.0, 1.0, 2.0, 0.5, -0.5)


class Simplex(NamedTuple):
    """The vertices with their values, NaN until evaluated, and the last reflection."""

    vertices: Float[Array, "p+1 p"]
    values: Float[Array, " p+1"]
    move: Array
    reflected: Vector
    reflected_value: Array
    least: Array


@dataclass(frozen=True)
class NelderMead(Solver):
    """A simplex that reflects, expands, contracts and shrinks, from values alone."""

    #: The first simplex moves each coordinate by this share of itself, or by a 200th of this from zero.
    size: float = 0.05
    needs: ClassVar[tuple[Need, ...]] = ("value",)

    def init(self, start: Vector) -> Simplex:
        """Lay out the first simplex."""
        offsets = jnp.diag(self.size * jnp.where(start == 0, 1 / 200, start))
        vertices = jnp.vstack([start, start + offsets])
        infinity = jnp.full((), jnp.inf, start.dtype)
        return Simplex(vertices, jnp.full(len(vertices), jnp.nan, start.dtype), jnp.array(0), start, infinity, infinity)

    def step(self, state: Simplex, trial: Evaluation) -> Step:
        """Finish or continue the pending move. A point is accepted if it is the best so far."""
        vertices, values, move = state[:3]
        f = jnp.where(jnp.isfinite(trial.value), trial.value, jnp.inf)
        places, worst = jnp.arange(len(values)), jnp.argmax(values)
        second = jnp.where(places == worst, -jnp.inf, values).max()

        reflecting = move == Move.REFLECT
        follow_up = jnp.select(
            [f < values.min(), f < second, f < values[worst]], [Move.EXPAND, Move.REFLECT, Move.OUTSIDE], Move.INSIDE
        )
        undecided = reflecting & (follow_up != Move.REFLECT)
        shrink = ((move == Move.OUTSIDE) & (f > state.reflected_value)) | ((move == Move.INSIDE) & (f >= values[worst]))
        fall_back = (move == Move.EXPAND) & (f >= state.reflected_value)

        replaced = (
            (places == jnp.where(move == Move.VERTEX, jnp.argmax(jnp.isnan(values)), worst)) & ~undecided & ~shrink
        )
        vertices = jnp.where(replaced[:, None], jnp.where(fall_back, state.reflected, trial.point), vertices)
        values = jnp.where(replaced, jnp.where(fall_back, state.reflected_value, f), values)
        best = jnp.argmin(values)
        shrunk = jnp.where(shrink, (vertices + vertices[best]) / 2, vertices)
        collapsed = shrink & (shrunk == vertices).all()
        vertices, values = shrunk, jnp.where(shrink & (places != best), jnp.nan, values)

        pending = jnp.isnan(values)
        move = jnp.where(pending.any(), Move.VERTEX, jnp.where(undecided, follow_up, Move.REFLECT))
        away = vertices[jnp.argmax(values)]
        centroid = (vertices.sum(axis=0) - away) / (len(values) - 1)
        on_line = centroid + jnp.array(REACH, centroid.dtype)[move] * (centroid - away)
        new = Simplex(
            vertices,
            values,
            move,
            jnp.where(reflecting, trial.point, state.reflected),
            jnp.where(reflecting, f, state.reflected_value),
            jnp.minimum(f, state.least),
        )
        proposal = jnp.where(pending.any(), vertices[jnp.argmax(pending)], on_line)
        return Step(new, f < state.least, proposal, stop_if(collapsed, Stop.STALLED))
