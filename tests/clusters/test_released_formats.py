"""What a release stored opens whole. Never edit `records/`: add a folder for a new format."""

import json
import shutil
from pathlib import Path

import pytest

from dask_offload.manager.record import Record
from support.waiting import wait_for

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


@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
def test_released_definitions_still_tell_the_users_changes_from_the_configs(start_jupyter, stored):
    applied = json.loads((stored / "defined.json").read_text())["clusters"]
    # Since then, the user has changed the memory of one and deleted the other.
    jupyter = start_jupyter()
    jupyter.call("POST", "clusters", {"name": "course", **applied["course"], "memory": "2g"})
    jupyter.shut_down()
    path = Path(shutil.copy(stored / "defined.json", jupyter.folder("course").parents[1]))

    course = {**applied["course"], "memory": "3g", "stop_after": "3h"}
    defined = {**applied, "course": course, "new": {"kind": "local"}}
    jupyter = start_jupyter(settings={"clusters": defined})
    wait_for(lambda: "new" in json.loads(path.read_text())["clusters"], "the last definition")
    specs = {cluster["name"]: cluster["spec"] for cluster in jupyter.call("GET", "clusters")}
    assert specs.keys() == {"course", "new"}
    assert specs["course"] == {"name": "course", **course, "memory": "2g"}
    assert json.loads(path.read_text())["clusters"] == defined
