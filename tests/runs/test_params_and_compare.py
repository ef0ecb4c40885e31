"""Params reach runs, and runs are compared, with no cluster."""

import csv
import io
import json
import math
import shutil
from pathlib import Path

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_offload.cli.comparing import csv_text
from dask_offload.client.runs import Table
from dask_offload.model import trials
from dask_offload.model.errors import Invalid, OffloadError
from dask_offload.runtime.protocol.server import Report

RELEASED = Path(__file__).parents[1] / "clusters/records/format-1/runs.jsonl"
PYTHON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(-1e9, 1e9)
    | st.text("a ,#()[]{}", max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner),
    max_leaves=4,
)


def notebook(bench, *sources, tags=("parameters",)):
    cells = list(map(nbformat.v4.new_code_cell, sources))
    cells[0].metadata.tags = list(tags)
    return bench.write("fit.ipynb", nbformat.writes(nbformat.v4.new_notebook(cells=cells)))


def compared(bench, sort=None, reverse=False):
    return bench.book.compare(bench.record, sort, reverse)


def test_a_value_is_a_number_or_a_truth_value_unless_it_is_quoted_or_padded():
    axes = trials.parse_sets(['x=[1, 0.10, 1e-3, -2, True, false, adam, "3.10", 007, 1e999]'])
    requests = [trials.request_for({"command": ["p", "{x}"]}, t) for t in trials.grid(axes)]
    values = [1, 0.1, 0.001, -2, True, False, "adam", "3.10", "007", "1e999"]
    assert json.dumps([each["params"]["x"] for each in requests]) == json.dumps(values)
    assert requests[1]["command"] == ["p", "0.10"]


def test_params_never_fill_a_command_and_run_again_keeps_them_exactly(bench):
    params = {"lr": 1.0, "seed": 2**63 + 1, "fast": True, "v": "1"}
    run = bench.stage("train", "{lr}", params=params, resume=True)
    again = bench.book.again(bench.record, run.id)
    assert (again.id, again.command, again.resume) == ("2", ["train", "{lr}"], True)
    assert json.dumps(again.model_dump(mode="json")["params"]) == json.dumps(params)


@pytest.mark.parametrize("value", [None, [1], {"a": 1}, math.inf, "a\0", "\ud800"])
def test_a_param_that_is_no_plain_value_is_refused(bench, value):
    with pytest.raises(Invalid, match=r"params\.a: It must be"):
        bench.stage("train", params={"a": value})


@pytest.mark.parametrize(
    ("tags", "name", "words"),
    [
        ((), "rate", "no code cell that is tagged 'parameters'"),
        (("parameters",), "model.depth", "no name in Python"),
        (("parameters",), "lambda", "no name in Python"),
        (("parameters",), "rte", "No cell of the notebook uses rte. Did you mean 'rate'"),
    ],
)
def test_a_notebook_refuses_params_that_it_would_not_get(bench, tags, name, words):
    notebook(bench, "rate = 1", tags=tags)
    with pytest.raises(Invalid, match=words):
        bench.stage(file="fit.ipynb", params={name: 2})


@pytest.mark.slow
def test_a_notebook_gets_its_params_and_runs_from_its_snapshot(bench):
    bench.write("recipe.py", "FACTOR = 2")
    path = notebook(bench, "lr, on, tag = 0, 0, 0", "import recipe", "lr * recipe.FACTOR, on, tag")
    params = {"lr": 0.25, "on": True, "tag": "it's\n1"}
    run = bench.stage("fit.ipynb", params=params, snapshot=True)
    bench.write("recipe.py", "FACTOR = 300")
    path.write_text("no longer a notebook")
    run, log = bench.carry_out(run)
    assert (run.state, log.splitlines()[-1]) == ("completed", repr((0.5, True, "it's\n1")))
    executed = nbformat.read(run.output, as_version=4)
    assert (Path(run.output).parent, executed.cells[1].metadata.tags) == (
        bench.root,
        ["injected-parameters"],
    )


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ('"adam"', ["'adam'"]),
        ("'3.10'  # the version", ["'3.10'"]),
        ("\u201cadam\u201d", ["'adam'"]),
        ("None,", ["None"]),
        ("(16,16)", ["(16, 16)"]),
        ("10_000", ["10000"]),
        ("{'a': [1]}", ["{'a': [1]}"]),
        ('[None, "None", none, 2024_01]', ["None", "'None'", "'none'", "'2024_01'"]),
        ("[(16,16), (8,), [1, (2, ')')]]", ["(16, 16)", "(8,)", "[1, (2, ')')]"]),
        ("0,1", ["'0,1'"]),
        ("(old) data", ["'(old) data'"]),
    ],
)
def test_what_is_typed_for_a_notebook_is_read_as_python(bench, typed, values):
    notebook(bench, "x = 1")
    runs = bench.book.sweep(bench.record, {"file": "fit.ipynb", "sets": [f"x={typed}"]})
    assert [run.params["x"] if run.literals else repr(run.params["x"]) for run in runs] == values


