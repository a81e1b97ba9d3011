"""Any text gives a result or an InputError."""

from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from logit_lab.data.design import build_design
from logit_lab.data.formulas.expressions import FUNCTIONS, evaluate
from logit_lab.data.formulas.functions import MODEL_FUNCTIONS
from logit_lab.data.formulas.grammar import deparse, parse_expression, parse_formula
from logit_lab.data.reading.tables import load_table
from logit_lab.errors import InputError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=250)

TABLE = load_table(
    {
        "y": [0, 1] * 6,
        "x": np.linspace(-1, 4.5, 12),
        "m": [1, None, 3, 4] * 3,
        "g": ["a", "b", None] * 4,
        "b": [True, False, False] * 4,
        "t": ["1", "2,5", "n.d.", "4"] * 3,
        "e": [None] * 12,
    }
)
ATOMS = [*"xxxmmggbte.01234", "0.5", "1e308", "Inf", "NA", "TRUE", "pi", "'a'", "'ps'", "','", "c()", "c(1, 2)"]
OPERATORS = [*"++-*/:^<&|", "==", "%in%", "%%"]
TAGS = ["", "", "", *(f"{t} = " for t in ["df", "knots", "k", "degree", "Boundary.knots", "labels", "missing", "bs"])]


def grow(parts):
    options = st.lists(st.builds(str.__add__, st.sampled_from(TAGS), parts), max_size=2)
    function = st.sampled_from(sorted(MODEL_FUNCTIONS)) | st.sampled_from(sorted(FUNCTIONS))
    return (
        st.builds(lambda f, first, rest: f"{f}({', '.join([first, *rest])})", function, parts, options)
        | st.builds("{} {} {}".format, parts, st.sampled_from(OPERATORS), parts)
        | st.builds(str.format, st.sampled_from(["({})", "-{}", "(!{})"]), parts)
    )


expressions = st.recursive(st.sampled_from(ATOMS), grow, max_leaves=6)


@seeded
@given(st.text() | st.text("xy~+-*:^()`'\\.,=1e% \n"))
def test_any_text_parses_or_is_refused(text):
    for formula in (text, f"y ~ {text}"):
        with suppress(InputError):
            parse_formula(formula)
            build_design(formula, TABLE)


@seeded
@given(expressions)
def test_any_expression_survives_printing_and_evaluates_or_is_refused(text):
    with suppress(InputError):
        tree = parse_expression(text)
        assert parse_expression(deparse(tree)) == tree
        evaluate(tree, {"x": np.arange(3.0), "m": 2.0})


@seeded
@given(expressions, st.sampled_from(["y ~ {}", "y ~ I({})", "{} ~ x"]))
def test_any_formula_is_refused_or_gives_a_finite_design_that_its_recipe_repeats(text, frame):
    try:
        design = build_design(frame.format(text), TABLE)
    except InputError:
        return
    assert np.isfinite(design.X).all()
    assert np.isfinite(design.response.values).all()
    assert design.X.shape == (len(design.response.values), len(design.columns))
    np.testing.assert_array_equal(design.recipe.apply(TABLE.take(design.rows))[0], design.X)
    np.testing.assert_array_equal(build_design(frame.format(text), load_table(design.used)).X, design.X)


@seeded
@given(st.sampled_from(["", "x,y\n", "y;x\n1;2\n"]), st.text('xy01.,,;;"\t \n\n\r-é'))
def test_any_file_is_read_or_refused(tmp_path_factory, start, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes((start + text).encode())
    with suppress(InputError):
        build_design("y ~ .", load_table(path))
