"""Metrics are found in what programs print, and each byte of a log is read once.

`printed/` has the output of Keras 3.16, Lightning 2.6, transformers 5.27, and tqdm 4.70 with
`logging`. Only its paths are changed, and Lightning's tips left out. `lightning-resumed` is a run
across three Slurm jobs, with only the last state of each bar.
"""

import json
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from run_book import curves, found

from dask_offload.manager import run_metrics
from dask_offload.model.errors import Invalid
from dask_offload.model.settings import Settings
from dask_offload.model.validation import parse
from dask_offload.runtime.runs import metric_file
from dask_offload.runtime.runs.metric_parser import Parser
from dask_offload.runtime.runs.metric_series import MOST_POINTS, UNKNOWN, Series

PRINTED = Path(__file__).with_name("printed")
FORMAT_1 = (
    '{"staged":%r,"pattern":null,"format":1,"offset":40,"quoted":0,"attempt":0,"epoch":1.0,'
    '"step":-1,"last":{"Loss":0.3}}\n'
    '{"Loss":{"points":[[0,1.0,-1,0.3]],"stride":1,"attempt":0,"early":null}}\n'
)


def sample(name):
    return (PRINTED / f"{name}.txt").read_bytes().decode()


@pytest.mark.parametrize(
    ("name", "metric", "epochs", "values"),
    [
        ("keras-bar", "loss", [1, 2, 3], [0.7323, 0.7318, 0.7311]),
        ("keras-bar", "val_accuracy", [1, 2, 3], [0.4688, 0.4688, 0.5]),
        ("keras-lines", "val_loss", [1, 2, 3], [0.6738, 0.6734, 0.673]),
        ("lightning-tqdm", "val_loss", [0, 1, 2], [1.07, 0.244, 0.127]),
        ("lightning-tqdm", "train/loss", [0, 1, 2], [2.64, 0.449, 0.147]),
        ("lightning-tqdm", "test_loss", [2], [0.12657833099365234]),
        ("lightning-rich", "val_loss", [2], [0.127]),
        (
            "transformers",
            "learning_rate",
            [0.5, 1, 1.5, 2],
            [4.375e-5, 3.125e-5, 1.875e-5, 6.25e-6],
        ),
        ("transformers", "eval_loss", [1, 2], [0.6934, 0.6934]),
        ("transformers", "train_runtime", [2], [0.0847]),
        ("tqdm-logging", "loss", [0, 1], [0.333, 0.167]),
    ],
)
def test_what_libraries_really_print_gives_their_curves(bench, name, metric, epochs, values):
    last, series = curves(bench, sample(name))
    assert (series[metric], last[metric]) == (("epoch", epochs, values), values[-1])


def test_a_resumed_training_has_one_curve_and_none_of_lightnings_chatter(bench):
    last, series = curves(bench, sample("lightning-resumed"))
    assert last == {"v_num": 2, "loss": 0.0171, "global_step": 337}
    assert series["loss"][:2] == ("epoch", list(range(42)))


def test_nothing_else_in_real_output_is_a_metric():
    assert set(found(sample("keras-bar"))) == {"accuracy", "loss", "val_accuracy", "val_loss"}
    expected = {"loss": 0.167, "lr": 1e-5, "val_acc": 0.75, "best": 0.75, "norm": 2.5, "f1": 0.8}
    assert found(sample("tqdm-logging")) == expected


@pytest.mark.parametrize(
    "text",
    [
        "started: 12:30:01, date: 2026-03-01, took: 3.2s, 2026-03-01T12:30:01",
        "see http://node7:8787/status?loss=3 or localhost:8080 on cuda:0",
        "train.py:12: note, at fit.py: 40, line: 7, lineno=9",
        "Loading: 45%|████      | 45/100 [00:01<00:02, 31.0it/s]",
        "version: 1.2.3, seen: 3/10, size: 1,234, loss: 0,53, id=3f2a, level: info",
        "KeyError: 3",
        'Traceback:\n  File "a.py", line 3, in f\n    fit(loss=0)\nValueError: no',
        "Cell In[2], line 2\n      1 loss = 1\n----> 2 fit(lr=0.1)",
        "a.py:3: UserWarning: old\n  fit(loss=0)",
    ],
)
def test_times_addresses_bars_and_quoted_code_are_no_metrics(text):
    assert found(text) == {}


