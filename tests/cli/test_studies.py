import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import logit_lab as ll
from logit_lab.problem.simulate import Simulation

DOCS = Path(__file__).parents[2] / "docs"


def test_help_answers_without_importing_jax():
    for words in (["--help"], ["sweep", "--help"]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "logit_lab", *words], capture_output=True, text=True
        )
        assert "Usage" in done.stdout
        assert not re.search(r"\| +(jax|polars|matplotlib)$", done.stderr, re.MULTILINE)


def test_from_a_csv_to_a_report_a_new_tolerance_and_a_replay(tmp_path, command):
    Simulation(rows=37, columns=3).table().write_csv(tmp_path / "my.csv")
    (tmp_path / "ball.py").write_text(
        re.search(r"```python\n(.*?register_solver.*?)```", (DOCS / "solvers.md").read_text(encoding="utf-8"), re.S)[1]
    )
    flags = ["--solvers", "newton,heavy-ball(rate=0.001)", "--starts", 60, "--plugin", "ball.py", "--format", "png"]
    done = command(
        "sweep",
        "my.csv",
        "y ~ .",
        *flags,
        cwd=tmp_path,
        env={**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
    )
    assert done.returncode == 0, done.stderr
    assert "120/120" in done.stderr
    (tmp_path / "my.csv").unlink()
    folder = (tmp_path / "results" / "my").rename(tmp_path / "moved")
    study = ll.load(folder)
    assert re.search(rf"newton\W+{study.summary['success_rate'][0]:.0%}", done.stdout)
    ball = study.runs.filter(solver="heavy-ball(rate=0.001)")
    assert (ball["outcome"] == "solved").any()
    assert ball["n_grads"].equals(ball["evaluations"], check_names=False)

    assert command("report", folder, "--tolerance", 10, "--format", "svg").returncode == 0
    assert {path.suffix for path in folder.glob("figures/convergence.*")} == {".png", ".svg", ".csv"}
    assert pl.read_csv(folder / "summary.csv")["solved"].sum() == (study.runs["gap"] <= 10).sum()

    run = study.runs.filter(pl.col("gap") > 1e3)["run"][0]
    done = command("replay", folder, run)
    assert "outcome: diverged" in done.stdout
    assert "last bit" not in done.stdout
    path = pl.read_csv(folder / "replays" / f"run-{run}.csv")
    assert path.select(pl.selectors.starts_with("beta:")).row(-1) == tuple(study.runs["beta"][run])
    assert "--plugin" in command("replay", folder, 70).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sweep", "--solvers", "bgfs"], 'Did you mean "bfgs"?'),
        (["sweep", "wdbc", "diagnosis ~ mean_aera"], 'Did you mean "mean_area"?'),
        (["replay", ".", "1"], "not a results folder"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_writes_nothing(tmp_path, command, words, message):
    done = command(*words, cwd=tmp_path)
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert done.stderr.startswith("Error: ")
    assert message in done.stderr


def test_list_names_what_configs_can_name(command):
    listed = command("list").stdout
    assert all(name in listed for name in ("newton-damped", "memory=10", "adam", "L-BFGS-B", "wdbc", "himmelblau"))
