"""A sweep is counted, found again, stopped and deleted as a whole, with no cluster."""

import time

import pytest

from dask_offload.model.errors import Invalid, NotFound
from dask_offload.model.runs import RunCounts
from dask_offload.runtime.runs.journal import STATES

GRID = {"file": "train.py", "arguments": "{a} {b}", "sets": ["a=[1,2,3]", "b=[1,2]"]}


@pytest.fixture
def sweep(bench):
    """Runs 2 to 7, between two runs that are of no sweep."""
    bench.write("train.py")
    bench.stage("true")
    runs = bench.book.sweep(bench.record, GRID)
    bench.stage("true")
    return runs


def page(bench, sweep=None, limit=100):
    return bench.book.page(bench.record, 0, limit, STATES, sweep)


def test_a_sweep_is_counted_and_nothing_is_staged(bench):
    assert bench.book.count(GRID).runs == 6
    assert bench.book.count({**GRID, "trials": 300}).runs == 300
    assert page(bench).total == 0


def test_a_sweep_is_named_after_its_first_run_and_keeps_that_name(bench, sweep):
    bench.book.delete(["2"])
    again = bench.book.again(bench.record, "3")
    bench.restart()
    assert [run.id for run in page(bench, "2").runs] == [again.id, "7", "6", "5", "4", "3"]
    assert page(bench, limit=2).sweeps == {"2": RunCounts(staged=6)}
    assert bench.book.compare(bench.record, None, False).sweeps == {"2": [*"345679"]}


def test_a_sweep_stops_in_one_step_and_other_runs_go_on(bench, sweep):
    bench.attempt(sweep[0], "")
    bench.begin(sweep[1])
    lines = bench.journal.path.read_text().count("\n")
    stopped = bench.book.stop(bench.book.select({"sweep": "2"}))
    assert (stopped, bench.journal.path.read_text().count("\n")) == ([*"34567"], lines + 1)
    assert bench.book.progress(bench.record, stopped).running == ["3"]
    assert bench.end(sweep[1], 143, None).state == "stopped"
    assert bench.book.summary(bench.record)[0] == RunCounts(staged=2, completed=1, stopped=5)


def test_a_selection_is_deleted_with_its_logs_but_for_what_still_runs(bench, sweep):
    bench.attempt(sweep[0], "loss=1\n")
    bench.begin(sweep[1])
    changed = bench.book.delete(bench.book.select({"ids": ["8", "3", "2", "99", "x", "2"]}))
    assert (changed.done, changed.running) == (["2", "8"], ["3"])
    assert [run.id for run in page(bench).runs] == [*"765431"]
    assert list(bench.folder.glob("logs/runs/*")) == []


@pytest.mark.parametrize("body", [{}, {"ids": ["1"], "sweep": "2"}, {"ids": "12"}, {"all": True}])
def test_a_selection_that_is_unclear_is_refused(bench, sweep, body):
    with pytest.raises(Invalid):
        bench.book.select(body)


@pytest.mark.parametrize("name", ["1", "3", "", "99"])
def test_a_sweep_that_is_not_there_is_named(bench, sweep, name):
    with pytest.raises(NotFound, match="has no sweep"):
        page(bench, name)
    with pytest.raises(NotFound, match="has no sweep"):
        bench.book.stage(bench.record, {"command": ["true"]}, name)


def test_a_runs_time_is_that_of_all_its_attempts_without_the_waits(bench):
    run = bench.stage("false", retries=1)
    for seconds in (1000, 200):
        bench.begin(run)
        bench.journal.change(lambda _, s=seconds: {1: {"started": time.time() - s}})
        run = bench.end(run, 1, None)
    assert (run.attempts, run.seconds // 200) == (2, 6)


@pytest.mark.parametrize(("folder", "shown"), [("a b", True), (".hid", False), ("../out", False)])
def test_an_executed_notebook_has_a_path_where_jupyter_can_open_it(bench, folder, shown):
    run = bench.attempt(bench.stage(file=str(bench.write(f"{folder}/fit.ipynb"))), "")
    assert run.output_in_jupyter is None  # it has not been written
    copy = bench.write(run.output)
    assert bench.get(run).output_in_jupyter == (f"{folder}/{copy.name}" if shown else None)
