import datetime
import subprocess
import sys
import tracemalloc

import numpy as np
import polars as pl
import pytest

from logit_lab.data.design import build_design
from logit_lab.data.reading.bundled import BUNDLED
from logit_lab.data.reading.tables import load_table
from logit_lab.errors import InputError

SMALL = {
    "y": [0, 1, 0, 1, 1, 0],
    "x": [1.0, 2, 3, 4, 5, 6],
    "m": [1.0, None, 0, 2, np.nan, 3],
    "g": ["a", "c", "b", "a", "c", "b"],
    "w": [1, 2, 0, None, 1, 3],
}


def design(formula, weights=None, **columns):
    return build_design(formula, load_table(SMALL | columns), weights)


@pytest.mark.parametrize(
    ("name", "shape"), [("wdbc", (569, 11)), ("iris", (150, 2)), ("galton", (928, 2)), ("uspop", (19, 2))]
)
def test_each_bundled_formula_builds(name, shape):
    assert build_design(BUNDLED[name].formula, load_table(name)).X.shape == shape


def test_wdbc_has_its_published_classes():
    response = build_design("diagnosis ~ .", load_table("wdbc")).response
    assert dict(zip(response.levels, np.bincount(response.values), strict=True)) == {"benign": 357, "malignant": 212}


def test_incomplete_rows_go_and_take_their_levels_with_them_but_zero_weights_stay():
    found = design("y ~ m + g + offset(log(x)) + offset(x)", "w")
    assert (found.rows.tolist(), found.n_dropped, found.weights.tolist()) == ([0, 2, 5], 3, [1, 0, 3])
    assert found.columns == ("(Intercept)", "m", "gb")
    assert found.terms == {"m": slice(1, 2), "g": slice(2, 3)}
    assert found.X.flags.f_contiguous
    np.testing.assert_allclose(found.offset, np.log([1, 3, 6]) + np.array([1, 3, 6]))


def test_a_missing_value_stays_missing_through_any_arithmetic():
    for term in ("I(m^0)", "I(m > 0)", "pmin(m, 1)", "ifelse(m > 0, 1, 2)", "factor(m)", "poly(m, 2)"):
        assert design(f"y ~ {term}").rows.tolist() == [0, 2, 3, 5]


def test_the_dot_leaves_out_the_response_the_weights_and_what_is_subtracted():
    found = design("cbind(y, 1 - Y) ~ . - M", "w")
    assert found.columns == ("(Intercept)", "x", "gb", "gc")
    assert found.response.values.shape == (5, 2)


def test_a_constant_is_not_mistaken_for_a_column_in_another_case():
    found = design("y ~ PI + I(pi * x)", PI=[9, 8, 7, 6, 5, 3])
    np.testing.assert_allclose(found.X[:, 2], np.pi * np.arange(1, 7))
    np.testing.assert_array_equal(found.recipe.apply(load_table(found.used))[0], found.X)


@pytest.mark.parametrize(
    ("formula", "y", "levels", "codes"),
    [
        ("y", ["Yes", " YES", "no", "Yes", "No", "no"], ("no", "Yes"), [1, 1, 0, 1, 0, 0]),
        ("relevel(y, 'b')", list("abcabc"), ("b", "a", "c"), [1, 0, 2, 1, 0, 2]),
        ("factor(y)", [10, 9, 10, 9, 9, 9], ("9", "10"), [1, 0, 1, 0, 0, 0]),
        ("y > 9", [10, 9, 10, 9, 9, 9], ("FALSE", "TRUE"), [1, 0, 1, 0, 0, 0]),
        ("y", [True] * 6, ("FALSE", "TRUE"), [1] * 6),
        ("y", ["1", "0", "NA", "1", "1", "0"], None, [1, 0, 1, 1, 0]),
    ],
)
def test_response_classes(formula, y, levels, codes):
    response = design(f"{formula} ~ x", y=y).response
    assert (response.levels, response.values.tolist()) == (levels, codes)


