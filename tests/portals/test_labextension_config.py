"""dask-labextension's YAML, read as a profile and clusters."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dask_offload import dask_config
from dask_offload.catalog.interop import labextension
from dask_offload.model.settings import Settings
from dask_offload.model.site import Machine
from dask_offload.model.spec import Options

SLURM = """
factory:
  module: dask_jobqueue
  class: SLURMCluster
  kwargs: {cores: 8, processes: 2, memory: 16GiB, queue: cpu, job-extra-directives: [--qos=lion]}
"""


@pytest.fixture(autouse=True, scope="module")
def _eight_cores():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(labextension, "read_machine", lambda: Machine(cores=8, memory_bytes=2**34))
        yield


def read(text, **site):
    return labextension.read_config(
        yaml.safe_load(text), lambda _: Options(**site), Settings(max_jobs=50)
    )


def profile(reading):
    return reading.profiles["dask-labextension"].model_dump()


def fixed(jobs):
    return {"mode": "fixed", "jobs": jobs}


def adaptive(minimum, maximum):
    return {"mode": "adaptive", "minimum": minimum, "maximum": maximum}


def test_without_that_config_there_is_nothing():
    assert read("") == labextension.Reading()


def test_a_slurm_factory_becomes_a_profile():
    reading = read(SLURM)
    assert profile(reading) == {
        "kind": "slurm",
        "cores": 8,
        "workers_per_job": 2,
        "memory": "16 GiB",
        "partition": "cpu",
        "qos": "lion",
    }
    assert not reading.problems


@pytest.mark.parametrize(
    ("text", "cores", "scaling"),
    [
        ("default: {workers: null}", 2, fixed(4)),
        ("default: {workers: 3}", 2, fixed(3)),
        ("factory: {kwargs: {n_workers: 2}}", 4, fixed(2)),
        ("factory: {kwargs: {threads-per-worker: 1}}", 1, fixed(8)),
        ("default: {workers: 3, adapt: {minimum: 1}}", 2, adaptive(1, 4)),
    ],
)
def test_local_workers_are_sized_as_localcluster_sizes_them(text, cores, scaling):
    expected = {"kind": "local", "workers_per_job": 1, "cores": cores, "scaling": scaling}
    assert profile(read(text)) == expected


def test_initial_clusters_get_names_and_count_workers_in_whole_jobs():
    initial = "[{name: My Big Cluster, workers: 5, adapt: null}, {adapt: {maximum: 7}}, {}]"
    reading = read(f"{SLURM}default: {{adapt: {{minimum: 2}}}}\ninitial: {initial}")
    assert {name: each.scaling.model_dump() for name, each in reading.clusters.items()} == {
        "My-Big-Cluster": fixed(3),
        "SLURMCluster-2": adaptive(1, 4),
        "SLURMCluster-3": adaptive(1, 50),
    }


def test_the_sites_jobqueue_config_says_how_many_workers_a_job_has():
    text = "{factory: {module: dask_jobqueue, class: SLURMCluster}, default: {workers: 12}}"
    assert profile(read(text, cores=24, workers_per_job=3))["scaling"] == fixed(4)


@pytest.mark.parametrize(
    ("text", "key", "cause"),
    [
        ("factory: {module: dask_jobqueue, class: OARCluster}", "factory", "OARCluster is none of"),
        ("factory: {args: [4]}", "factory.args", "by name"),
        ("factory: {kwargs: {processes: false}}", "factory.kwargs.processes", "no such setting"),
        ("factory: {kwargs: {memory_limit: 0.5}}", "factory.kwargs.memory_limit", "with a unit"),
        (SLURM.replace("queue: cpu", "nanny: false"), "factory.kwargs.nanny", "no such setting"),
        ("default: {adapt: {maximum: 2, interval: 1s}}", "default.adapt.interval", "not used"),
        ("default: {workers: -1}", "default", "greater than or equal to 0"),
        ("initial: {name: a}", "initial", "a list"),
        ("initial: [a]", "initial.0", "a mapping"),
        ("initial: [{name: a b}, {name: A-B}]", "initial.1", "Rename one"),
    ],
)
def test_what_is_not_honoured_is_named(text, key, cause):
    (problem,) = read(text).problems
    assert problem.field == f"labextension.{key}"
    assert cause in problem.message


KEYS = (
    "factory default initial kwargs args class adapt workers minimum maximum name cores n_workers"
)
VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)


@given(
    st.recursive(
        VALUES,
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
        max_leaves=8,
    ),
    st.sampled_from(["factory", "default", "initial"]),
)
def test_no_config_makes_the_reader_fail(value, key):
    for base in ({}, yaml.safe_load(SLURM)):
        reading = labextension.read_config(
            {**base, key: value}, lambda _: Options(), Settings(max_jobs=50)
        )
        assert reading.profiles or reading.problems


def test_the_commented_file_that_it_leaves_behind_costs_no_import_of_dask(tmp_path, monkeypatch):
    for variable in ("DASK_CONFIG", "DASK_ROOT_CONFIG", "HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "labextension.yaml").write_text("# labextension:\n#   initial: []\n")
    assert not dask_config.may_have("labextension")
    (tmp_path / "own.yaml").write_text("labextension:\n  initial: []\n")
    assert dask_config.may_have("labextension")
