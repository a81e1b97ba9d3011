"""The syntax of R's formulas and expressions: text to a tree, and back."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cache, lru_cache

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from logit_lab.errors import InputError, printable

LONGEST_TEXT = 200_000
DEEPEST_NESTING = 100
CARET_CONTEXT = 60

# A name may hold any character outside ASCII, but not the spaces and punctuation that word processors put in.
_FOREIGN = r"[^\x00-\xa9\xab-\xb4\xb6-\xb9\xbb-\xbf\xd7\xf7\u2000-\u206f\u2190-\u22ff\u3000-\u3004\uff00-\uff20\uff5e]"
NAME = rf"(?!\.[0-9])(?:[A-Za-z._]|{_FOREIGN})(?:[A-Za-z0-9._]|{_FOREIGN})*"

GRAMMAR = rf"""
formula: either "~" either
expression: either
?either: both (OR both)*
?both: negation (AND negation)*
?negation: comparison | NOT negation -> prefix
?comparison: sum (COMPARE sum)?
?sum: product (SIGN product)*
?product: special (TIMES special)*
?special: colon (SPECIAL colon)*
?colon: signed (COLON signed)*
?signed: power | SIGN signed -> prefix
?power: atom (POWER signed)?
?atom: NUMBER | TEXT | NAME | QUOTED
     | OPEN either ")" -> prefix
     | NAME OPEN (argument ("," argument)*)? ")" -> call
argument: (NAME "=")? either

OR: "|"
AND: "&"
NOT: "!"
COMPARE.2: /[<>=!]=|[<>]/
SIGN: "+" | "-"
TIMES: "*" | "/"
SPECIAL: "%in%" | "%%" | "%/%"
COLON: ":"
POWER.2: "^" | "**"
OPEN: "("
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?L?/
TEXT: /"(\\.|[^"\\])*"|'(\\.|[^'\\])*'/
QUOTED: /`(\\.|[^`\\])+`/
NAME: /{NAME}/
%ignore /\s+/
"""


@dataclass(frozen=True)
class Node:
    """A piece of an expression. Equality ignores where it was written."""

    source: str = field(default="", compare=False, repr=False, kw_only=True)
    position: int = field(default=0, compare=False, repr=False, kw_only=True)

    def error(self, message: str) -> InputError:
        """Return an error that points at this piece."""
        return InputError(message + _caret(self.source, self.position))


@dataclass(frozen=True)
class Number(Node):
    """A literal number."""

    value: float


@dataclass(frozen=True)
class Text(Node):
    """A literal in quotes."""

    value: str


@dataclass(frozen=True)
class Name(Node):
    """A column, a parameter, a constant, or the dot."""

    name: str


@dataclass(frozen=True)
class Call(Node):
    """A function and its arguments, each tagged with its keyword or None."""

    function: str
    arguments: tuple[Node, ...]
    tags: tuple[str | None, ...]


@dataclass(frozen=True)
class Prefix(Node):
    """A sign, a negation, or with the operator "(" a pair of brackets."""

    operator: str
    operand: Node


@dataclass(frozen=True)
class Chain(Node):
    """Operators of one precedence, applied from the left. It is flat, so that a long sum needs no recursion."""

    first: Node
    rest: tuple[tuple[str, Node], ...]


@dataclass(frozen=True)
class Formula:
    """The two sides of a `~`."""

    text: str
    response: Node
    terms: Node


@lru_cache(maxsize=256)
def parse_formula(text: str) -> Formula:
    """Return the tree of `response ~ terms`."""
    return Formula(text, *_parse(text, "formula"))


@lru_cache(maxsize=256)
def parse_expression(text: str) -> Node:
    """Return the tree of an expression without a `~`."""
    return _parse(text, "expression")[0]


def children(node: Node) -> tuple[Node, ...]:
    """Return the direct parts of a node, in the order written."""
    match node:
        case Call():
            return node.arguments
        case Prefix():
            return (node.operand,)
        case Chain():
            return (node.first, *(operand for _, operand in node.rest))
    return ()


def deparse(node: Node) -> str:
    """Return the text that R prints for a tree."""
    match node:
        case Number(value):
            return _number(value)
        case Text(value):
            return _enclose(value, '"')
        case Name(name):
            return quote(name)
        case Prefix(operator, operand):
            return operator + deparse(operand) + (")" if operator == "(" else "")
        case Call(function, arguments, tags):
            parts = (f"{tag} = {deparse(a)}" if tag else deparse(a) for tag, a in zip(tags, arguments, strict=True))
            return f"{function}({', '.join(parts)})"
    assert isinstance(node, Chain)
    tight = ("^", ":", "/", "%%", "%/%")
    return deparse(node.first) + "".join((op if op in tight else f" {op} ") + deparse(x) for op, x in node.rest)


def quote(name: str) -> str:
    """Return a column's name as a formula spells it, in backticks where it needs them."""
    return name if re.fullmatch(NAME, name) and name[0] != "_" else _enclose(name, "`")


