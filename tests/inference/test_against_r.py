"""The numbers are R 4.2's, from glm, lm, predict and anova; profile limits are roots of glm.fit's deviance."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import logit_lab as ll

NEW = {"x": [-1, 2], "g": ["a", "c"], "e": [1, 2]}
CASES = {
    "logit": {
        "formula": "y ~ x + g",
        "options": {},
        "coef": [-0.0340581097, 1.09127831, -0.280562656, -0.403247076],
        "se": [0.603713073, 0.262655897, 0.840954353, 0.866270769],
        "p": [0.955011687, 3.25596133e-05, 0.738663215, 0.641575062],
        "robust": [0.644676836, 0.297313631, 0.895593951, 0.776109291],
        "measures": [51.8970546, 82.9107971, 59.8970546, 68.2744328],
        "quantiles": [-1.9584346, -0.631983253, -0.270570062, 0.634885608, 2.58605204],
        "predicted": [[0.245022776, 0.851352866], [0.124006945, 0.0955897411], [0.670356314, 0.755344626]],
        "profile": [0.637046641, 1.68636831],
    },
    "weighted probit": {
        "formula": "y ~ x + g",
        "options": {"link": "probit", "weights": "w"},
        "coef": [-0.005051273, 0.649390525, -0.152878164, -0.306640067],
        "se": [0.219786835, 0.0880510745, 0.308633772, 0.310728547],
        "p": [0.981664152, 1.64151119e-13, 0.620361257, 0.323719965],
        "robust": [0.298391039, 0.15247889, 0.560492217, 0.435837883],
        "measures": [126.765443, 207.276993, 134.765443, 143.142822],
        "quantiles": [-3.95890356, -0.884550049, -0.316184678, 0.928214012, 3.87382533],
        "predicted": [[0.256413606, 0.838200669], [0.0786104178, 0.0643546351], [0.244102886, 0.262570743]],
        "profile": [0.486925147, 0.828230013],
    },
    "grouped cloglog with an offset": {
        "formula": "cbind(s, f) ~ x + g + offset(log(e))",
        "options": {"link": "cloglog", "weights": "w"},
        "coef": [-1.62977613, 0.123983064, -0.000312506722, 0.0348830502],
        "se": [0.0905170577, 0.0338514986, 0.124518687, 0.120523821],
        "p": [1.77414563e-72, 0.000249709571, 0.997997537, 0.772253351],
        "robust": [0.160984189, 0.0578871746, 0.232297752, 0.231788844],
        "measures": [217.976406, 232.084267, 551.067848, 559.445226],
        "quantiles": [-3.20493219, -0.975118927, 0.0532730017, 1.71737398, 4.48426622],
        "predicted": [[0.158964931, 0.405524805], [0.0156095677, 0.0294577999], [0.107207387, 0.0952795103]],
        "profile": [0.0576710551, 0.191355228],
    },
    "no intercept": {
        "formula": "y ~ 0 + g + x",
        "options": {},
        "coef": [-0.0340581097, -0.314620766, -0.437305186, 1.09127831],
        "se": [0.603713073, 0.587561028, 0.625738817, 0.262655897],
        "p": [0.955011687, 0.59232553, 0.484638173, 3.25596133e-05],
        "robust": [0.644676836, 0.638081366, 0.476116727, 0.297313631],
        "measures": [51.8970546, 83.1776617, 59.8970546, 68.2744328],
        "quantiles": [-1.9584346, -0.631983253, -0.270570062, 0.634885608, 2.58605204],
        "predicted": [[0.245022776, 0.851352866], [0.124006945, 0.0955897411], [0.670356314, 0.755344626]],
        "profile": [-1.51228514, 0.833864095],
    },
    "weighted least squares": {
        "formula": "m ~ x + g",
        "options": {"family": "gaussian", "weights": "w"},
        "coef": [3.57590575, 0.898647134, 0.386426385, 0.67137813],
        "se": [0.391662185, 0.129127535, 0.555061106, 0.552760095],
        "p": [1.11210889e-12, 4.03920049e-09, 0.489191205, 0.229618484],
        "robust": [0.340233789, 0.126578422, 0.572228966, 0.552861623],
        "measures": [427.133365, 805.608917, 250.36692, 260.838643],
        "quantiles": [-4.58031533, -1.89815958, 0.0656339173, 1.70536523, 7.30047662],
        "predicted": [[2.67725861, 6.04457815], [0.421437777, 0.463866656], [0.421437777, 0.463866656]],
        "profile": [0.639973597, 1.15732067],
    },
}


def close(found, wanted, rtol=1e-6):
    assert_allclose(found, wanted, rtol=rtol, atol=1e-7 * np.abs(wanted).max())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_gives_rs_summary_intervals_and_predictions(made_up, case):
    fit = ll.fit(case["formula"], made_up, **case["options"])
    facts = fit.to_dict()
    close(facts["coef"], case["coef"])
    close(facts["se"], case["se"])
    assert_allclose(facts["p"], case["p"], rtol=1e-4)
    close(fit.robust_se, case["robust"])
    close([facts[key] for key in ("deviance", "null_deviance", "aic", "bic")], case["measures"])
    close(facts["residual_quantiles"], case["quantiles"])
    close([*fit.predict(NEW, se=True), fit.predict(NEW, "link", se=True)[1]], case["predicted"])
    close(fit.confint("profile")[1], case["profile"])


def test_terms_are_centred_as_in_r(made_up):
    fit = ll.fit("y ~ x + g", made_up)
    values, se = fit.predict(NEW, "terms", se=True)
    assert values.columns == ["x", "g"]
    close(values, [[-1.10219109, 0.227936577], [2.17164383, -0.175310499]])
    close(se, [[0.265282456, 0.492845885], [0.522685235, 0.500223921]])
    close(fit.prediction(NEW, "terms").constant, [-0.251081904])


def test_least_squares_has_r_squared_and_f(made_up):
    facts = ll.fit("m ~ x + g", made_up, family="gaussian", weights="w").to_dict()
    found = [facts[key] for key in ("r_squared", "adjusted_r_squared", "f_statistic", "sigma")]
    close(found, [0.4698006, 0.441397061, 16.5402133, 2.76177144])


@pytest.mark.parametrize(
    ("response", "options", "wanted"),
    [
        ("y", {}, [0.231588836, 2, 0.890658308]),
        ("m", {"family": "gaussian", "weights": "w"}, [0.742752124, 2, 0.480431074]),
    ],
)
def test_nested_fits_give_rs_anova_in_either_order(made_up, response, options, wanted):
    small, large = (ll.fit(f"{response} ~ {terms}", made_up, **options) for terms in ("I(2 * x)", "x + g"))
    for test in (small.lr_test(large), large.lr_test(small)):
        close([test.statistic, test.df, test.p], wanted)
