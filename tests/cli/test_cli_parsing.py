"""What the command line makes of its words. None of it needs a server."""

import contextlib
import json
import math
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_offload.cli import offload as group
from dask_offload.cli import terminal
from dask_offload.cli.options import parse_ids, parse_resources
from dask_offload.model import trials
from dask_offload.model.runs import MAX_RUNS_AT_ONCE
from dask_offload.model.spec import Spec

pytestmark = pytest.mark.usefixtures("own_home")

NAMES = st.from_regex(r"[A-Za-z_][A-Za-z0-9_]{0,6}", fullmatch=True)
NOISE = st.text("ab_=[]{}:,.'\" -+e019log\n", max_size=24) | st.text(max_size=12)
SEEDS = st.integers(0, 2**64)


@pytest.fixture
def commands(offload):
    def of(line):
        requests = json.loads(offload(f"run c --dry-run --json {line}").stdout)
        return [request["command"] for request in requests]

    return of


def test_every_field_of_a_spec_is_a_flag_of_its_name():
    flags = {each.name: each.opts[0] for each in group.commands["create"].params}
    for field in Spec.model_fields.keys() - {"name"}:
        assert flags[field] == "--" + field.replace("_", "-")


def test_help_imports_nothing_but_click_and_the_standard_library():
    script = """if True:
        import contextlib, io, sys, click
        before = set(sys.modules)
        from dask_offload.cli import offload
        with contextlib.redirect_stdout(io.StringIO()):
            for words in [[], *([name] for name in offload.commands)]:
                offload([*words, "--help"], standalone_mode=False)
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*sorted(loaded - sys.stdlib_module_names - {"click"}))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "dask_offload\n"


@pytest.mark.parametrize(
    "line",
    ["site", "list", "create c --kind local", "start c", "logs c", "run c -- true", "runs c"],
)
def test_with_no_server_it_says_how_to_get_one(offload, line):
    result = offload(line, code=3)
    assert "dask offload serve" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run c --set lr=[1,2] -- train", "No argument uses lr"),
        ("run c --set lr=[1:2] -- train {lr}", "with --trials"),
        ("run c --set lr=[2:1] --trials 1 -- train {lr}", "backwards"),
        ("run c --set lr=[1:x] -- train {lr}", "not a range"),
        ("run c --set lr=[0:1:log] --trials 1 -- train {lr}", "above 0"),
        ("run c --set lr=[1:1e999] --trials 1 -- train {lr}", "must lie between"),
        ("run c --set lr=[1,,2] -- train {lr}", "not a list"),
        ("run c --set lr=[] -- train {lr}", "not a list"),
        ("run c --set lr=[1, 2] -- train {lr}", "closing bracket"),
        ("run c --set lr=1 --set lr=2 -- train {lr}", "set twice"),
        ("run c --seed 1 -- train", "without --trials"),
        ("run c --trials 10001 -- train", "10000"),
        ("run c --resources MEM=50GB -- train", "no unit"),
        ("run c --resources 'A=1 A=2' -- train", "given twice"),
        ("run c --env 1X=a -- train", "--env 1X"),
        ("run c --env NOT_SET_HERE -- train", "not set in this shell"),
        ("run c --gpus first -- train", "neither an id"),
        ("run c train --name x", "Put -- before"),
        ("run c train --lr 1", "Put -- before"),
        ("scale c many", "like 0:5"),
        ("start c --run-once --no-wait", "has to wait"),
        ("runs c --delete", "Say which runs"),
        ("runs c 1-2 --log", "one run's id"),
        ("runs c 1-999999999999 --stop", "more than"),
    ],
)
def test_bad_input_is_refused_with_the_way_out(offload, line, words):
    assert words in offload(line, code=2).stderr


def test_lists_make_a_grid_and_values_stay_as_typed(commands):
    assert commands("--set 'lr=[0.10, 1e-2]' --set n=[a,b] -- train --lr={lr} {n}") == [
        ["train", "--lr=0.10", "a"],
        ["train", "--lr=0.10", "b"],
        ["train", "--lr=1e-2", "a"],
        ["train", "--lr=1e-2", "b"],
    ]


def test_other_braces_stay_also_those_in_a_value(commands):
    line = "--set a={b} --set b=[cuda:0] -- p '{\"x\": {a}}' {} {other} {b}{b}"
    assert commands(line) == [["p", '{"x": {b}}', "{}", "{other}", "cuda:0cuda:0"]]


def test_a_seed_gives_these_very_values(commands):
    line = "--set n=[1:10] --set x=[0.1:1.0] --trials 2 --seed 1 -- p {n} {x}"
    assert commands(line) == [["p", "2", "0.86269"], ["p", "8", "0.329562"]]


def test_a_draw_without_a_seed_names_the_one_that_repeats_it(offload):
    line = "--dry-run --set x=[0.0:1] --trials 3 -- p {x}"
    first = offload(f"run c {line}")
    seed = first.stderr.rstrip(".\n").split()[-1]
    assert offload(f"run c --seed {seed} {line}").stdout == first.stdout


def test_a_huge_grid_is_refused_without_being_built_but_can_be_drawn_from(offload, commands):
    sets = " ".join(f"--set v{n}=[0,1,2,3,4,5,6,7,8,9]" for n in range(30))
    command = "-- p " + " ".join(f"{{v{n}}}" for n in range(30))
    assert f"{10**30:,} trials" in offload(f"run c {sets} {command}", code=2).stderr
    assert len(commands(f"{sets} --trials 4 {command}")) == 4
    assert trials.MAX_TRIALS == MAX_RUNS_AT_ONCE


def test_both_ends_of_a_whole_range_are_drawn_and_a_log_range_spreads_over_its_decades():
    drawn = trials.draw(trials.parse_sets(["n=[-1:2]", "x=[1e-4:1:log]"]), 400, seed=0)
    assert {trial["n"] for trial in drawn} == {"-1", "0", "1", "2"}
    decades = [math.floor(math.log10(float(trial["x"]))) for trial in drawn]
    assert all(70 < decades.count(decade) < 130 for decade in range(-4, 0))


@given(st.lists(st.text(st.characters(exclude_characters='"')), min_size=1, max_size=5))
def test_any_values_in_quotes_arrive_whole(values):
    axes = trials.parse_sets(["x=[" + ", ".join(f'"{value}"' for value in values) + "]"])
    assert [trials.fill("<{x}>", trial) for trial in trials.grid(axes)] == [
        f"<{value}>" for value in values
    ]


@given(
    st.lists(st.integers(-(10**15), 10**15), min_size=2, max_size=2)
    | st.lists(st.floats(-1e15, 1e15), min_size=2, max_size=2),
    st.booleans(),
    SEEDS,
)
def test_draws_stay_in_their_range_and_keep_its_kind_of_number(ends, log, seed):
    low, high = sorted(ends)
    axes = trials.parse_sets([f"x=[{low}:{high}{':log' if log and low > 0 else ''}]"])
    for trial in trials.draw(axes, 5, seed):
        value = json.loads(trial["x"])
        assert type(value) is type(low)
        assert low <= value <= high


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), SEEDS)
def test_a_draw_from_lists_repeats_nothing_until_it_has_had_the_whole_grid(sizes, seed):
    axes = trials.parse_sets(f"v{i}={list(range(size))}" for i, size in enumerate(sizes))
    whole = trials.grid(axes)
    drawn = trials.draw(axes, len(whole) + 1, seed)
    assert sorted(drawn[:-1], key=str) == whole
    assert drawn[-1] in whole


@given(NOISE, st.sampled_from(["{}", "x={}", "x=[{}]"]))
def test_any_set_is_refused_or_can_be_drawn_from(text, form):
    try:
        axes = trials.parse_sets([form.format(text)])
    except ValueError as error:
        assert str(error).endswith(".")  # ours, not one that Python raised on the way
    else:
        assert [trial.keys() for trial in trials.draw(axes, 2, 0)] == [axes.keys()] * 2


@given(
    st.dictionaries(NAMES, st.floats(0, exclude_min=True, allow_infinity=False), max_size=5),
    st.sampled_from([" ", ",", " , ", "\t"]),
)
def test_resources_are_read_back_as_they_were_written(resources, between):
    words = [f"{name}={amount}" for name, amount in resources.items()]
    assert parse_resources([between.join(words)]) == parse_resources(words) == resources


@given(NOISE | st.floats().map("A={}".format))
def test_any_resources_are_refused_or_are_real_amounts(text):
    with contextlib.suppress(ValueError):
        assert all(name and 0 < n < math.inf for name, n in parse_resources([text]).items())


def test_ids_come_singly_or_in_ranges():
    assert parse_ids(["1,0", "3-5", "4"]) == [1, 0, 3, 4, 5]


def test_text_in_a_table_keeps_to_its_line_and_cannot_steer_the_terminal():
    text = terminal.table([("ID", "NAME"), (10, "a\nb\x1b[2J"), (0, None)])
    assert text.splitlines() == ["ID  NAME", "10  a b?[2J", "0   -"]


def test_progress_in_a_file_has_a_line_for_each_change_and_none_for_a_countdown(capsys):
    with terminal.Progress() as progress:
        for text in ("Again in 9 s.", "Again in 9 s.", "Again in 8 s.", "Starting."):
            progress.update(text)
    assert capsys.readouterr() == ("", "Again in 9 s.\nStarting.\n")