def _enclose(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def _number(value: float) -> str:
    """Return 15 significant digits in the shorter of fixed and scientific notation."""
    if value == float("inf"):
        return "Inf"
    mantissa, exponent = f"{value:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = max(0, len(mantissa.replace(".", "")) - 1 - int(exponent))
    return min(f"{value:.{decimals}f}", f"{mantissa}e{exponent}", key=len)


def _caret(text: str, position: int) -> str:
    if not text:
        return ""
    start, stop = max(0, position - CARET_CONTEXT), position + CARET_CONTEXT
    before = ("..." if start else "") + text[start:position]
    shown = printable(before + text[position:stop])
    width = sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in before)
    return f"\n  {shown}{'...' if stop < len(text) else ''}\n  {' ' * width}^"


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr", lexer="basic", start=["formula", "expression"])


def _parse(text: str, kind: str) -> list[Node]:
    if not isinstance(text, str):
        raise InputError(f"the {kind} must be text, not {type(text).__name__}.")
    if len(text) > LONGEST_TEXT:
        raise InputError(f"the {kind} has {len(text):,} characters, and the limit is {LONGEST_TEXT:,}.")
    if kind == "formula" and ("~" not in text or text.lstrip().startswith("~")):
        raise InputError('a formula is a response, "~" and the terms, as in "y ~ x1 + x2".' + _caret(text, 0))
    try:
        tree = _parser().parse(text, start=kind)
    except UnexpectedInput as error:
        raise _syntax_error(text, kind, error) from None
    return [_build(side, text, 0) for side in tree.children]


def _syntax_error(text: str, kind: str, error: UnexpectedInput) -> InputError:
    position = error.pos_in_stream or 0
    found = str(error.token) if isinstance(error, UnexpectedToken) else text[position]
    if not found:
        position = len(text.rstrip())
        problem = 'lacks a ")"' if text.count("(") > text.count(")") else "ends too early"
    elif found in ("'", '"', "`"):
        problem = f"has a {found} that is never closed"
    else:
        problem = f'has an unexpected "{found[:40]}"'
        if found not in ("~", ")", ",", "="):
            problem += ". A column name with spaces or signs in it goes in backticks, as in `blood pressure`"
    return InputError(f"the {kind} {problem}." + _caret(text, position))


def _leaf(token: Token, text: str) -> Node:
    at = token.start_pos or 0
    if token.type == "NUMBER":
        return Number(float(token.removesuffix("L")), source=text, position=at)
    content = str(token) if token.type == "NAME" else re.sub(r"\\([\\`'\"])", r"\1", token[1:-1])
    return (Text if token.type == "TEXT" else Name)(content, source=text, position=at)


def _build(tree: Tree[Token] | Token, text: str, depth: int) -> Node:
    if isinstance(tree, Token):
        return _leaf(tree, text)
    if depth > DEEPEST_NESTING:
        raise InputError(f"the expression is nested more than {DEEPEST_NESTING} levels deep, which is the limit.")
    head, *tail = tree.children
    if tree.data not in ("prefix", "call"):
        first = _build(head, text, depth + 1)
        pairs = zip(tail[::2], tail[1::2], strict=True)
        rest = tuple(("^" if op == "**" else str(op), _build(operand, text, depth + 1)) for op, operand in pairs)
        return Chain(first, rest, source=text, position=first.position)
    assert isinstance(head, Token)
    if tree.data == "prefix":
        return Prefix(str(head), _build(tail[0], text, depth + 1), source=text, position=head.start_pos or 0)
    given = [argument.children for argument in tail if isinstance(argument, Tree)]
    arguments = tuple(_build(parts[-1], text, depth + 1) for parts in given)
    tags = tuple(str(parts[0]) if len(parts) == 2 else None for parts in given)
    return Call(str(head), arguments, tags, source=text, position=head.start_pos or 0)