@pytest.mark.parametrize("typed", ["(16,16", "(relu,tanh)", '"adam', "[(1,2),(3]", "(print(1),)"])
def test_what_only_looks_like_python_is_refused(bench, typed):
    notebook(bench, "x = 1")
    with pytest.raises(Invalid, match=r"sets: .* is not a Python value"):
        bench.book.sweep(bench.record, {"file": "fit.ipynb", "sets": [f"x={typed}"]})


@pytest.mark.parametrize("params", [{}, {"x": 1}, {"x": "1; import os"}, {"x": "open('a')"}])
def test_a_literal_must_be_a_param_and_no_code(bench, params):
    with pytest.raises(Invalid, match=r"no param with text|not a Python value"):
        bench.stage("train", params=params, literals=["x"])


def test_a_command_gets_brackets_and_quotes_as_they_were_typed():
    axes = trials.parse_sets(["a=[(1,2), None]", 'b="x"'])
    requests = [trials.request_for({"command": ["p", "{a}", "{b}"]}, t) for t in trials.grid(axes)]
    assert [each["command"][1:] for each in requests] == [["(1,2)", '"x"'], ["None", '"x"']]


@given(st.dictionaries(st.sampled_from("abc"), PYTHON_VALUES, min_size=1))
def test_any_python_value_arrives_whether_it_is_typed_or_given(params):
    axes = trials.parse_sets(
        f"{n}=[{v!r}]" if isinstance(v, list) else f"{n}={v!r}" for n, v in params.items()
    )
    typed = trials.request_for({"command": ["a.ipynb"]}, *trials.grid(axes))
    for request in (typed, {"params": params} | trials.with_literals(params)):
        sent = request["params"]
        assert (
            sent | {name: trials.literal(sent[name]) for name in request.get("literals", ())}
            == params
        )


@pytest.mark.slow
def test_a_notebook_gets_python_values_also_when_it_runs_again(bench):
    notebook(bench, "opt = wd = layers = word = 0", "opt, wd, layers, word")
    sets = ['opt="adam"', "wd=None", "layers=(16,16)", 'word="None"']
    (first,) = bench.book.sweep(bench.record, {"file": "fit.ipynb", "sets": sets})
    _, log = bench.carry_out(bench.book.again(bench.record, first.id))
    assert log.splitlines()[-1] == "('adam', None, (16, 16), 'None')"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "state", "code", "last_line"),
    [
        ("sys.exit(0)", "completed", 0, "before"),
        ("sys.exit(3)", "failed", 3, "before"),
        ("exit()", "completed", 0, "before"),
        ("sys.exit('0')", "failed", 1, "0"),
    ],
)
def test_a_notebook_exits_as_a_script_does(bench, call, state, code, last_line):
    notebook(bench, f"import sys; print('before'); {call}; print('after')", "print('later')")
    run, log = bench.carry_out(bench.stage("fit.ipynb"))
    assert (run.state, run.exit_code, log.splitlines()[-1]) == (state, code, last_line)
    first, second = nbformat.read(run.output, as_version=4).cells
    assert (first.outputs[0].text, second.execution_count) == ("before\n", None)


def test_a_sweep_of_a_file_fills_its_arguments_and_runs_in_its_folder(bench):
    bench.write("src/train.py")
    sweep = {"file": "src/train.py", "arguments": "--lr={lr} 'a b'", "sets": [" lr = [0.10, 2] "]}
    first, second = bench.book.sweep(bench.record, sweep | {"snapshot": True})
    assert first.command == ["python", "train.py", "--lr=0.10", "a b"]
    assert (first.cwd, first.name) == (str(bench.root / "src"), "train.py lr=0.10")
    assert (second.params, second.snapshot) == ({"lr": 2}, first.snapshot)
    assert len(bench.book.sweep(bench.record, sweep | {"sets": ["lr=[1:9]"], "trials": 4})) == 4


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"sets": ["lr=[1,2]"]}, "sets: No argument uses lr"),
        ({"arguments": "{lr}"}, "arguments: {lr} has no values"),
        ({"arguments": "'a"}, "arguments: No closing quotation"),
        ({"arguments": "{n}", "sets": ["n=[1:3]"]}, "with a number of trials"),
        ({"file": "gone.py"}, "There is no file"),
        ({"file": "a.txt"}, "must end in"),
        ({"file": "a.ipynb", "arguments": "x"}, "no arguments"),
    ],
)
def test_a_bad_sweep_is_refused_by_its_field(bench, fields, words):
    bench.write("train.py")
    with pytest.raises(Invalid, match=words):
        bench.book.sweep(bench.record, {"file": "train.py", **fields})


