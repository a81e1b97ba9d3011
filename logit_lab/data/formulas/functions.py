"""The functions that a formula may call, beyond the elementwise ones in `expressions`."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from unicodedata import normalize

import numpy as np
import polars as pl

from logit_lab.arrays import Floats
from logit_lab.data.formulas import bases, doubts
from logit_lab.data.formulas.expressions import bind
from logit_lab.data.formulas.grammar import Call, Name, Node, deparse
from logit_lab.data.formulas.scope import LONGEST_LIST, Scope
from logit_lab.data.formulas.values import Constants, Factor, Value, is_missing, logical
from logit_lab.data.reading.frames import label
from logit_lab.errors import InputError, unknown

Function = Callable[[Scope, Call], Value]
MICROSECONDS_A_DAY = 86_400e6


def _only(call: Call) -> Node:
    return bind(call, ("x",), 1)["x"]


def _factor(scope: Scope, call: Call) -> Factor:
    given = bind(call, ("x", "levels", "labels"), 1)
    factor = replace(scope.factor(given["x"]), column=None, logical=False)
    if len(given) == 1:
        return factor
    if "levels" in given:
        levels = [label(item) for item in scope.constants(given["levels"])]
    else:
        levels = scope.learn(call, lambda: list(factor.levels))
    labels = [label(item) for item in scope.constants(given["labels"])] if "labels" in given else levels
    if len(set(levels)) != len(levels) or len(labels) != len(levels):
        raise call.error(f"factor() needs distinct levels and a label for each of the {len(levels):,}.")
    renamed = dict(zip(levels, labels, strict=True))
    for level, count in zip(factor.levels, factor.counts(), strict=True):
        if count and level not in renamed:
            where = scope.table.where(factor.first_row(level))
            raise call.error(f"{where}: {deparse(given['x'])} has the {unknown('level', level, levels)}")
    return factor.relabel([renamed.get(level, "") for level in factor.levels], list(dict.fromkeys(labels)))


def _relevel(scope: Scope, call: Call) -> Factor:
    given = bind(call, ("x", "ref"), 2)
    factor = scope.factor(given["x"])
    if not scope.fitting:
        return factor
    items = scope.constants(given["ref"])
    if len(items) != 1:
        raise given["ref"].error("relevel() takes one level as its reference.")
    (ref,) = items
    if isinstance(ref, float) and ref.is_integer() and 1 <= ref <= len(factor.levels):
        # R counts a number as a position, which is easily mistaken for the level of that name.
        placed = factor.levels[int(ref) - 1]
        if label(ref) in factor.levels and placed != label(ref):
            raise given["ref"].error(
                f'ref = {label(ref)} could be the level "{label(ref)}", or the level in that position, "{placed}". '
                "Write the level in quotes."
            )
        ref = placed
    first = label(ref)
    if first not in factor.levels:
        raise given["ref"].error(f"{deparse(given['x'])}: {unknown('level', first, factor.levels)}")
    moved = factor.relabel(list(factor.levels), [first, *(level for level in factor.levels if level != first)])
    return replace(moved, column=factor.column)


def _recase(change: Callable[[str], str]) -> Function:
    def function(scope: Scope, call: Call) -> Factor:
        factor = scope.factor(_only(call))
        return factor.relabel([change(normalize("NFC", " ".join(level.split()))) for level in factor.levels])

    return function


def _cut(scope: Scope, call: Call) -> Factor:
    given = bind(call, ("x", "breaks", "labels", "include.lowest", "right"), 2)
    x = np.broadcast_to(scope.numbers(given["x"]), scope.n)
    breaks = sorted(set(scope.floats(given["breaks"])))
    if len(breaks) < 2:
        raise given["breaks"].error("cut() needs the breaks themselves, as in c(0, 40, 60, Inf).")
    right, closed = scope.flag(given.get("right"), True), scope.flag(given.get("include.lowest"), False)
    for digits in range(3, 18):
        shown = [f"{edge:.{digits}g}".replace("inf", "Inf") for edge in breaks]
        if len(set(shown)) == len(shown):
            break
    if (shown[0], shown[-1]) == ("-Inf", "Inf"):
        shown[-1] = " Inf"  # R pads the two to one width.
    levels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(shown)]
    codes = np.searchsorted(breaks, x, side="left" if right else "right") - 1
    if closed:
        end = 0 if right else len(levels) - 1
        codes[x == breaks[0 if right else -1]] = end
        levels[end] = f"[{levels[end][1:-1]}]"
    if "labels" in given:
        levels = [label(item) for item in scope.constants(given["labels"])]
        if len(set(levels)) != len(levels) or len(levels) != len(breaks) - 1:
            raise given["labels"].error(f"cut() needs {len(breaks) - 1} distinct labels.")
    return Factor(np.where(codes < len(levels), codes, -1), tuple(levels), ordered=True)


def _ifelse(scope: Scope, call: Call) -> Value:
    given = bind(call, ("test", "yes", "no"), 3)
    test = scope.numbers(given["test"])
    branches = [(given[name], scope.value(given[name])) for name in ("yes", "no")]
    if not any(isinstance(v, Constants) or (isinstance(v, Factor) and not v.logical) for _, v in branches):
        chosen = np.where(np.isnan(test), np.nan, np.where(test != 0, *(scope.numbers(*pair) for pair in branches)))
        return logical(chosen == 1, np.isnan(chosen)) if all(isinstance(v, Factor) for _, v in branches) else chosen
    factors = [scope.factor(*pair) for pair in branches]
    for factor in factors:
        if factor.column is not None and scope.fitting:
            doubts.check_labels(scope.table, factor)
            doubts.check_spelling(scope.table, factor)
    levels = sorted({*factors[0].levels, *factors[1].levels})
    yes, no = (factor.relabel(list(factor.levels), levels).codes for factor in factors)
    return Factor(np.where(np.isnan(test), -1, np.where(test != 0, yes, no)), tuple(levels))


def _number(scope: Scope, call: Call) -> Floats:
    given = bind(call, ("x", "decimal", "missing", "unit"), 1)
    node = given["x"]
    decimal = scope.text(given.get("decimal"), "", (".", ",")) or None
    unit = scope.text(given.get("unit"), "")
    missing = scope.constants(given["missing"]) if "missing" in given else ()
    if isinstance(node, Name) and decimal:
        scope.column(node, as_spelt=True)
    value = scope.value(node)
    if isinstance(value, Factor) and not value.logical and isinstance(node, Name):
        bare = [level.replace(unit, "").strip() for level in value.levels]
        text = replace(value.relabel(bare), column=node.name)
        x = doubts.to_numbers(scope.table, text, decimal, [label(item) for item in missing])
    else:
        x = scope.numbers(node, value)
    x = np.where(np.isin(x, [item for item in missing if isinstance(item, float)]), np.nan, x)
    scope.inputs += [x] * isinstance(node, Name)
    return x


def _days(scope: Scope, call: Call) -> Floats:
    given = bind(call, ("x", "format"), 1)
    text = scope.factor(given["x"])
    series = scope.column(given["x"]) if isinstance(given["x"], Name) else pl.Series(dtype=pl.String)
    stated = scope.text(given.get("format"), "")
    if series.dtype not in (pl.Date, pl.Datetime):
        levels = pl.Series(text.levels, dtype=pl.String)
        formats = [stated] if stated else ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M"]
        try:
            tries = [levels.str.to_datetime(form, time_unit="us", strict=False) for form in formats]
        except pl.exceptions.PolarsError:
            raise call.error(f'"{stated}" is not a date format, such as "%d/%m/%Y".') from None
        dates = pl.select(pl.coalesce(tries)).to_series()
        # %Y also takes "24", as the year 24.
        if (bad := (dates.dt.year() < 1000).fill_null(True)).any():
            level = text.levels[bad.arg_true()[0]]
            raise InputError(
                f'{scope.table.where(text.first_row(level))}: {deparse(given["x"])} holds "{level}", which is not a '
                f'date in the format "{formats[0]}". State the format, as in days(x, format = "%d/%m/%Y").'
            )
        series = dates.gather(pl.Series(text.codes).replace(-1, None))
    return (series.dt.epoch("us") / MICROSECONDS_A_DAY).to_numpy()


def _is_na(scope: Scope, call: Call) -> Factor:
    node = _only(call)
    value = scope.value(node)
    return logical(is_missing(value if isinstance(value, Factor) else scope.numbers(node, value)))


def _list(scope: Scope, call: Call) -> Constants:
    items: list[float | str] = []
    for argument in call.arguments:
        items += scope.constants(argument)
        if len(items) > LONGEST_LIST:
            raise call.error(f"c() holds more than {LONGEST_LIST:,} values, which is the limit.")
    return Constants(tuple(items))


def _seq(scope: Scope, call: Call) -> Constants:
    given = bind(call, ("from", "to", "by", "length.out"), 2)
    start, stop = (scope.floats(given[name], 1)[0] for name in ("from", "to"))
    if "length.out" in given and "by" not in given:
        return Constants(tuple(np.linspace(start, stop, scope.whole(given["length.out"], 2, 1)).tolist()))
    step = scope.floats(given["by"], 1)[0] if "by" in given else 1.0 if stop >= start else -1.0
    if "length.out" in given or step == 0 or not 0 <= (stop - start) / step < LONGEST_LIST:
        raise call.error(f'seq() needs either "by" or "length.out", and gives at most {LONGEST_LIST:,} values.')
    return Constants(tuple(start + i * step for i in range(int((stop - start) / step + 1e-10) + 1)))


def _summary(compute: Callable[..., object], *options: str) -> Function:
    """Return a function of a column's known values. Predictions reuse the value that it had in the fit."""

    def function(scope: Scope, call: Call) -> Value:
        given = bind(call, ("x", *options, "na.rm"), 1 + len(options))
        scope.flag(given.get("na.rm"), True)

        def learn() -> list[float]:
            x = scope.sample(given["x"])
            arguments = [scope.floats(given[name]) for name in options]
            if not all(0 <= p <= 1 for argument in arguments for p in argument):
                raise call.error("probabilities must be from 0 to 1.")
            return list(np.ravel(np.asarray(compute(x[~np.isnan(x)], *arguments))).tolist())

        # A summary is a constant, so a row that lacks its column is not on that account incomplete.
        reads, inputs = dict(scope.reads), list(scope.inputs)
        numbers = scope.learn(call, learn)
        scope.reads, scope.inputs = reads, inputs
        return np.asarray(numbers[0]) if len(numbers) == 1 else Constants(tuple(numbers))

    return function