def test_the_forms_that_people_write():
    text = "loss:0.5 top-1 = 93.5% 'a.b':'-2' \"n\":7, x=NaN y: -inf z=1e999. Done, acc: .25."
    expected = {"loss": 0.5, "top-1": 93.5, "a.b": -2, "n": 7, "acc": 0.25}
    assert found(text) == expected | {"x": "nan", "y": "-inf", "z": "inf"}


NAMES = st.from_regex(r"[a-k][a-z0-9_]{0,6}([/.-][a-k]{1,5})?", fullmatch=True)
NUMBERS = st.floats() | st.integers(-(10**9), 10**9)
FORMS = ["{}: {}", "{}={}", "{} = {}", "{}:\t{}", "'{}': {}", '"{}": "{}"', "\x1b[1m{}\x1b[0m: {}"]
LINES = st.builds(
    lambda metrics, form, gap: (metrics, gap.join(form.format(*pair) for pair in metrics.items())),
    st.dictionaries(NAMES, NUMBERS, max_size=6),
    st.sampled_from(FORMS),
    st.sampled_from([" ", ", ", " - ", "\t", " | ", "\r\n", "\r"]),
)


@given(LINES)
def test_any_printed_number_is_read_back_exactly(line):
    metrics, text = line
    assert found(text) == {n: v if math.isfinite(v) else str(v) for n, v in metrics.items()}


@given(st.text() | st.text("aeinf019.:=-+'\"%|/, \r\n\x1b[│"))
def test_any_text_gives_only_values_that_json_can_carry(text):
    values = found(text).values()
    json.dumps(list(values), allow_nan=False)
    assert {value for value in values if isinstance(value, str)} <= {"nan", "inf", "-inf"}


@pytest.mark.slow
@given(st.lists(LINES, max_size=8), st.lists(st.integers(0, 400), max_size=5))
def test_where_reading_pauses_changes_nothing(tmp_path_factory, lines, cuts):
    data = "\n".join(f"step {n} é {text}" for n, (_, text) in enumerate(lines)).encode()

    def read(ends):
        log = tmp_path_factory.mktemp("log") / "1.log"
        for end in ends:
            log.write_bytes(data[:end])
            (metrics := metric_file.Metrics(log, 0, None)).read_on(9, to_the_end=end is None)
        return metrics.summary.last, metrics.series

    assert read([*sorted(cuts), None]) == read([None])


