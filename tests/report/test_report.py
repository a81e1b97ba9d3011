import csv
import re
from html.parser import HTMLParser

import matplotlib as mpl
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import logit_lab as ll
from logit_lab.problem.simulate import Simulation
from logit_lab.report.studies.pens import MOST_PER_PANEL, assign_pens
from logit_lab.report.tables import TextTable
from logit_lab.report.wording import number, percent

NASTY = "=1+<b>$x^$ & [red]_50%"
FIGURES = ["convergence", "outcomes", "distance", "cost", "coefficients", "waterfall", "tolerances"]
FIGURES += ["performance-profile", "data-profile", "basins", "basins-iterations", "paths", "surface", "replay-diverged"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    table = Simulation(rows=37, columns=1).table().rename({"x1": NASTY})
    problem, out = ll.Problem.from_formula("y ~ .", table, name=f"../{NASTY}"), tmp_path_factory.mktemp("report")
    ll.sweep(
        problem,
        {NASTY: "newton", "bfgs": "bfgs"},
        {"kind": "grid", "size": 9},
        title="<script>alert(1)</script>",
        out=out,
    )
    return out


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_every_figure_comes_as_png_pdf_and_numbers(folder):
    for name in FIGURES:
        assert (folder / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert b"/Type3" not in (folder / "figures" / f"{name}.pdf").read_bytes()
        assert len(pl.read_csv(folder / "figures" / f"{name}.csv")) > 0


def test_the_page_is_self_contained_and_opens_with_findings_from_the_runs(folder):
    page, newton = Page(folder / "report.html"), ll.load(folder).runs.filter(solver=NASTY)
    assert len(page.links) > len(FIGURES)
    assert all(link.startswith("data:") for link in page.links)
    sentence = (
        f"{NASTY} solved {(newton['outcome'] == 'solved').mean():.0%} of starts on a 9 x 9 grid; it is safe within"
    )
    places = [
        page.text.index(text) for text in (sentence, "Summary", "Figures", "Why runs failed", "Method", "Provenance")
    ]
    assert places == sorted(places)


def test_users_text_stays_text(folder):
    assert not {"script", "b"} & Page(folder / "report.html").tags
    for path in folder.rglob("*.csv"):
        cells = [cell for row in csv.reader(path.read_text(encoding="utf-8").splitlines()) for cell in row]
        assert not any(cell.startswith("=") for cell in cells), path
    assert r"=1+\textless{}b\textgreater{}\$x\textasciicircum{}\$ \& {[}red{]}\_50\%" in (
        folder / "tables" / "summary.tex"
    ).read_text(encoding="utf-8")
    assert r"\<b\>\$x^\$" in (folder / "tables" / "summary.md").read_text(encoding="utf-8")


def test_plots_draw_the_runs_into_a_users_axes_and_leave_matplotlib_alone(folder):
    study, before = ll.load(folder), dict(mpl.rcParams)
    for name in ("convergence", "outcomes", "distance", "cost", "coefficients", "waterfall", "basins", "paths"):
        ax = Figure().add_subplot()
        assert getattr(study.plot, name)(ax=ax, solvers=[NASTY]) is ax.figure
        assert ax.has_data()
        ax.figure.draw_without_rendering()
    ends = [line.get_ydata()[-1] for line in study.plot.cost().axes[0].lines]
    np.testing.assert_allclose(ends, study.summary["success_rate"])
    assert dict(mpl.rcParams) == before


def test_runs_that_overflow_from_every_start_still_get_a_report(tmp_path):
    study = ll.sweep(ll.Problem.from_config(function="rosenbrock"), ["bfgs"], [[1e200, 1e200]]).save(tmp_path, "png")
    assert study.runs["outcome"].to_list() == ["overflow"]
    assert "too far out to draw" in Page(tmp_path / "report.html").text


def test_fifty_combinations_make_small_panels_with_one_look_per_solver():
    pens = assign_pens([(f"{s} [{c}]", f"solver {s}", f"cause {c}") for s in range(10) for c in range(5)])
    assert pl.Series([pen.panel for pen in pens.values()]).value_counts()["count"].max() <= MOST_PER_PANEL
    assert len({pen[1:] for pen in pens.values()}) == len({pen.colour for pen in pens.values()}) == 10


def test_a_problem_without_an_optimum_says_so_first():
    study = ll.sweep(ll.Problem.from_formula('I(species == "setosa") ~ petal_length', "iris"), ["bfgs"], 10)
    assert study.findings[0].startswith("No finite optimum exists")
    assert re.search(r"claimed an optimum that does not exist from 100%", study.findings[1])


def test_rounding_never_hides_a_failure():
    assert [percent(x) for x in (0, 0.0004, 0.456, 0.9996, 1)] == ["0%", "0.04%", "46%", "99.96%", "100%"]
    assert [number(x) for x in (1.44, 1234.5, 6.2e10, 1e-8, np.inf, None)] == [
        "1.4",
        "1,234",
        "6.2e10",
        "1e-8",
        "∞",
        "-",
    ]


def test_our_own_symbols_reach_latex_as_ascii():
    assert TextTable(["cost"], [[number(float("inf"))]], "r").latex().splitlines()[4] == r"$\infty$ \\"