def test_a_cluster_of_another_version_takes_no_runs(bench):
    bench.record.start.report = Report("", version=1)
    with pytest.raises(OffloadError, match="The cluster runs an older dask-offload"):
        bench.stage("train")


def test_runs_are_ranked_with_nan_and_missing_values_last_either_way(bench):
    for text in ["loss=nan", "loss=10", "", "loss=9.5", "loss=-inf", "loss=-1", "loss=10", *"abc"]:
        bench.attempt(bench.stage("train"), text)

    def ids(*order):
        return [int(row["id"]) for row in compared(bench, *order).rows]

    assert ids("loss") == [6, 4, 2, 7, 1, 5, 3, 8, 9, 10]
    assert ids("loss", True) == [2, 7, 4, 6, 1, 5, 3, 8, 9, 10]
    assert ids(None, True) == list(range(10, 0, -1))
    with pytest.raises(OffloadError, match="Did you mean 'loss'"):
        ids("los")


def test_sorting_by_no_metric_names_those_that_there_are_and_the_pattern(bench):
    run = bench.stage("train", params={"lr": 1})
    with pytest.raises(OffloadError, match=r"No run has a metric yet\. .*metric_pattern"):
        compared(bench, "loss")
    bench.attempt(run, "".join(f"n{n}=1 " for n in range(25)) + "\nTrain Loss: 1, Val Loss: 2")
    words = r"'loss'\. The metrics are train_loss, val_loss, n0, .* and 7 more\. .*metric_pattern"
    with pytest.raises(OffloadError, match=words):
        compared(bench, "loss")


def test_a_closing_test_loss_does_not_make_the_worse_trial_look_best(bench):
    for valid, test in [(0.32, 0.41), (0.52, 0.35)]:
        text = f"Epoch 2/6, Train Loss: 0.22, Val Loss: {valid}\nTest Loss: {test}\n"
        bench.attempt(bench.stage("train"), text)
    assert [compared(bench, name).rows[0]["id"] for name in ("val_loss", "test_loss")] == ["1", "2"]


def test_columns_have_bare_names_unless_one_is_taken(bench):
    run = bench.stage("train", params={"lr": 0.1, "name": "<b>"})
    bench.attempt(run, "lr=0.01 loss=nan id=4 metric.lr=5")
    bench.stage("train")
    first, second = table = Table.of(compared(bench))
    assert math.isnan(first.pop("loss")) and second["lr"] is None
    assert first == {
        "id": "1",
        "name": "train",
        "state": "completed",
        "lr": 0.1,
        "param.name": "<b>",
        "metric.metric.lr": 0.01,
        "metric.id": 4,
        "metric.lr": 5,
    }
    assert "<td>&lt;b&gt;</td>" in table._repr_html_()


def test_in_csv_a_formula_stays_text_and_a_number_a_number(bench):
    params = {"=a": "=1+1", "b": " @x", "c": -0.5, "d": 'a,"b"\nc', "e": "-2+3"}
    bench.attempt(bench.stage("train", params=params, name="+n"), "gain=-1.2345678901e-9 z=-inf")
    (row,) = csv.DictReader(io.StringIO(csv_text(compared(bench))))
    assert row == {
        "id": "1",
        "name": "'+n",
        "state": "completed",
        "'=a": "'=1+1",
        "b": "' @x",
        "c": "-0.5",
        "d": params["d"],
        "e": "'-2+3",
        "gain": "-1.2345678901e-09",
        "z": "-inf",
    }


def test_runs_that_the_release_stored_are_listed_and_compared(bench):
    shutil.copy(RELEASED, bench.journal.path)
    logs = str(bench.folder)
    moved = bench.journal.change(lambda runs: {i: {"logs": logs} for i in runs})
    started = next(run for run in moved.values() if run.attempts)
    started.log.write_text("loss: 0.5\n")
    listed = bench.book.page(bench.record, 0, 100, ["staged", "completed", "failed", "stopped"])
    assert listed.runs and all(run.params == {} and not run.snapshot for run in listed.runs)
    table = compared(bench, "loss")
    assert [column.name for column in table.columns] == ["id", "name", "state", "loss"]
    assert (len(table.rows), table.rows[0]["id"]) == (len(moved), str(started.id))
