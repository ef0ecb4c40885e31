"""The journal and the assignment of runs to workers, with no cluster."""

import concurrent.futures
import os
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_offload.runtime.runs.assignment import Capacity, expected_seconds, place
from dask_offload.runtime.runs.journal import Journal, StoredRun

REQUEST = {"name": "a", "cwd": "/", "logs": "/", "command": ["true"]}


def queue(*runs):
    return [StoredRun(id=n, staged=0, **REQUEST | run) for n, run in enumerate(runs, 1)]


def needs(*amounts):
    return queue(*({"resources": each} for each in amounts))


def capacity(job="w", threads=8, devices=(), deadline=3600, holding=(), **supply):
    made = Capacity(job, 0, threads, supply, devices, deadline)
    for resources in holding:
        made.take(resources)
    return made


def placed(runs, *capacities):
    return {run.id: (capacity.job, devices) for run, capacity, devices in place(runs, capacities)}


def test_small_runs_do_not_starve_an_older_large_one():
    runs = needs({"MEM": 100}, {"MEM": 10}, {"CPU": 1})
    assert list(placed(runs, capacity(MEM=100, CPU=1, holding=[{"MEM": 10}]))) == [3]


def test_fractions_fill_a_resource_exactly():
    assert len(placed(needs(*[{"X": 0.1}] * 4), capacity(X=0.3))) == 3


def test_runs_spread_over_workers_and_avoid_a_job_that_ends_soon():
    capacities = [
        capacity("ending", deadline=60),
        capacity("a", threads=1),
        capacity("b", threads=1),
    ]
    assert [where for where, _ in placed(needs({}, {}, {}), *capacities).values()] == [
        "a",
        "b",
        "ending",
    ]


def test_runs_that_share_a_worker_get_devices_of_their_own():
    runs = needs({"GPU": 1}, {"GPU": 2}, {"GPU": 0.5}, {"GPU": 0.5}, {"GPU": 1})
    devices = [each for _, each in placed(runs, capacity(GPU=4, devices=range(4))).values()]
    assert devices == [[0], [1, 2], [3], [3]]


def test_a_whole_gpu_is_never_one_that_is_half_taken():
    runs = needs({"GPU": 0.5}, {"GPU": 0.5}, {"GPU": 1})
    devices = {
        run: each for run, (_, each) in placed(runs, capacity(GPU=2, devices=range(2))).items()
    }
    assert not set(devices.get(3, [])) & {*devices[1], *devices[2]}


def test_a_run_that_takes_a_named_gpu_waits_for_that_one():
    runs = queue(*[{"resources": {"GPU": 1}, "gpus": [1]}] * 2)
    assert placed(
        runs, capacity("a", GPU=2, devices=[0, 2]), capacity("b", GPU=2, devices=[1, 3])
    ) == {1: ("b", [1])}


def test_a_run_is_expected_to_take_as_long_as_its_program_has():
    def took(seconds, *command, state="completed"):
        return {"command": list(command), "state": state, "started": 0, "ended": seconds}

    new, *old = queue(
        {"command": ["python", "a.py", "3"]},
        took(50, "python", "a.py", "1"),
        took(900, "python", "a.py", "2", state="failed"),
        took(900, "python", "b.py"),
    )
    assert (expected_seconds(new, old), expected_seconds(new, [])) == (50, 0)


@pytest.mark.parametrize(
    ("earlier", "same", "other"),
    [
        ("python -m train 1", "python -u -m train 2", "python -m evaluate 1"),
        ("python -mtrain", "python -m train", "python -mevaluate"),
        ("python -u a.py -m big", "python -u a.py -m small", "python -u b.py -m big"),
        ("torchrun --nnodes 1 a.py", "torchrun --nnodes 1 a.py 2", "torchrun --nnodes 1 b.py"),
        ("python -m cProfile a.py", "python -m cProfile a.py 2", "python -m cProfile b.py"),
        ("sh -c 'python a.py 1'", "sh -c 'python a.py 2'", "sh -c 'python b.py 1'"),
        ("python -c 'fit()'", "python -c 'fit()' 2", "python -c 'plot()'"),
        ("uv run train --lr 1", "uv run train --lr 2", "uv run evaluate --lr 1"),
        ("./train --lr=1", "./train --lr=2", "./evaluate --lr=1"),
    ],
)
def test_a_program_is_known_by_what_it_runs_and_not_by_its_arguments(earlier, same, other):
    done = {"command": shlex.split(earlier), "state": "completed", "started": 0, "ended": 50}
    old, *new = queue(done, *({"command": shlex.split(each)} for each in (same, other)))
    assert [expected_seconds(run, [old]) for run in new] == [50, 0]


def test_writers_side_by_side_share_no_id_and_claim_no_run_twice(tmp_path):
    def claim_oldest(runs):
        oldest = [i for i, run in runs.items() if run.state == "staged"][:1]
        return {i: {"state": "running"} for i in oldest}

    def work(_):
        journal = Journal(tmp_path / "runs")
        staged = [run.id for _ in range(10) for run in journal.stage([REQUEST] * 2)]
        return staged, [i for _ in range(20) for i in journal.change(claim_oldest)]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        staged, claimed = zip(*pool.map(work, range(4)), strict=True)
    for ids in (staged, claimed):
        assert sorted(i for each in ids for i in each) == list(range(1, 81))


def test_a_write_that_fails_leaves_nothing_behind(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    journal = Journal(tmp_path / "runs")
    journal.stage([REQUEST])
    before = journal.path.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        journal.stage([REQUEST])
    assert journal.path.read_bytes() == before
    assert [run.id for run in journal.stage([REQUEST])] == [2]


@given(st.data())
def test_damage_to_one_line_spares_the_others(tmp_path_factory, data):
    journal = Journal(tmp_path_factory.getbasetemp() / "damaged-runs")
    journal.path.unlink(missing_ok=True)
    for _ in range(3):
        journal.stage([REQUEST])
    first, second, third = journal.path.read_bytes().splitlines(keepends=True)
    cut = data.draw(st.integers(0, 100))
    journal.path.write_bytes(
        first + second[:cut] + data.draw(st.binary(max_size=9)) + b"\n" + third
    )
    with journal.reading() as runs:
        assert {1, 3} <= set(runs)
        assert journal.counts["staged"] == len(runs)
