"""The model matrix: each term's columns, named and ordered as by R's `model.matrix`, written in place."""

import math
from itertools import product
from typing import NamedTuple, cast

import numpy as np

from logit_lab.arrays import Floats, Indices
from logit_lab.data.columns import Columns
from logit_lab.data.formulas.limits import check_size
from logit_lab.data.formulas.terms import full_codings
from logit_lab.data.formulas.values import Basis, Factor
from logit_lab.data.formulas.variables import Variables, term_label

INTERCEPT = "(Intercept)"
#: From this many cells on, a copy of the table's numbers is worth avoiding.
LARGE = 2**19


class Matrix(NamedTuple):
    """The columns of a model, with their names and each term's share of them."""

    X: Floats
    columns: tuple[str, ...]
    terms: dict[str, slice]
    offset: Floats | None


def assemble(variables: Variables, rows: Indices | slice, n: int, borrow: bool = False) -> Matrix:
    """Return the matrix for `n` rows of the table. What it holds for an incomplete row is arbitrary.

    If it may `borrow`, a large matrix is `Columns`, which stands in for an array.
    """
    model = variables.model
    suffixes = [
        [_suffixes(variables, name, name in full) for name in term]
        for term, full in zip(model.terms, full_codings(model, variables.levels), strict=True)
    ]
    widths = [math.prod(map(len, parts)) for parts in suffixes]
    check_size("the design", n, model.intercept + sum(widths))

    borrow &= n * (model.intercept + sum(widths)) >= LARGE
    borrowed = {term for term in model.terms if borrow and _is_plain(variables, term)}
    X = np.zeros((n, model.intercept + sum(widths) - len(borrowed)), order="F")
    X[:, : int(model.intercept)] = 1
    sources: dict[int, Floats] = {}
    columns = [INTERCEPT] * model.intercept
    terms: dict[str, slice] = {}
    for term, parts, width in zip(model.terms, suffixes, widths, strict=True):
        label = term_label(model, term)
        if label in terms:
            raise model.variables[term[0]].error(f"the formula has {label} twice.")
        terms[label] = block = slice(len(columns), len(columns) + width)
        if len(term) == 1:
            columns += [label + suffix for suffix in parts[0]]
        else:
            named = [[name + suffix for suffix in part] for name, part in zip(term, parts, strict=True)]
            columns += [":".join(reversed(names)) for names in product(*reversed(named))]
        if term in borrowed:
            sources[block.start] = variables.numbers(term[0])
        else:
            own = X[:, block.start - len(sources) : block.stop - len(sources)]
            _write(own, variables, term, [len(part) for part in parts], rows)
    if borrowed:
        written = iter(X.T)
        every = [(sources[j], rows) if j in sources else (next(written), slice(None)) for j in range(len(columns))]
        X = cast(Floats, Columns(every, n))
    offsets = [variables.numbers(name)[rows] for name in model.offsets]
    return Matrix(X, _distinct(columns), terms, np.sum(offsets, axis=0) if offsets else None)


def _is_plain(variables: Variables, term: tuple[str, ...]) -> bool:
    return len(term) == 1 and not isinstance(variables.values[term[0]], Factor | Basis)


def _suffixes(variables: Variables, name: str, full: bool) -> tuple[str, ...]:
    value = variables.values[name]
    if isinstance(value, Factor):
        return value.levels if full else value.levels[1:]
    return value.suffixes if isinstance(value, Basis) else ("",)


def _write(
    block: Floats, variables: Variables, term: tuple[str, ...], widths: list[int], rows: Indices | slice
) -> None:
    """Fill a term's columns, the first variable varying fastest.

    The factors of a term pick one cell of each row, so the work does not grow with their levels.
    """
    numeric: list[list[tuple[int, Floats]]] = []
    coded: list[tuple[int, Indices]] = []
    stride = 1
    for name, width in zip(term, widths, strict=True):
        value = variables.values[name]
        if isinstance(value, Factor):
            coded.append((stride, value.codes[rows] - (len(value.levels) - width)))
        elif isinstance(value, Basis):
            numeric.append([(j * stride, value.matrix[:, j]) for j in range(width)])
        else:
            numeric.append([(0, variables.numbers(name))])
        stride *= width
    if coded:
        hit = np.flatnonzero(np.logical_and.reduce([codes >= 0 for _, codes in coded]))
        cell = sum(stride * codes[hit] for stride, codes in coded)
    for choice in product(*numeric):
        j = sum(shift for shift, _ in choice)
        values = choice[0][1][rows] if choice else np.ones(len(block))
        for _, column in choice[1:]:
            values = values * column[rows]
            if (overflow := np.isinf(values) & variables.complete[rows]).any():
                variables.scope.reads = {c: None for name in term for c in variables.reads[name]}
                row = np.arange(variables.scope.n)[rows][overflow.argmax()]
                raise variables.scope.not_finite(":".join(term), int(row), values[overflow][0])
        if coded:
            block[hit, cell + j] = values[hit]
        else:
            block[:, j] = values


def _distinct(columns: list[str]) -> tuple[str, ...]:
    """Return the names with repeats numbered: level "1" of a factor x would be taken for a column x1."""
    taken = set(columns)
    if len(taken) == len(columns):
        return tuple(columns)
    names: dict[str, None] = {}
    for name in columns:
        copy, free = 0, name
        while free in names or (copy and free in taken):
            copy += 1
            free = f"{name}.{copy}"
        names[free] = None
    return tuple(names)