@pytest.mark.parametrize(
    ("formula", "weights", "message"),
    [
        ("y ~ log(m)", None, r"row 3: log\(m\) is -Inf at m = 0"),
        ("y ~ sqrt(x - 2)", None, r"row 1: sqrt\(x - 2\) has no value"),
        ("y ~ I(sqrt(x - 2) > 1)", None, "row 1: .* has no value"),
        ("y ~ bs(log(x - 1))", None, r"row 1: log\(x - 1\) is -Inf"),
        ("log(y) ~ x", None, r"row 1: log\(y\) is -Inf"),
        ("y ~ exp(100 * x):exp(101 * x)", None, "row 4: .* is Inf"),
        ("y ~ cut(x, c(1, 3, 9))", None, "row 1: .* has no value"),
        ("y ~ factor(g, levels = c('a', 'b'))", None, 'row 2: g has the unknown level "c"'),
        ("y ~ xx", None, 'Did you mean "x"'),
        ("y ~ . - gg", None, 'Did you mean "g"'),
        ("y ~ polly(x, 2)", None, 'Did you mean "poly"'),
        ("y ~ x + Y", None, "is the response"),
        ("y ~ 2 * x", None, r"inside I\(\)"),
        ("y ~ x + (1 | g)", None, "random effect"),
        ("y ~ 0", None, "nothing to estimate"),
        ("y ~ I(g == 'A')", None, 'holds "a", but is compared with "A"'),
        ("y ~ log(g)", None, 'column "g" holds "a"'),
        ("y ~ s(x):g", None, "interaction"),
        ("y ~ s(x)", None, "needs 10 distinct values"),
        ("y ~ s(x, bs = 'tp')", None, '"cr" or "ps"'),
        ("y ~ poly(y + 1, 2)", None, "needs 3 distinct values"),
        ("y ~ bs(x, knots = 7)", None, "knot 7 is not inside"),
        ("y ~ relevel(factor(x - 1), 2)", None, "in quotes"),
        ("y ~ factor(x * 0)", None, "in every complete row"),
        ("y ~ ifelse(x > 0, NA, x)", None, "no complete rows"),
        ("y ~ x", [1, 1, -1, 1, 1, 1], "row 3: the weight is -1"),
        ("y ~ x", [1, np.inf, 1, 1, 1, 1], "row 2: the weight is inf"),
        ("y ~ x", [1, 1], "6 numbers"),
    ],
)
def test_a_fault_is_named(formula, weights, message):
    with pytest.raises(InputError, match=message):
        design(formula, weights)


def test_a_bad_value_in_a_row_that_is_dropped_anyway_is_no_fault():
    assert design("y ~ log(abs(x - 2)) + m").n_dropped == 2


def test_a_design_past_the_limit_is_refused_with_its_size():
    table = load_table({"y": np.zeros(50_000), "a": np.arange(50_000) % 1000, "b": np.arange(50_000) % 999})
    with pytest.raises(InputError, match=r"50,000 rows and 999,000 columns \(399.60 GB\)"):
        build_design("y ~ factor(a) * factor(b)", table)
    with pytest.raises(InputError, match="limit is 20,000"):
        build_design("y ~ .^9", load_table({"y": [1]} | {f"x{j}": [1] for j in range(60)}))


def test_columns_have_distinct_names():
    assert design("y ~ g + gb", gb=SMALL["x"]).columns == ("(Intercept)", "gb", "gc", "gb.1")


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_hinges_and_b_splines_on_the_same_knots_predict_the_same(degree):
    rng = np.random.default_rng(degree)
    table = load_table({"x": rng.uniform(0, 10, 80), "y": rng.normal(size=80)})
    grid = load_table({"x": np.linspace(-3, 13, 33)})
    predictions = []
    for terms in (
        f"poly(x, {degree}, raw = TRUE) + I(pos(x, 3)^{degree}) + I(pos(x, 6.5)^{degree})",
        f"bs(x, knots = c(3, 6.5), degree = {degree})",
    ):
        found = build_design(f"y ~ {terms}", table)
        predictions.append(found.recipe.apply(grid)[0] @ np.linalg.lstsq(found.X, found.response.values)[0])
        assert [knot for term in found.terms for knot in found.recipe.knots(term)] == [3, 6.5]
    np.testing.assert_allclose(*predictions, atol=1e-9)


def test_a_knot_that_ties_put_on_the_boundary_moves_inside():
    found = design("y ~ bs(x, df = 3, degree = 1)", x=[0, 0, 0, 3, 6, 9])
    assert found.recipe.knots("bs(x, df = 3, degree = 1)") == pytest.approx((0.5, 4))


