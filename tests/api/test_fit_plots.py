from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import BSpline
from scipy.special import expit
from typer.testing import CliRunner

import logit_lab as ll
from logit_lab.cli.fitting import app

FILE = Path(__file__).parents[1] / "fixtures" / "smooths_and_curves.csv"
DATA = pl.read_csv(FILE)
X = DATA["x"].to_numpy()


def line(ax, label):
    return next(line for line in ax.lines if line.get_label().startswith(label)).get_xydata().T


def collection(ax, label):
    return next(found for found in ax.collections if found.get_label() == label)


@pytest.fixture(scope="module")
def plane():
    return ll.fit("event ~ x + z", DATA)


def test_the_curve_holds_the_others_at_their_medians_and_maps_its_band_from_the_link(plane):
    ax = plane.plot.curve("z", level=0.9)
    z, p = line(ax, "fit")
    rows = np.column_stack([np.ones(len(z)), np.full(len(z), np.quantile(X, 0.5, method="lower")), z])
    assert_allclose(p, expit(rows @ plane.coef))
    reach = stats.norm.ppf(0.95) * np.sqrt(np.einsum("ij,jk,ik->i", rows, plane.covariance, rows))
    edge = ax.collections[0].get_paths()[0].vertices
    assert_allclose(np.unique(edge[edge[:, 0] == z[7], 1]), expit(rows[7] @ plane.coef + [-reach[7], reach[7]]))
    assert_allclose(collection(ax, "data").get_offsets(), DATA.select("z", "event").to_numpy())


def test_the_maps_contour_is_where_the_link_is_zero(plane):
    (contour,) = (found for found in plane.plot.map().collections if isinstance(found, ContourSet) and not found.filled)
    assert_allclose(plane.coef[0] + contour.get_paths()[0].vertices @ plane.coef[1:], 0, atol=1e-4)


def test_a_partial_effect_is_the_centred_term(plane):
    x, effect = plane.plot.effects("x").axes[0].lines[-1].get_xydata().T
    assert_allclose(effect, plane.coef[1] * (x - X.mean()), atol=1e-12)


def test_the_area_under_the_roc_curve_is_mann_and_whitneys(plane):
    false, true = line(plane.plot.roc(), "AUC")
    p, event = plane.predict(DATA), DATA["event"].to_numpy() == 1
    assert_allclose(
        np.trapezoid(true, false), stats.mannwhitneyu(p[event], p[~event])[0] / event.sum() / (~event).sum()
    )


def test_odds_ratios_have_woolfs_interval():
    ax = ll.fit("cbind(ill, well) ~ exposed", {"exposed": [0, 1], "ill": [10, 30], "well": [90, 70]}).plot.odds_ratios()
    reach = stats.norm.ppf(0.975) * np.sqrt(1 / 10 + 1 / 30 + 1 / 90 + 1 / 70)
    assert_allclose(ax.collections[0].get_segments()[0][:, 0], 30 * 90 / (10 * 70) * np.exp([-reach, reach]))


def test_the_basis_is_the_b_splines_and_knots_are_drawn_only_on_their_own_scale():
    fit = ll.fit("size ~ bs(x, knots = c(1, 3), degree = 2)", DATA, family="gaussian")
    drawn = np.array([line.get_xydata() for line in fit.plot.basis().axes[0].lines])
    want = BSpline.design_matrix(drawn[0, :, 0], [X.min()] * 3 + [1, 3] + [X.max()] * 3, 2).toarray()
    assert_allclose(drawn[:, :, 1].T, want[:, 1:], atol=1e-12)
    assert [segment[0, 0] for segment in collection(fit.plot.curve(), "knots").get_segments()] == [1, 3]
    ax = ll.fit("size ~ bs(sqrt(x), df = 4)", DATA, family="gaussian").plot.curve()
    assert "knots" not in ax.get_legend_handles_labels()[1]


def test_the_distribution_is_drawn_beside_the_normal():
    y = DATA["size"].to_numpy()
    density, cumulative = ll.fit("size ~ 1", DATA, family="logistic").plot.distribution().axes
    for k, (name, law) in enumerate({"logistic": stats.logistic, "normal": stats.norm}.items()):
        x, F = line(cumulative, name)
        assert_allclose([density.lines[k].get_ydata(), F], [law.pdf(x, *law.fit(y)), law.cdf(x, *law.fit(y))], 1e-5)


@pytest.mark.parametrize(
    ("formula", "options", "names"),
    [
        ("I(x > z) ~ x + z", {}, "curve effects map surface odds_ratios residuals roc"),
        ("w ~ x + z", {"family": "multinomial"}, "curve effects map surface odds_ratios residuals roc"),
        ("size ~ factor(w) * g + offset(z)", {"family": "gaussian", "weights": "dose"}, "curve effects residuals"),
        ("growth ~ SSlogis(x, K, m, s)", {}, "curve residuals"),
        ("event ~ 1", {}, "residuals"),
    ],
)
def test_saves_the_pictures_that_suit_the_model(formula, options, names, tmp_path):
    paths = ll.fit(formula, DATA, **options).plot.save(tmp_path / "new", "svg")
    assert [path.stem for path in paths] == names.split()
    assert all(path.stat().st_size for path in paths)


def test_names_stay_text(tmp_path):
    data = DATA.select("event", pl.col("x").alias(r"$\x$"), g=pl.col("g").replace({"a": "_a", "b": r"$\b$"}))
    ax = ll.fit(r"event ~ `$\\x$` + g", data).plot.curve()
    ax.figure.savefig(tmp_path / "curve.png")
    assert ax.get_xlabel() == r"$\x$"
    assert {r"$\b$", "_a"} <= {text.get_text().strip("\u200b") for text in ax.get_legend().get_texts()}


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda plot: plot.curve("xx"), 'unknown predictor "xx"'),
        (lambda plot: plot.effects("zz"), 'unknown term "zz"'),
        (lambda plot: plot.map("x", "x"), "two different numeric predictors"),
        (lambda plot: plot.basis(), "no predictor has a basis"),
        (lambda plot: plot.distribution(), '"logistic"'),
        (lambda plot: plot.save(FILE), "cannot be made"),
    ],
)
def test_says_why_a_picture_cannot_be_drawn(plane, draw, message):
    with pytest.raises(ll.InputError, match=message):
        draw(plane.plot)


def test_the_command_writes_the_pictures(tmp_path):
    result = CliRunner().invoke(app, ["fit", str(FILE), "size ~ 1", "--family", "logistic", "--plots", str(tmp_path)])
    assert result.exit_code == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["distribution.pdf", "distribution.png"]