def _misplaced(place: str) -> Function:
    def function(scope: Scope, call: Call) -> Value:
        raise call.error(f"{call.function}() can only be {place}.")

    return function


MODEL_FUNCTIONS: dict[str, Function] = {
    "I": lambda scope, call: scope.value(_only(call)),
    "c": _list,
    "seq": _seq,
    "factor": _factor,
    "as.factor": _factor,
    "relevel": _relevel,
    "tolower": _recase(str.lower),
    "toupper": _recase(str.upper),
    "cut": _cut,
    "ifelse": _ifelse,
    "is.na": _is_na,
    "number": _number,
    "as.numeric": lambda scope, call: scope.numbers(_only(call)),
    "as.integer": lambda scope, call: np.asarray(np.trunc(scope.numbers(_only(call)))),
    "days": _days,
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "sd": _summary(lambda x: np.sqrt(np.sum((x - x.mean()) ** 2) / max(1, len(x) - 1))),
    "min": _summary(np.min),
    "max": _summary(np.max),
    "range": _summary(lambda x: [x.min(), x.max()]),
    "quantile": _summary(np.quantile, "probs"),
    "scale": bases.scale,
    "poly": bases.poly,
    "pos": bases.pos,
    "bs": bases.bs,
    "ns": bases.ns,
    "s": _misplaced("a term of its own"),
    "offset": _misplaced("a term of its own"),
    "cbind": _misplaced("the whole response"),
}
