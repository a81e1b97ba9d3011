"""Verhulst's logistic growth, `SSlogis(t, Asym, xmid, scal)`, which needs no start."""

import numpy as np
from scipy.special import expit

from logit_lab.arrays import Floats
from logit_lab.data.formulas.expressions import FUNCTIONS, bind
from logit_lab.data.formulas.grammar import Call, Name, Node

#: The start is chosen on at most this many rows.
ENOUGH_ROWS = 500


def growth_arguments(tree: Node) -> tuple[Node, tuple[str, ...]] | None:
    """Return the time and the names of the three parameters, if `tree` is one plain Verhulst curve."""
    if not (isinstance(tree, Call) and tree.function == "SSlogis"):
        return None
    _, roles, required = FUNCTIONS["SSlogis"]
    given = bind(tree, roles, required)
    time, *parameters = (given[role] for role in roles)
    names = tuple(dict.fromkeys(node.name for node in parameters if isinstance(node, Name)))
    return (time, names) if len(names) == len(parameters) else None


def self_start(t: Floats, y: Floats, w: Floats) -> Floats:
    """Return the best (Asym, xmid, scal) on a grid of rising and falling curves. `Asym` enters linearly."""
    rows = np.flatnonzero(np.isfinite(t) & (w > 0))
    if not len(rows):
        return np.ones(3)
    rows = rows[np.argsort(t[rows])][:: -(-len(rows) // ENOUGH_ROWS)]
    t, y, w = t[rows], y[rows], w[rows]
    span = np.ptp(t) or 1.0
    middles = np.concatenate([np.quantile(t, np.linspace(0, 1, 21)), t[0] + span * np.linspace(-0.5, 1.5, 17)])
    widths = span * np.geomspace(0.01, 2, 12)
    xmid, scal = (grid.ravel() for grid in np.meshgrid(middles, np.concatenate([widths, -widths])))
    shape = expit((t - xmid[:, None]) / scal[:, None])
    cross, square = shape @ (w * y), shape**2 @ w
    best = np.argmax(cross**2 / square)
    return np.array([cross[best] / square[best], xmid[best], scal[best]])


def growth_quantities(Asym: float, xmid: float, scal: float) -> dict[str, tuple[float, Floats]]:
    """Return what the parameters mean for growth, each with its gradient in them."""
    return {
        "capacity": (Asym, np.array([1.0, 0, 0])),
        "rate": (1 / scal, np.array([0, 0, -1 / scal**2])),
        "time of fastest growth": (xmid, np.array([0, 1.0, 0])),
        "fastest growth": (Asym / (4 * scal), np.array([1 / (4 * scal), 0, -Asym / (4 * scal**2)])),
    }
