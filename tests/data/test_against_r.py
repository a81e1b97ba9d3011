"""Model matrices against those of R 4.2.2 and mgcv 1.8-41, which reference.R recorded."""

import json
from pathlib import Path

import numpy as np
import pytest

from logit_lab.data.design import Recipe, build_design
from logit_lab.data.reading.tables import load_table

HERE = Path(__file__).parent
TABLE = load_table(HERE / "made_up.csv")
NEW = TABLE.frame.drop_nulls().head(4).with_columns(x=np.array([-4, 0.1, 0.7, 5]), z=np.array([0.5, 3, 6, 12]))
CASES = {lines[0]: lines[1:] for lines in map(str.splitlines, (HERE / "reference.txt").read_text().split("\n\n"))}


def agrees(got, line):
    np.testing.assert_allclose(np.ravel(got), np.array(line.split(), dtype=float), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("formula", CASES)
def test_columns_values_and_penalties_are_rs(formula):
    columns, sums, _, *penalties = CASES[formula]
    design = build_design(formula, TABLE)
    assert list(design.columns) == columns.split("\t")
    agrees(np.cos(design.rows + 1) @ design.X, sums)
    for smooth, penalty in zip(design.smooths, penalties, strict=True):
        agrees(np.r_[smooth.rank, smooth.penalty.ravel()], penalty)
        assert design.terms[smooth.label] == smooth.columns


@pytest.mark.parametrize("formula", CASES)
def test_a_saved_recipe_predicts_as_r_does_inside_the_range_and_beyond(formula):
    design = build_design(formula, TABLE)
    recipe = Recipe.from_dict(json.loads(json.dumps(design.recipe.to_dict(), allow_nan=False)))
    assert recipe == design.recipe
    agrees(recipe.apply(load_table(NEW))[0], CASES[formula][2])
    X, _ = recipe.apply(TABLE)
    np.testing.assert_array_equal(X[design.rows], design.X)
    assert np.isnan(np.delete(X, design.rows, axis=0)).all()
    assert recipe.apply(TABLE.take([]))[0].shape == (0, len(design.columns))
