"""What trainers print today is read as the values that they hold in memory."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from run_book import curves

pytestmark = pytest.mark.slow

# For each: its axis, how exactly it prints, and what else it prints that its history lacks.
SPEEDS = {"runtime", "samples_per_second", "steps_per_second"}
TRAINERS = {
    "transformers": (
        "epoch",
        {"rel": 1e-3},
        {"epoch", *(f"{part}_{name}" for part in ("train", "eval", "test") for name in SPEEDS)},
    ),
    "lightning": ("epoch", {"abs": 1e-3, "rel": 5e-3}, {"v_num"}),
    "keras": ("epoch", {"abs": 1e-4}, set()),
    "keras_lines": ("epoch", {"abs": 1e-4}, set()),
    "keras_calls": ("epoch", {"abs": 1e-4}, {"call_1_loss", "call_1_acc"}),
    "skorch": ("epoch", {"abs": 1e-4}, set()),
    "xgboost": ("step", {"abs": 1e-5}, set()),
}


def test_each_curve_is_the_trainers_own_history(bench, tmp_path):
    script = Path(__file__).with_name("trainers.py")
    status = subprocess.run([sys.executable, "-u", script, tmp_path, *TRAINERS]).returncode
    logs = {log.stem: log.read_bytes().decode() for log in tmp_path.glob("*.log")}
    assert status == 0, logs
    for trainer, (axis, exactness, others) in TRAINERS.items():
        held = json.loads((tmp_path / f"{trainer}.json").read_text())
        last, series = curves(bench, logs[trainer])
        assert series.keys() - others == held.keys(), trainer
        for name, history in held.items():
            values = pytest.approx(list(history.values()), **exactness)
            assert series[name] == (axis, list(map(float, history)), values), (trainer, name)
            assert last[name] == series[name][2][-1]
