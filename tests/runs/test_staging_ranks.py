"""What is staged for a run with ranks, and what is refused. With no cluster."""

import json

import pytest

from dask_offload.model.errors import Invalid, NotFound
from dask_offload.runtime.runs.journal import log_of_rank


@pytest.fixture
def bench(bench):
    bench.record.resolved = bench.record.resolved.model_copy(update={"nodes": 2, "gpus": 2})
    return bench


@pytest.mark.parametrize(
    ("command", "fields", "words"),
    [
        *(("a", {"ranks": bad}, "or 'all'") for bad in (0, -1, True, 1.5, "", "most", [2], 10**9)),
        ("a", {"ranks": 5}, "5 ranks need a GPU each, and a job of this cluster has 4"),
        ("a", {"ranks": 2, "gpus": [0]}, "either ranks or gpus"),
        ("a.ipynb", {"ranks": 2}, "A notebook runs in one process"),
        ("/env/bin/torchrun", {"ranks": 2}, "take the place of torchrun"),
    ],
)
def test_what_cannot_run_is_refused(bench, command, fields, words):
    with pytest.raises(Invalid, match=words):
        bench.stage(command, **fields)
    assert not bench.journal.counts


def test_sweeps_and_run_again_keep_them(bench):
    bench.write("train.py")
    body = {"file": "train.py", "arguments": "{n}", "sets": ["n=[1,2]"], "ranks": "2"}
    assert [run.ranks for run in bench.book.sweep(bench.record, body)] == [2, 2]
    assert bench.book.again(bench.record, bench.stage("a", ranks="all").id).ranks == "all"


def test_only_they_need_the_newer_format_of_the_journal(bench):
    bench.stage("a"), bench.stage("a", ranks=2)
    lines = bench.journal.path.read_text().splitlines()
    assert [json.loads(line)["format"] for line in lines] == [1, 2]


def test_each_rank_has_a_log_which_goes_with_its_run(bench):
    run = bench.stage("a", ranks=2)
    assert bench.book.log(run.id, None, 1).text == ""
    bench.journal.change(lambda _: {int(run.id): {"world_size": 2}})
    ended = bench.attempt(run, "loss=1\n", 3, None, None, False, 1)
    assert ended.message == "Rank 1 failed first, with exit code 3."
    log_of_rank(bench.folder / "logs/runs/1.log", 1).write_text("loss=2\n")
    assert bench.book.log(run.id, None, 1).text == "loss=2\n"
    with pytest.raises(NotFound, match="no rank 2"):
        bench.book.log(run.id, None, 2)
    bench.book.delete([run.id])
    assert not list(bench.folder.glob("logs/runs/*"))
