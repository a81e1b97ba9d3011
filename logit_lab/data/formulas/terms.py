"""R's term algebra: from the right side of a formula to an ordered list of terms."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from logit_lab.data.formulas.expressions import walk
from logit_lab.data.formulas.grammar import Call, Chain, Name, Node, Number, Prefix, Text, deparse, parse_formula
from logit_lab.data.formulas.limits import MOST_COLUMNS

MOST_PAIRS = 1_000_000

Term = frozenset[int]
"""The variables that a term multiplies, by their order of first appearance."""


@dataclass(frozen=True)
class Model:
    """An expanded formula. A variable is a column or a call; each is known by its deparsed label."""

    response: Node
    variables: dict[str, Node]
    terms: tuple[tuple[str, ...], ...]
    offsets: tuple[str, ...]
    intercept: bool
    removed: tuple[Name, ...]


def is_call(node: Node, function: str) -> bool:
    """Return whether a node calls the named function."""
    return isinstance(node, Call) and node.function == function


@lru_cache(maxsize=256)
def mentioned(formula: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the names written on the left of a formula, and those on the right."""
    parsed = parse_formula(formula)
    left, right = (
        tuple(node.name for node in walk(side) if isinstance(node, Name)) for side in (parsed.response, parsed.terms)
    )
    return left, right


@lru_cache(maxsize=256)
def expand(formula: str, dot: tuple[str, ...]) -> Model:
    """Return the terms of a formula in R's order, with smooths last as in mgcv. `dot` is what `.` stands for."""
    parsed = parse_formula(formula)
    algebra = _Algebra(dot)
    found = algebra.terms(parsed.terms, adding=True)
    labels, nodes = list(algebra.numbers), algebra.nodes
    for term in found:
        for node in (nodes[i] for i in term):
            if node == parsed.response:
                raise node.error(f"{deparse(node)} is the response, so it cannot also be a term.")
            if len(term) > 1 and isinstance(node, Call) and node.function in ("s", "offset"):
                raise node.error(f"{node.function}() cannot be part of an interaction.")
    found.sort(key=lambda term: (is_call(nodes[min(term)], "s"), len(term)))
    variables = {labels[i]: nodes[i] for i in sorted(set().union(*found))}
    offsets = tuple(label for label, node in variables.items() if is_call(node, "offset"))
    terms = tuple(tuple(labels[i] for i in sorted(term)) for term in found if labels[min(term)] not in offsets)
    if not terms and not algebra.intercept:
        raise parsed.terms.error("the formula leaves nothing to estimate: it has no terms and no intercept.")
    removed = tuple(n for label, n in zip(labels, nodes, strict=True) if isinstance(n, Name) and label not in variables)
    return Model(parsed.response, variables, terms, offsets, algebra.intercept, removed)


def full_codings(model: Model, factors: Collection[str]) -> list[set[str]]:
    """Return, for each term, the factors that get a column for every level rather than for all but the first.

    A factor drops its first level when the rest of the term is within an earlier term. Without an
    intercept, the first factor of the model keeps it.
    """
    earlier: dict[str, list[set[str]]] = {label: [] for label in model.variables}
    codings = []
    spanned = model.intercept
    for term in model.terms:
        members = set(term)
        present = [label for label in term if label in factors]
        full = set()
        for label in present:
            rest = members - {label}
            if rest and not any(rest <= other for other in min((earlier[r] for r in rest), key=len)):
                full.add(label)
        if present and not spanned:
            full.add(present[0])
            spanned = True
        codings.append(full)
        for label in term:
            earlier[label].append(members)
    return codings


class _Algebra:
    """One pass over a formula, which numbers the variables and notes the intercept as it meets them."""

    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.numbers: dict[str, int] = {}
        self.nodes: list[Node] = []
        self.intercept = True

    def terms(self, node: Node, adding: bool) -> list[Term]:
        match node:
            case Number(value) if value in (0, 1):
                self.intercept = (value == 1) == adding
                return []
            case Number() | Text():
                raise node.error(
                    f"{deparse(node)} is not a term. Arithmetic goes inside I(), and a column's name in backticks."
                )
            case Name("."):
                return [self._variable(Name(name, source=node.source, position=node.position)) for name in self.dot]
            case Prefix("(" | "+", operand):
                return self.terms(operand, adding)
            case Prefix("-", operand):
                self.terms(operand, not adding)
                return []
            case Chain(first, (("^", power),)):
                return self._power(self.terms(first, adding), power)
            case Chain(first, rest) if rest[0][0] in ("+", "-"):
                total = dict.fromkeys(self.terms(first, adding))
                for operator, operand in rest:
                    for term in self.terms(operand, adding == (operator == "+")):
                        if operator == "+":
                            total[term] = None
                        else:
                            total.pop(term, None)
                return _distinct(total, node)
            case Chain(first, rest) if all(operator in ("*", ":", "/", "%in%") for operator, _ in rest):
                left = self.terms(first, adding)
                for operator, operand in rest:
                    left = _combine(operator, left, self.terms(operand, adding), operand)
                return left
            case Chain(_, (("|", operand), *_)):
                raise operand.error('"|" marks a random effect, which is not supported. For "or", write I(a | b).')
        return [self._variable(node)]

    def _variable(self, node: Node) -> Term:
        number = self.numbers.setdefault(deparse(node), len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
        return frozenset([number])

    def _power(self, base: list[Term], power: Node) -> list[Term]:
        if not (isinstance(power, Number) and power.value >= 1 and power.value.is_integer()):
            raise power.error("a power of terms must be a whole number from 1 up. Arithmetic goes inside I().")
        result = base
        for _ in range(min(int(power.value), len(base)) - 1):
            result = _combine(":", base, result, power)
        return result


def _combine(operator: str, left: list[Term], right: list[Term], place: Node) -> list[Term]:
    if not left or not right:
        raise place.error(f'"{operator}" needs a term on each side. Arithmetic goes inside I().')
    if operator == "%in%":
        outer = Term().union(*right)
        return _distinct((term | outer for term in left), place)
    if operator == "/":
        outer = Term().union(*left)
        return _distinct([*left, *(term | outer for term in right)], place)
    if (pairs := len(left) * len(right)) > MOST_PAIRS:
        raise place.error(f"the formula crosses {pairs:,} pairs of terms, and the limit is {MOST_COLUMNS:,} terms.")
    crossed = _distinct((a | b for a in left for b in right), place)
    return crossed if operator == ":" else _distinct([*left, *right, *crossed], place)


def _distinct(terms: Iterable[Term], place: Node) -> list[Term]:
    distinct = list(dict.fromkeys(terms))
    if len(distinct) > MOST_COLUMNS:
        raise place.error(f"the formula has at least {len(distinct):,} terms, and the limit is {MOST_COLUMNS:,}.")
    return distinct