def test_prediction_reuses_the_summaries_and_levels_of_the_fit():
    recipe = design("y ~ I(x - mean(x)) + scale(x, 1, 2) + factor(y + 1, labels = c('no', 'yes')) + offset(m)").recipe
    X, offset = recipe.apply(load_table({"X": [10, 10], "y": [1, 1], "m": [7, None]}))
    np.testing.assert_array_equal(X, [[1, 6.5, 4.5, 1], [np.nan] * 4])
    np.testing.assert_array_equal(offset, [7, np.nan])
    assert recipe.variables["I(x - mean(x))"] == ("x",)


def test_prediction_names_an_unseen_level_and_a_stray_cell():
    recipe = design("y ~ g + x").recipe
    with pytest.raises(InputError, match=r'row 2: .* level "zz"'):
        recipe.apply(load_table({"g": ["a", "zz"], "x": [1, 2]}))
    with pytest.raises(InputError, match='row 2: column "x" holds "2O"'):
        recipe.apply(load_table({"g": ["a", "a"], "x": ["1", "2O"]}))


def test_prediction_does_not_take_one_column_for_another_in_a_different_case():
    with pytest.raises(InputError, match='unknown column "X"'):
        design("y ~ x + X", X=[3, 1, 4, 1, 5, 9]).recipe.apply(load_table({"x": [1]}))


def test_labels_that_a_new_file_makes_numbers_keep_their_levels():
    recipe = design("y ~ factor(g)", g=["01", "02", "x"] * 2).recipe
    assert recipe.apply(load_table({"g": [2, 1]}))[0].tolist() == [[1, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize("formula", ["y ~ . - id - day - 1", "Y ~ poly(m, 2) + G + days(day) + I(y - mean(x))"])
def test_the_used_columns_give_the_same_design_through_parquet(formula, tmp_path):
    ordered = pl.Series(SMALL["g"], dtype=pl.Enum(["c", "b", "a"]))
    days = [datetime.date(1970, 1, i) for i in range(1, 7)]
    first = design(formula, "w", id=list("uvwxyz"), g=ordered, day=days)
    first.used.write_parquet(tmp_path / "used.parquet")
    again = build_design(formula, load_table(tmp_path / "used.parquet"), "w")
    assert (again.columns, again.n_dropped, again.recipe) == (first.columns, first.n_dropped, first.recipe)
    np.testing.assert_array_equal(again.X, first.X)
    assert "u" not in first.used.row(0)


def test_a_long_table_costs_one_copy():
    rng = np.random.default_rng(0)
    table = load_table({f"x{j}": rng.integers(1, 9, 120_000) for j in range(40)})
    tracemalloc.start()
    found = build_design("x0 ~ . + log(x1)", table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * 8 * found.X.size
    np.testing.assert_array_equal(found.X[:, 1:-1], table.frame.to_numpy()[:, 1:])


def test_a_long_table_of_floats_lends_its_columns_even_with_incomplete_rows():
    numbers = np.random.default_rng(0).normal(size=(40, 60_000))
    numbers[3, 7], g = np.nan, np.arange(60_000) % 2
    table = load_table({f"x{j}": x for j, x in enumerate(numbers)} | {"g": g})
    tracemalloc.start()
    found = build_design("x0 ~ factor(g) + . - g", table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * 8 * found.X.size
    want = np.delete(np.column_stack([np.ones(60_000), g, *numbers[1:]]), 7, axis=0)
    np.testing.assert_array_equal(found.X, want)
    np.testing.assert_array_equal(found.X[[5, 9, 2]], want[[5, 9, 2]])
    np.testing.assert_array_equal(found.X[3:900:7, 1:4], want[3:900:7, 1:4])
    np.testing.assert_allclose(found.X.mean(axis=0), want.mean(axis=0))


def test_a_long_text_column_is_coded_like_a_short_one():
    g = np.array(["b", " a", "a", None, "c"] * 500)
    found = build_design("y ~ 0 + g", load_table({"y": np.zeros(2500), "g": g}))
    assert dict(zip(found.columns, found.X.sum(axis=0), strict=True)) == {"ga": 1000, "gb": 500, "gc": 500}


def test_a_design_needs_neither_jax_nor_pandas():
    code = (
        "import sys; from logit_lab.data import design; from logit_lab.data.reading import tables; "
        "design.build_design('species ~ .', tables.load_table('iris')); "
        "assert not {'jax', 'pandas', 'pyarrow', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
