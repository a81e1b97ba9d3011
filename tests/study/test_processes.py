"""Interruptions, rivals and clusters, with real processes on this machine."""

import signal
import subprocess
import sys
import time

import pytest

import logit_lab as ll

FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, 2**16))"
HEED_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL)"
STARTS = 24_000
SWEEP = ["sweep", "--solvers", "bfgs", "--starts", STARTS, "--format", "png", "--out"]


@pytest.fixture(scope="module")
def uninterrupted():
    return ll.sweep(ll.Problem.from_formula("diagnosis ~ .", "wdbc"), ["bfgs"], STARTS)


def chunks(folder):
    return len(list(folder.glob(".logit-lab/chunks/*/*")))


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_same_command_goes_on_after_a_full_disk_ctrl_c_a_rival_and_kill_9(tmp_path, command, uninterrupted):
    full = command(*SWEEP, tmp_path, first=FULL_DISK)
    assert (full.returncode, "Traceback" in full.stderr) == (1, False)
    assert "File too large" in full.stderr

    process = command(*SWEEP, tmp_path, wait=False, first=HEED_CTRL_C)
    wait_for(lambda: chunks(tmp_path), process)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    with pytest.raises(ll.InputError, match="same command again"):
        ll.load(tmp_path)

    before, process = chunks(tmp_path), command(*SWEEP, tmp_path, wait=False)
    wait_for(lambda: chunks(tmp_path) > before, process)
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(ll.InputError, match="another logit-lab command"):
        ll.sweep(ll.Problem.from_config(data="wdbc"), ["bfgs"], 5, out=tmp_path)
    process.kill()
    process.communicate(timeout=60)

    assert command(*SWEEP, tmp_path).returncode == 0
    full = command("report", tmp_path, "--tolerance", 1, first=FULL_DISK)
    assert (full.returncode, "Traceback" in full.stderr) == (1, False)
    study = ll.load(tmp_path)
    assert study.manifest["arms"][0]["reused"] > 0
    assert study.runs.equals(uninterrupted.runs)
    assert study.traces.equals(uninterrupted.traces)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers on loopback, each worker in a folder of its own."""
    distributed = pytest.importorskip("distributed")
    scheduler = distributed.LocalCluster(n_workers=0, host="127.0.0.1", protocol="tcp", dashboard_address=None)
    workers = []
    for name in "ab":
        (tmp_path / name).mkdir()
        flags = ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--host", "127.0.0.1"]
        words = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, *flags]
        workers.append(subprocess.Popen(words, cwd=tmp_path / name, stderr=subprocess.DEVNULL))
    try:
        scheduler.wait_for_workers(2, timeout=60)
        yield scheduler.scheduler_address, workers
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
        scheduler.close()


PLUGIN = """
import dataclasses, logit_lab as ll

@ll.register_solver("creep")
@dataclasses.dataclass(frozen=True)
class Creep(ll.Solver):
    def step(self, state, trial):
        return ll.Step(state, True, trial.point - 1e-9 * trial.gradient, ll.Stop.STALLED)
"""


def test_a_cluster_survives_a_killed_worker_and_gives_the_same_runs(tmp_path, command, cluster, uninterrupted):
    (address, workers), out = cluster, tmp_path / "out"
    (tmp_path / "plugin.py").write_text(PLUGIN)
    extra = ["--solvers", "bfgs,creep", "--plugin", tmp_path / "plugin.py", "--scheduler", address]
    process = command(*SWEEP, out, *extra, wait=False)
    wait_for(lambda: chunks(out) >= 2, process)
    workers[0].kill()
    errors = process.communicate(timeout=200)[1]
    assert process.returncode == 0, errors
    runs = ll.load(out).runs
    assert runs.filter(solver="bfgs").equals(uninterrupted.runs)
    assert runs.filter(solver="creep")["outcome"].unique().to_list() == ["stalled"]
