"""Copy each study's summary and most telling figure from results/ to results/gallery."""

import shutil
from pathlib import Path

RESULTS = Path(__file__).parents[1] / "results"
BEST_FIGURE = {
    "breast-cancer": "convergence",
    "newton-basin": "basins-iterations",
    "naive-likelihood": "distance",
    "finite-differences": "waterfall",
    "learning-rates": "convergence",
    "scipy-claims": "outcomes",
    "rosenbrock": "paths",
    "separated-iris": "coefficients",
    "verhulst": "distance",
    "zigzag": "paths",
    "test-functions": "performance-profile",
}

for study, figure in BEST_FIGURE.items():
    shutil.copyfile(RESULTS / study / "figures" / f"{figure}.png", RESULTS / "gallery" / f"{study}.png")
    shutil.copyfile(RESULTS / study / "summary.csv", RESULTS / "gallery" / f"{study}.csv")
