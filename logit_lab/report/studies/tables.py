"""A study's statistics as tables of text, for the terminal, the page, Markdown and LaTeX."""

import math
from typing import Any

import polars as pl

from logit_lab.report.studies.findings import failures
from logit_lab.report.tables import TextTable
from logit_lab.report.wording import number, percent, points


def factors_of(table: pl.DataFrame, next_column: str) -> list[str]:
    """Return the factor columns, which stand between `solver` and `next_column`."""
    return table.columns[table.columns.index("solver") + 1 : table.columns.index(next_column)]


def _names(row: dict[str, Any], columns: list[str]) -> list[str]:
    return [row[name] if isinstance(row[name], str) else number(row[name]) for name in columns]


def summary_table(summary: pl.DataFrame, with_problem: bool = False) -> TextTable:
    """Return success, reach and cost for each arm."""
    names = ["problem"] * with_problem + ["solver", *factors_of(summary, "runs")]
    rows = []
    for row in summary.to_dicts():
        others = [("no_optimum", row["no_optimum"] / row["runs"])] * bool(row["no_optimum"]) + failures(row)
        rows.append([
            *_names(row, names),
            percent(row["success_rate"]),
            f"{math.floor(1000 * row['success_low']) / 10}-{math.ceil(1000 * row['success_high']) / 10}",
            number(row["safe_radius"]),
            number(row["expected_cost"], 3),
            number(1e3 * row["seconds_per_solved"]),
            ", ".join(f"{name} {percent(share)}" for name, share in others),
        ])  # fmt: skip
    header = [
        *names,
        "solved",
        "95% interval",
        "safe radius",
        "evaluations per solve",
        "ms per solve",
        "other outcomes",
    ]
    return TextTable(header, rows, "l" * len(names) + "rrrrrl")


def comparison_table(pairs: pl.DataFrame, with_problem: bool = False) -> TextTable:
    """Return paired differences in success, in percentage points."""
    names = ["problem"] * with_problem + [
        "factor",
        "baseline",
        "other",
        *(["held"] if pairs["held"].str.len_chars().sum() else []),
    ]
    rows = [
        [
            *_names(row, names),
            points(row["difference"]),
            f"{points(row['low'])} to {points(row['high'])}",
            "<1e-16" if row["p_holm"] < 1e-16 else number(row["p_holm"]),
        ]
        for row in pairs.to_dicts()
    ]
    titles = {"baseline": "from", "other": "to", "held": "holding"}
    return TextTable(
        [*(titles.get(name, name) for name in names), "change (points)", "95% interval", "p (Holm)"],
        rows,
        "l" * len(names) + "rrr",
    )


def ranking_table(ranking: pl.DataFrame) -> TextTable:
    """Return the ranking across problems."""
    names = ["solver", *factors_of(ranking, "problems")]
    rows = [
        [
            str(row["rank"]),
            *_names(row, names),
            percent(row["mean_success"]),
            percent(row["least_success"]),
            number(row["cost_ratio"]),
        ]
        for row in ranking.to_dicts()
    ]
    return TextTable(
        ["rank", *names, "mean success", "least success", "cost ratio"], rows, "r" + "l" * len(names) + "rrr"
    )
