"""Three smooths on 100,000 rows: `ll.fit` against `mgcv::gam(method = "REML")`, on the same file's numbers.

Each case runs in a new process, so "cold" includes compiling. Neither side's imports or reading are timed.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

ROWS = 100_000
FORMULA = 'y ~ s(a, bs = "cr") + s(b, bs = "cr") + s(c, bs = "cr")'
MGCV = """
suppressMessages(library(mgcv))
given <- commandArgs(TRUE)
data <- read.csv(given[1])
seconds <- system.time(fit <- gam(as.formula(given[2]), given[3], data, method = "REML"))[["elapsed"]]
cat(seconds, sum(fit$edf))
"""


def simulate(family: str, rows: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    a, b, c = random.uniform(size=(3, rows))
    eta = np.sin(2 * np.pi * a) + 6 * (b - 0.5) ** 2 + 0.5 * c - 0.7
    y = (eta + random.logistic(size=rows) > 0).astype(int) if family == "binomial" else eta + random.normal(size=rows)
    return pl.DataFrame({"y": y, "a": a, "b": b, "c": c})


def ours(path: str, family: str) -> dict:
    from logit_lab import fit

    data, seconds = pl.read_csv(path), []
    for _ in range(3):
        began = time.perf_counter()
        edf = fit(FORMULA, data, family=family).to_dict()["edf"]
        seconds.append(time.perf_counter() - began)
    return {"cold_seconds": seconds[0], "warm_seconds": min(seconds[1:]), "edf": edf}


def mgcv(path: Path, family: str) -> dict:
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(mgcv)"], capture_output=True).returncode
    ):
        return {"mgcv_seconds": None, "mgcv_edf": None}
    (script := path.with_suffix(".R")).write_text(MGCV)
    seconds, edf = map(float, _output("Rscript", script, path, FORMULA, family).split())
    return {"mgcv_seconds": seconds, "mgcv_edf": edf}


def _output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout


def measure(rows: int = ROWS) -> list[dict]:
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for family in ("binomial", "gaussian"):
            simulate(family, rows).write_csv(path := Path(folder) / f"{family}.csv")
            timed = json.loads(_output(sys.executable, __file__, path, family))
            found.append({"family": family, "rows": rows} | timed | mgcv(path, family))
    return found


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(ours(*sys.argv[1:])))
    else:
        print(pl.DataFrame(measure()))
