import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from logit_lab.data.formulas.expressions import evaluate, names
from logit_lab.data.formulas.grammar import deparse, parse_expression, parse_formula
from logit_lab.errors import InputError


@pytest.mark.parametrize(
    ("text", "in_r"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2^-1", 0.5),
        ("2**3", 8),
        ("8/4/2", 1),
        ("1 - 2 - 3", -4),
        ("-7 %% 3", 2),
        ("2 * 7 %/% 2", 6),
        (".5 + 1e-3 + 3L + 2.", 5.501),
        ("(1 < 2) + (2 <= 2) - (1 != 1)", 2),
        ("!1 > 2 & 0 | 0", 0),
        ("log(8, base = 2)", 3),
        ("pmax(1, 3, 2) + pos(1, 2)", 3),
        ("ifelse(1 > 2, 10, cos(pi))", -1),
        ("SSlogis(3, scal = 1, Asym = 10, 3)", 5),
        ("1/0", np.inf),
    ],
)
def test_arithmetic_is_rs(text, in_r):
    assert evaluate(parse_expression(text), {}) == pytest.approx(in_r)


def test_names_are_the_free_variables_in_order():
    assert names(parse_expression("b1 * (1 - exp(-b2 * `x 1`)) + pi * b1 / T")) == ("b1", "b2", "x 1", "T")


def test_integer_columns_neither_wrap_around_nor_refuse_negative_powers():
    np.testing.assert_allclose(evaluate(parse_expression("x^3 * x^-1"), {"x": np.array([10**9])}), 1e18)


def test_rosenbrocks_hessian_is_exact_where_a_base_is_zero():
    tree = parse_expression("(1-x)^2 + 100*(y-x^2)^2")
    hessian = jax.jit(jax.hessian(lambda v: evaluate(tree, {"x": v[0], "y": v[1]}, jnp)))
    np.testing.assert_array_equal(hessian(jnp.ones(2)), [[802, -400], [-400, 200]])


def test_the_logistic_curve_has_its_slope_at_zero_and_in_both_tails():
    tree = parse_expression("SSlogis(t, 2, 0, 1)")
    t = np.array([-1e4, -50, 0, 50, 1e4])
    with jax.enable_x64(True):
        slope = jax.jit(jax.vmap(jax.grad(lambda t: evaluate(tree, {"t": t}, jnp))))(t)
    np.testing.assert_allclose(slope, 2 * expit(t) * expit(-t), rtol=1e-13)


def test_trees_are_equal_whatever_their_spacing():
    assert {parse_expression("log( a+1 )")} == {parse_expression("log(a + 1)")}
    assert deparse(parse_expression("`体重`+`a b`*µg.1")) == "体重 + `a b` * µg.1"


@pytest.mark.parametrize(
    ("text", "words", "column"),
    [
        ("y ~ a + * b", 'unexpected "\\*"', 8),
        ("y ~ log(x", 'lacks a "\\)"', 9),
        ("y ~ x +", "ends too early", 7),
        ("y ~ blood pressure", "backticks", 10),
        ("y ~ `a + b", "never closed", 4),
        ("y ~ 体重 $ x", "unexpected", 9),
        ("y + x", "a formula is", 0),
    ],
)
def test_a_syntax_error_points_at_its_place(text, words, column):
    with pytest.raises(InputError, match=words) as caught:
        parse_formula(text)
    assert str(caught.value).splitlines()[-2:] == [f"  {text}", f"  {' ' * column}^"]


@pytest.mark.parametrize("text", ["eval(x)", "exp(x, 2)", "'a'", "z", "1:3", "log(bse = 2, x)"])
def test_only_arithmetic_is_evaluated(text):
    with pytest.raises(InputError, match=r"\^"):
        evaluate(parse_expression(text), {"x": 1.0})


def test_limits_are_on_nesting_and_length_but_not_on_a_long_sum():
    assert evaluate(parse_expression("+".join(["1"] * 3000)), {}) == 3000
    assert evaluate(parse_expression("abs(" * 99 + "1" + ")" * 99), {}) == 1
    for text in ["(" * 3000 + "1" + ")" * 3000, "-" * 3000 + "1", "1" * 200_001]:
        with pytest.raises(InputError, match="limit"):
            parse_expression(text)
