"""A model's variables on one table: their values, and the rows in which all of them are known."""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import TypeVar

import numpy as np

from logit_lab.arrays import Floats, Mask
from logit_lab.data.formulas import bases, doubts
from logit_lab.data.formulas.expressions import bind
from logit_lab.data.formulas.grammar import Call, Name, Node, deparse
from logit_lab.data.formulas.scope import Scope
from logit_lab.data.formulas.terms import Model
from logit_lab.data.formulas.values import Basis, Constants, Factor, is_missing
from logit_lab.data.reading import cells
from logit_lab.data.reading.frames import label
from logit_lab.data.reading.tables import fold
from logit_lab.errors import InputError, unknown

Column = Floats | Factor | Basis
C = TypeVar("C", bound=Column)

# In a longer table, a numeric variable is computed again when it is needed, so that no second matrix builds up.
LONGEST_KEPT = 100_000


class Variables:
    """Evaluates variables, and tells a missing value, which drops its row, from a bad one, which is an error."""

    def __init__(self, scope: Scope, model: Model, levels: dict[str, list[str]] | None = None) -> None:
        self.scope = scope
        self.model = model
        self.levels = {} if levels is None else levels
        self.complete = np.ones(scope.n, dtype=bool)
        self.reads: dict[str, tuple[str, ...]] = {}
        self.gaps: dict[str, int] = {}
        self.values: dict[str, Column | None] = {}
        self.penalties: dict[str, Floats] = {}
        self._faults: list[tuple[str, Mask, Column, dict[str, None]]] = []

    def watch(self, name: str, compute: Callable[[], C]) -> C:
        """Return a variable's value, and note the rows that lack it."""
        scope = self.scope
        scope.reads, scope.inputs = {}, []
        value = compute()
        self.reads[name] = tuple(scope.reads)
        entries = _entries(value)
        good = np.isfinite(entries) if entries.ndim == 1 else np.isfinite(entries).all(axis=1)
        if not good.all():
            gaps = is_missing(value) & reduce(or_, map(is_missing, scope.inputs), np.zeros((), bool))
            self.complete &= ~gaps
            self.gaps[name] = int(gaps.sum())
            if (bad := ~good & ~gaps).any():
                self._faults.append((name, bad, value, scope.reads))
        return value

    def evaluate(self) -> None:
        """Evaluate the right side. After this `complete` is final, and factors have the model's levels."""
        scope = self.scope
        for name in self.model.variables:
            value = self.watch(name, lambda: self._compute(name))  # noqa: B023
            self.values[name] = None if scope.n > LONGEST_KEPT and isinstance(value, np.ndarray) else value
        self._raise_faults()
        for name, node in self.model.variables.items():
            if isinstance(factor := self.values[name], Factor):
                if scope.fitting:
                    self.levels[name] = self._levels_in_use(name, factor)
                self.values[name] = self._with_levels(name, factor)
            elif isinstance(node, Call) and node.function == "s":
                x = np.where(self.complete, self.numbers(name), np.nan)
                self.values[name], self.penalties[name] = bases.smooth(scope, node, x, self.complete)

    def numbers(self, name: str) -> Floats:
        """Return a numeric variable, for all rows."""
        value, self.scope.inputs = self.values[name], []
        return np.asarray(self._compute(name) if value is None else value)

    def by_row(self, node: Node) -> Column:
        """Return an expression that must have a value for each row."""
        found = self.scope.value(node)
        if isinstance(found, Basis):
            return found
        if isinstance(found, Constants) or (found.codes if isinstance(found, Factor) else found).ndim == 0:
            if isinstance(node, Name):
                raise node.error(self.scope.table.why_not_found(node.name))
            raise node.error(f"{deparse(node)} is a constant, but a value for each row is needed here.")
        return found

    def _compute(self, name: str) -> Column:
        scope, node = self.scope, self.model.variables[name]
        if isinstance(node, Call) and node.function == "offset":
            return np.broadcast_to(scope.numbers(bind(node, ("object",), 1)["object"]), scope.n)
        if isinstance(node, Call) and node.function == "s":
            inner = bases.smooth_input(node)
            return scope.numbers(inner, self.by_row(inner))
        value = self.by_row(node)
        if not scope.fitting:
            if name in self.levels:
                return scope.factor(node, value)
            return value if isinstance(value, Basis) else scope.numbers(node, value)
        if isinstance(value, Factor) and value.column is not None:
            doubts.check_labels(scope.table, value)
            doubts.check_spelling(scope.table, value)
        return value

    def _raise_faults(self) -> None:
        scope = self.scope
        for name, bad, value, reads in self._faults:
            if (rows := np.flatnonzero(bad & self.complete)).size:
                row = int(rows[0])
                found = _entries(value)[row]
                scope.reads = reads
                raise scope.not_finite(name, row, np.ravel(found)[np.argmin(np.isfinite(found))])
        if scope.fitting and not self.complete.any():
            name = max(self.gaps, key=self.gaps.__getitem__)
            raise InputError(
                f"{scope.table.name} has no complete rows: {name} is missing in {self.gaps[name]:,} of {scope.n:,}."
            )

    def _levels_in_use(self, name: str, factor: Factor) -> list[str]:
        counts = factor.counts(self.complete)
        levels = [level for level, count in zip(factor.levels, counts, strict=True) if count or factor.logical]
        if len(levels) < 2:
            raise self.model.variables[name].error(
                f'{self.scope.table.name}: {name} is "{levels[0]}" in every complete row, so it has no effect to '
                f'estimate. Leave it out (after a dot, with "- {name}").'
            )
        return levels

    def _with_levels(self, name: str, factor: Factor) -> Factor:
        levels = self.levels[name]
        if tuple(levels) == factor.levels:
            return factor
        labels = list(factor.levels)
        if not self.scope.fitting:
            known = set(levels)
            aliases = _aliases(levels) if factor.column is None and not known.issuperset(labels) else {}
            labels = [level if level in known else aliases.get(level, level) for level in labels]
            for level, new, count in zip(factor.levels, labels, factor.counts(self.complete), strict=True):
                if count and new not in known:
                    raise InputError(
                        f"{self.scope.table.where(factor.first_row(level))}: the model was fitted without this "
                        f"value of {name}: {unknown('level', level, levels)}"
                    )
        return factor.relabel(labels, levels)


def term_label(model: Model, term: tuple[str, ...]) -> str:
    """Return a term's label. A smooth goes by its variable alone, as in mgcv."""
    node = model.variables[term[0]]
    if isinstance(node, Call) and node.function == "s":
        return f"s({deparse(bases.smooth_input(node))})"
    return ":".join(term)


def _entries(value: Column) -> Floats:
    """Return numbers that are finite wherever a variable has a usable value."""
    if isinstance(value, Factor):
        return np.where(value.codes < 0, np.nan, 0.0)
    return value.matrix if isinstance(value, Basis) else value


def _aliases(levels: list[str]) -> dict[str, str]:
    """Return the level meant by a typed value: a file that holds only "01" and "02" is read as 1 and 2."""
    spellings: dict[str, list[str]] = {}
    for level in levels:
        if cells.is_number(level) and level.replace(".", "", 1).isdecimal():
            spellings.setdefault(label(float(level)), []).append(level)
        elif fold(level) in ("true", "false"):
            spellings.setdefault(level.upper(), []).append(level)
    return {typed: found[0] for typed, found in spellings.items() if len(found) == 1}
