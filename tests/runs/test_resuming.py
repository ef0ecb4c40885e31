"""When a run resumes and when it gives up, and who is told of a job's end. With no cluster."""

import time

import pytest

from dask_offload.manager.views import overnight
from dask_offload.model.spec import Fixed
from dask_offload.runtime.runs import run_host
from dask_offload.runtime.runs.assignment import Capacity, place
from dask_offload.runtime.runs.resuming import notice_seconds
from dask_offload.runtime.task import DEADLINE_VARIABLE

CUT_OFF = (None, "job 7 reached its walltime")
SIGNALLED = (1, None, None, True)
FAILED = (1, None)

# The child inherits the handler, as a data loader does. Both say when they are called.
CATCHES = """
import os, signal, sys, time
def save(*_):
    print("saved by", "the parent" if os.getpid() == parent else "a child", flush=True)
    time.sleep(0.3)
    os._exit(3)
parent = os.getpid()
signal.signal(signal.SIGUSR1, save)
os.fork()
open("ready", "w")
time.sleep(600)
"""


def states(bench, run, *attempts):
    return [bench.attempt(run, text, *outcome).state for text, outcome in attempts]


def test_resuming_uses_up_no_retries_and_a_plain_failure_does(bench):
    run = bench.stage("train", resume=True, retries=1)
    ends = [("", end) for end in (CUT_OFF, SIGNALLED, FAILED, CUT_OFF, FAILED)]
    assert states(bench, run, *ends) == ["staged"] * 4 + ["failed"]


def test_an_exit_with_0_after_the_signal_completes_and_a_stop_stops(bench):
    assert (
        bench.attempt(bench.stage("a", resume=True), "", 0, None, None, True).state == "completed"
    )
    bench.begin(run := bench.stage("a", resume=True))
    bench.book.stop([run.id])
    assert bench.end(run, *SIGNALLED).state == "stopped"


def test_three_attempts_in_a_row_with_no_progress_end_it(bench):
    run = bench.stage("train", resume=True)
    texts = [f"epoch=99\nepoch {n}\n" for n in (2, 2, 1, 3, 3, 2, 3)]
    assert states(bench, run, *((text, CUT_OFF) for text in texts)) == ["staged"] * 6 + ["failed"]
    assert "3 attempts in a row got to no higher step or epoch" in bench.get(run).message


def test_an_attempt_that_no_longer_gets_to_print_its_step_has_made_no_progress(bench):
    texts = ["step 5\n", *(f"--- Attempt {n} ---\nloading\n" for n in (2, 3, 4))]
    ends = states(bench, bench.stage("train", resume=True), *((text, CUT_OFF) for text in texts))
    assert ends == ["staged"] * 3 + ["failed"]


def test_steps_within_an_epoch_and_across_phases_are_progress(bench):
    places = [(0, 90), *((1, step) for step in range(4)), *((0, step) for step in range(91, 95))]
    ends = [(f"epoch {epoch} step {step}\n", CUT_OFF) for epoch, step in places]
    assert set(states(bench, bench.stage("train", resume=True), *ends)) == {"staged"}


def test_a_run_that_prints_no_progress_gets_a_hundred_attempts(bench):
    run = bench.stage("train", resume=True)
    assert states(bench, run, *[("busy\n", CUT_OFF)] * 100) == ["staged"] * 99 + ["failed"]
    assert "100 attempts are the limit" in bench.get(run).message


@pytest.mark.parametrize("trap", ["", "trap true EXIT;"])
def test_only_the_topmost_process_with_a_handler_is_signalled(bench, monkeypatch, trap):
    monkeypatch.setattr(run_host, "time_left", lambda: 0 if (bench.root / "ready").exists() else 99)
    wrapper = trap + 'python -c "$0"; code=$?; echo "attempt $RUN_ATTEMPT lives"; exit $code'
    run, log = bench.carry_out(bench.stage("bash", "-c", wrapper, CATCHES, resume=True), notice=9)
    assert log == "saved by the parent\nattempt 1 lives\n"
    assert run.message.startswith("Attempt 1 was cut off (job 7 neared its walltime).")


def test_a_run_with_no_handler_is_left_alone_and_its_failure_is_its_own(bench, monkeypatch):
    monkeypatch.setenv(DEADLINE_VARIABLE, str(time.time()))
    run, _ = bench.carry_out(bench.stage("sh", "-c", "sleep 1.2; exit 4", resume=True), notice=9)
    assert (run.state, run.exit_code) == ("failed", 4)


def test_the_notice_is_two_minutes_or_a_quarter_of_the_walltime():
    assert [notice_seconds(walltime) for walltime in (60, 480, 3600)] == [15, 120, 120]


def test_a_job_that_is_ending_takes_only_runs_that_do_not_resume(bench):
    bench.stage("long", resume=True), bench.stage("short")
    with bench.journal.reading() as runs:
        capacity = Capacity("w", 0, 4, {}, [], 0, is_ending=True)
        assert [run.name for run, *_ in place(runs.values(), [capacity])] == ["short"]


def test_staging_says_what_would_stop_a_nights_work(bench, monkeypatch):
    def warnings(**changes):
        bench.record.resolved = bench.record.resolved.model_copy(update=changes)
        return " ".join(bench.stage("train", resume=True).warnings)

    monkeypatch.setattr(overnight, "_enclosure", lambda: None)
    assert "lacks keep_running" in warnings()
    assert warnings(keep_running=True).startswith("The next job is only submitted while Jupyter")
    assert "scaled to no jobs" in warnings(scaling=Fixed(jobs=0))
    monkeypatch.setattr(overnight, "_enclosure", lambda: "Slurm job 5")
    assert "inside Slurm job 5" in warnings()
