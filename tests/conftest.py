import os
import subprocess
import sys

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_compilation_cache(tmp_path_factory):
    """Let the commands that tests start share compiled programs, away from the user's own cache."""
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(tmp_path_factory.getbasetemp().parent / "compiled")


@pytest.fixture(scope="session")
def command():
    """Start `logit-lab` as a real process."""

    def start(*arguments, wait=True, **options):
        words = [sys.executable, "-m", "logit_lab", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", **options}
        return subprocess.run(words, timeout=300, **pipes) if wait else subprocess.Popen(words, **pipes)

    return start


@pytest.fixture
def no_figures(monkeypatch):
    """Leave the figures out of reports, for tests of what is stored."""
    monkeypatch.setattr("logit_lab.report.page._Gallery._charts", lambda self: iter(()))