@given(st.integers(1, 5000))
def test_a_series_is_thinned_evenly_and_keeps_both_ends(length):
    series = Series()
    for step in range(length):
        series.add(step * 2, UNKNOWN, step, 0)
    by, steps, values = series.curve()
    assert (by, steps[0], steps[-1], values) == ("step", 0, length - 1, [s * 2 for s in steps])
    assert min(length, MOST_POINTS // 2) <= len(steps) <= MOST_POINTS
    assert steps[:-1] == list(range(0, length - 1, series.stride))


@pytest.mark.parametrize(
    ("text", "curve"),
    [
        ("a=3\na=2", ("count", [1, 2], [3, 2])),
        ("a=3 step=10\nstep: 20\na=2", ("step", [10, 20], [3, 2])),
        ("Epoch [1/2], Step [5/9] a=3\nEpoch [2/2], Step [5/9] a=2", ("epoch", [1, 2], [3, 2])),
        ("epoch 1 a=4\nepoch 2 a=3\nepoch 1 a=2", ("count", [1, 2, 3], [4, 3, 2])),
        (
            "step 1 a=4\nstep 2 a=3\nstep 3 a=2\n--- Attempt 2 ---\nstep 2 a=1",
            ("step", [1, 2], [4, 1]),
        ),
        (
            "epoch 1 step 1 a=4\nstep 3 a=3\n--- Attempt 2 ---\nepoch 1 a=0\nstep 2 a=1",
            ("step", [1, 2], [4, 1]),
        ),
        (
            "step 0\nepoch 1 a=4\nepoch 2 a=3\n--- Attempt 2 ---\nepoch 2 a=2\nepoch 3 a=1",
            ("epoch", [1, 2, 3], [4, 3, 1]),
        ),
    ],
)
def test_a_curve_goes_by_what_rises(bench, text, curve):
    assert curves(bench, text)[1]["a"] == curve


def test_a_hundred_names_are_kept_and_settings_do_not_crowd_out_the_loss(bench):
    settings = [f"option{n}: 1\n" for n in range(300)]
    last, _ = curves(bench, "".join([*settings[:150], "loss: 2\nloss: 1\n", *settings[150:]]))
    assert (len(last), last["loss"]) == (100, 1)


def test_a_long_log_is_read_a_part_a_request_and_not_again_after_a_restart(bench, monkeypatch):
    read, real = [], Parser.read
    monkeypatch.setattr(Parser, "read", lambda self, text: read.append(text) or real(self, text))
    monkeypatch.setattr(run_metrics, "READING_SECONDS", 1e-9)
    text = "".join(f"step: {n} loss: {-n}\n" for n in range(30_000)) + "a" * 300_000 + "\nend=1"
    run = bench.attempt(bench.stage("train"), text)
    assert (run.unread, run.metrics) == (True, {})
    while run.unread:
        bench.restart()
        run = bench.get(run)
    bench.restart()
    assert bench.get(run).metrics == {"step": 29_999, "loss": -29_999, "end": 1}
    assert "".join(read) == text


def test_a_worker_reads_the_metrics_which_outlast_the_log_and_go_with_the_run(bench, monkeypatch):
    monkeypatch.setattr(run_metrics, "READING_SECONDS", 0)
    run, _ = bench.carry_out(bench.stage("printf", "loss=0.5"))
    Path(run.log_path).unlink()
    bench.restart()
    assert bench.get(run).metrics == {"loss": 0.5}
    bench.book.delete([run.id])
    assert list(Path(run.log_path).parent.iterdir()) == []


def test_a_log_that_the_release_has_read_is_read_again_unless_it_is_gone(bench):
    text = "Epoch 1, Train Loss: 0.2, Val Loss: 0.3\n"
    kept, removed, cut = runs = [bench.attempt(bench.stage("train"), text) for _ in range(3)]
    with bench.journal.reading() as stored:
        for run in stored.values():
            metric_file.path_for(run.log).write_text(FORMAT_1 % run.staged)
    Path(removed.log_path).unlink()
    Path(cut.log_path).write_text("Epoch")
    bench.restart()
    both = {"train_loss": 0.2, "val_loss": 0.3}
    assert [bench.get(run).metrics for run in runs] == [both, {"Loss": 0.3}, {"Loss": 0.3}]
    assert bench.book.metrics(bench.record, removed.id).series["Loss"].y == [0.3]
    assert bench.book.metrics(bench.record, kept.id).series.keys() == both.keys()


@pytest.mark.parametrize("damage", ["", "[]\n", '{"staged": 1, "pattern": null}\n{}\n', "head"])
def test_a_damaged_or_foreign_file_of_metrics_only_costs_a_new_reading(bench, damage):
    run = bench.attempt(bench.stage("train"), "loss=1\n")
    saved = metric_file.path_for(Path(run.log_path))
    saved.write_text(saved.read_text().splitlines()[0] + "\n{" if damage == "head" else damage)
    assert bench.book.metrics(bench.record, run.id).series["loss"].y == [1]


def test_metrics_that_cannot_be_saved_are_still_read_to_the_end(bench, monkeypatch):
    monkeypatch.setattr(metric_file, "path_for", lambda log: log / "not a folder")
    monkeypatch.setattr(run_metrics, "READING_SECONDS", 1e-9)
    run = bench.attempt(bench.stage("train"), "a=1\n" * 50_000 + "a=2\n")
    assert (run.unread, bench.get(run).metrics) == (True, {"a": 2})


def test_a_pattern_of_ones_own_adds_metrics_also_to_finished_runs(bench):
    run = bench.attempt(bench.stage("train"), "round 3: val loss is 0.25, n=2\n")
    assert run.metrics == {"n": 2}
    bench.restart(metric_pattern=r"round (?P<step>\d+)|(?P<name>val \w+) is (?P<value>[^,]+)")
    assert bench.get(run).metrics == {"n": 2, "step": 3, "val loss": 0.25}
    assert bench.book.metrics(bench.record, run.id).series["val loss"].x == [3]


@pytest.mark.parametrize("pattern", ["(", r"loss (\d+)", "(?P<value>.)"])
def test_a_pattern_that_can_find_nothing_is_refused(pattern):
    with pytest.raises(Invalid, match=r"metric_pattern: It (is not a regular|needs the groups)"):
        parse(Settings, {"metric_pattern": pattern})
