"""What a release stored opens whole. Never edit `records/`: add a folder for a new format."""

import json
import shutil
from pathlib import Path

import pytest

from dask_offload.manager.record import Record

FORMATS = sorted((Path(__file__).parent / "records").iterdir())


def is_within(old, new):
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
def test_a_released_record_opens_with_its_jobs_runs_and_profiles(jupyter, stored):
    written = json.loads((stored / "record.json").read_text())
    assert is_within(written, Record.model_validate(written).model_dump(mode="json"))

    jupyter.folder("gpu").mkdir(parents=True)
    for name in ("runs.jsonl", "record.json"):
        shutil.copy(stored / name, jupyter.folder("gpu"))
    shutil.copy(stored / "profiles.json", jupyter.folder("gpu").parents[1])

    cluster = jupyter.until_state("gpu", "failed")  # it was running, on a host that is gone
    assert cluster["spec"] == written["spec"]
    assert {job["id"] for job in cluster["jobs"]} == {job["id"] for job in written["start"]["jobs"]}
    runs = jupyter.call("GET", "clusters/gpu/runs")["runs"]
    assert [(run["name"], run["exit_code"]) for run in runs] == [("broken", 1), ("done", 0)]
    (profile,) = jupyter.call("GET", "site")["profiles"]
    assert (profile["name"], profile["spec"]["cores"]) == ("Mine", 2)
    jupyter.call("DELETE", "profiles/Mine")
