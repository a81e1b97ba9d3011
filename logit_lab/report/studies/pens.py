"""One look for each solver and each outcome in every figure, and which curves share a panel."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from logit_lab.report.style import BLUE, DASHES, GREEN, GREY, INK, MARKERS, ORANGE, PALETTE, PURPLE, SKY, VERMILION

_HABITS = {"newton-damped": BLUE, "newton": VERMILION, "bfgs": GREEN, "optax:adam": ORANGE, "gd": PURPLE, "lbfgs": SKY}
MOST_PER_PANEL = 8

#: Each outcome's colour and hatching.
OUTCOME_LOOKS = {
    "solved": ("#1F4E79", ""),
    "no_optimum": ("#44AA99", ""),
    "local_minimum": (SKY, "oo"),
    "false_convergence": ("#882255", "xxx"),
    "overflow": (INK, "+++"),
    "cycling": ("#999933", "|||"),
    "oscillating": ("#F0E442", "\\\\\\"),
    "diverged": (VERMILION, "///"),
    "singular": (PURPLE, "..."),
    "stalled": (GREY, "---"),
    "out_of_budget": ("#D0D0D0", ""),
}


class Pen(NamedTuple):
    """How and where one arm's curve is drawn."""

    panel: str
    name: str
    colour: str
    dash: Any
    marker: str


def assign_pens(arms: Sequence[tuple[str, str, str]]) -> dict[str, Pen]:
    """Return a pen for each label, given every arm's label, solver and combination."""
    solvers, combinations = (list(dict.fromkeys(arm[k] for arm in arms)) for k in (1, 2))
    if len(solvers) == 1 and 1 < len(combinations) <= MOST_PER_PANEL:
        return {label: _pen(solvers[0], combination, combinations.index(combination)) for label, _, combination in arms}
    taken = {solver: PALETTE.index(_HABITS[solver]) for solver in solvers if solver in _HABITS}
    free: Iterator[int] = (k for k in count() if k not in taken.values())
    looks = {solver: taken[solver] if solver in taken else next(free) for solver in solvers}
    groups = _groups(solvers)
    return {
        label: _pen(", ".join(filter(None, (groups[solver], combination))), solver, looks[solver])
        for label, solver, combination in arms
    }


def _pen(panel: str, name: str, look: int) -> Pen:
    return Pen(panel, name, PALETTE[look % len(PALETTE)], DASHES[look % len(DASHES)], MARKERS[look % len(MARKERS)])


def _groups(solvers: list[str]) -> dict[str, str]:
    """Return a panel title for each solver: none if all fit one panel, else its family's or a numbered part."""
    if len(solvers) <= MOST_PER_PANEL:
        return dict.fromkeys(solvers, "")
    families = [solver.partition("(")[0] for solver in solvers]
    if len(set(families)) <= len(solvers) / 3 and max(map(families.count, families)) <= MOST_PER_PANEL:
        return dict(zip(solvers, families, strict=True))
    parts = -(-len(solvers) // MOST_PER_PANEL)
    return {solver: f"part {k * parts // len(solvers) + 1}" for k, solver in enumerate(solvers)}
