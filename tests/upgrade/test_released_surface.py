"""Whatever a user of the release could name is still there, and asks no more of them."""

import json
from pathlib import Path

import pytest
from releases import Environment, digest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("released-surface")]

# One fact of each part, which shows that the part was really read.
SAMPLES = {
    "routes": "GET /dask-offload/api/clusters/{name}/runs ?limit has the default 100",
    "fields": "GET /dask-offload/api/clusters 200[].jobs[].state is always sent",
    "commands": "dask offload doctor",
    "flags": "dask offload run --set may be repeated",
    "settings": "c.DaskOffload.gpu_option may be 'gpus-per-node'",
    "panel": "dask-offload:insert-code",
    "python": "Cluster.scale takes jobs by keyword",
}
ALL_KINDS = "['local', 'lsf', 'pbs', 'sge', 'slurm']"


@pytest.fixture(scope="module")
def surfaces(trees, tmp_path_factory):
    found = {}
    for release, tree in trees.items():
        environment = Environment(tmp_path_factory.mktemp(release), tree)
        found[release] = json.loads(environment.run(Path(__file__).with_name("surface.py"), tree))
    return found


def test_each_surface_is_read_from_its_own_release(surfaces, trees):
    read = {release: digest(Path(surface["package"])) for release, surface in surfaces.items()}
    assert read == {name: digest(tree / "src" / "dask_offload") for name, tree in trees.items()}
    assert read["released"] != read["today"]
    assert surfaces["released"]["offers"].keys() == SAMPLES.keys()


@pytest.mark.parametrize("part", SAMPLES)
def test_all_that_was_released_is_still_offered(surfaces, part):
    released, today = (set(surfaces[each]["offers"][part]) for each in ("released", "today"))
    assert SAMPLES[part] in released
    # A released kernel refuses these kinds. Only a user of such a system is sent one.
    today |= {offer.replace(ALL_KINDS, "['local', 'slurm']") for offer in today}
    assert sorted(released - today) == []


@pytest.mark.parametrize("part", SAMPLES)
def test_nothing_that_was_released_requires_more(surfaces, part):
    released, today = surfaces["released"], surfaces["today"]
    gained = [
        (offer, needed)
        for offer, needed in today["demands"].get(part, ())
        if offer in released["offers"][part]
        and [offer, needed] not in released["demands"].get(part, ())
    ]
    assert gained == []
