"""Measure, and rewrite the tables of docs/performance.md. Name some sections to measure only those."""

import re
import sys
from pathlib import Path
from statistics import geometric_mean

from logit_lab.report.wording import number

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"


def table(header, rows):
    lines = [header, [":--", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def duration(seconds):
    unit, size = next(
        (unit, size) for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if seconds >= size
    )
    return f"{number(seconds / (size or 1e-9))} {unit}"


def ratio(times, target):
    return f"{times:.1f}x" + " (missed)" * (times < target)


def memory(size):
    return f"{size / 1e9:.2f} GB"


def machine():
    from logit_lab.study.environment import environment

    versions, hardware = environment()
    software = f"Python {versions['python']} and JAX {versions['jax']}"
    return f"{software}, on {hardware['cores']} cores of {hardware['processor']}."


def sweeps():
    import sweeps

    rows = sweeps.measure()
    raced, fixed = ([row for row in rows if (row["default"] is None) == kind] for kind in (False, True))
    leads, defaults = ([row["theirs"] / row[key] for row in raced] for key in ("ours", "default"))

    def cells(row, target):
        times = duration(row["ours"]), row["peer"], duration(row["theirs"]), ratio(row["theirs"] / row["ours"], target)
        return [f"`{row['solver']}`, {row['shape'].replace('x', ' x ')}", *times]

    header = ["Ours", "Fastest peer", "Its time", "Lead"]
    headline = (
        f"The lead is **{ratio(geometric_mean(leads), 10)}** in geometric mean, and at least {ratio(min(leads), 4)}. "
        f"At the default `gtol` it is {geometric_mean(defaults):.1f}x, and at least {min(defaults):.1f}x."
    )
    body = [[*cells(row, 4), f"{lead:.1f}x"] for row, lead in zip(raced, defaults, strict=True)]
    budgeted = table(["Fixed budget", *header], [cells(row, 1) for row in fixed])
    return "\n\n".join([headline, table(["Sweep", *header, "At the default"], body), budgeted])


def limits():
    import limits

    found = limits.measure()
    rows = [
        [
            f"`{row['solver']}`, {row['shape'].replace('x', ' x ')}",
            duration(row["tick"]),
            f"{row['limit'] / row['tick']:.0%}",
            f"{min(1, row['evaluation'] / row['tick']):.0%}",
        ]
        for row in found["rows"]
    ]
    rates = (
        f"One core multiplies large matrices at {found['flops'] / 1e9:.0f} GFLOP/s, and takes "
        f"{duration(found['exp'])} for an `exp`."
    )
    return f"{rates}\n\n" + table(["Tick", "For each lane", "Limit", "Evaluation"], rows)


def fits():
    import fits

    rows = []
    for row in fits.measure():
        peer = min(row["peers"], key=row["peers"].get)
        rows.append(
            [row["shape"], duration(row["seconds"]), peer, duration(row["peers"][peer]), ratio(row["ratio"], 2)]
        )
    return table(["Rows x predictors", "Ours", "Fastest peer", "Its time", "Lead"], rows)


def smooths():
    import smooths

    keys = "cold_seconds", "warm_seconds", "mgcv_seconds"
    rows = [
        [
            row["family"],
            *(duration(row[key]) if row[key] else "not installed" for key in keys),
            f"{row['edf']:.2f}",
            number(row["mgcv_edf"], 4),
        ]
        for row in smooths.measure()
    ]
    return table(["Family", "First fit", "Again", "mgcv", "Our edf", "mgcv's"], rows)


def commands():
    import features

    return table(
        ["Command", "Time", "Peak memory"],
        [[row["job"], duration(row["seconds"]), memory(row["memory"])] for row in features.measure_commands()],
    )


def calls():
    import features

    rows = [
        [row["job"], duration(row["first"]), duration(row["again"]), memory(row["added"])]
        for row in features.measure_calls()
    ]
    return table(["From Python", "First call", "Again", "Memory beyond the imports"], rows)


def rewrite(name, text):
    """Replace what stands between a section's two comments."""
    page = PAGE.read_text(encoding="utf-8")
    pattern = rf"(<!-- {re.escape(name)} -->\n).*?(<!-- end -->)"
    PAGE.write_text(re.sub(pattern, lambda found: f"{found[1]}{text}\n{found[2]}", page, flags=re.S), encoding="utf-8")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (sweeps, limits, fits, smooths, commands, calls)}
    for name in sys.argv[1:] or sections:
        # Sweeps have a section for the oldest JAX, which Python 3.11 gets, and one for the newest.
        place = (
            f"sweeps on the {'oldest' if sys.version_info < (3, 12) else 'newest'} JAX" if name == "sweeps" else name
        )
        rewrite(place, f"{machine()}\n\n{sections[name]()}")
