"""Calls and YAML give the job that the real dask-jobqueue would submit, or say what differs."""

import argparse
import re
import shlex
import unicodedata
import warnings

import dask.config
import pytest
import yaml
from dask_jobqueue.slurm import SLURMJob
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from site_support import by_field

from dask_offload.batch.slurm.values import memory_limit
from dask_offload.catalog.interop import labextension
from dask_offload.catalog.interop.slurmcluster import import_code
from dask_offload.model.settings import Settings
from dask_offload.model.spec import Options
from dask_offload.model.units import parse_slurm_time

STOCK = dask.config.merge(*dask.config.defaults)["jobqueue"]
OPTIONS = {
    "-c --cpus-per-task": ["3", "8"],
    "--mem": ["9G", "700", "0"],
    "-t --time": ["5", "1-0", "02:00:00"],
    "-p --partition": ["gpu", "a,b"],
    "-A --account": ["lab", "1234"],
    "-q --qos": ["lion", "normal"],
    "-C --constraint": ["ampere", '"a|b"'],
    "--gres": ["gpu:2", "gpu:t4:1", "tmp:10G", "gpu:1,tmp:1G"],
    "--comment": ['"two words"', "x"],
    "-x --exclude": ["n[1-3]"],
    "--reservation": ["course"],
}


def asked_of_slurm(script):
    """As sbatch reads a script: all lines of the header as one, and the last of an option wins."""
    parser = argparse.ArgumentParser()
    for flags in (*OPTIONS, "-J", "-n --ntasks", "--nodes"):
        parser.add_argument(*flags.split())
    parser.add_argument("--exclusive", action="store_true")
    header = re.match(r"(?:#.*\n|\n)*", script)[0]
    words = shlex.split(" ".join(re.findall(r"(?m)^#SBATCH (.*)", header)))
    job = vars(parser.parse_args(words))
    gres = job["gres"] and sorted(job["gres"].split(","))
    meant = {"mem": memory_limit(job["mem"]), "time": parse_slurm_time(job["time"]), "gres": gres}
    return {**job, **meant, "J": None, "nodes": None}


def theirs(config, **arguments):
    """What dask-jobqueue asks of Slurm, and how many tasks that job runs at once."""
    sections = {name: dask.config.merge(STOCK["slurm"], own) for name, own in config.items()}
    with dask.config.set(jobqueue=STOCK | sections), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the old names
        job = SLURMJob("tcp://127.0.0.1:1", name="worker", **arguments)
    return asked_of_slurm(job.job_script()), job.worker_processes * job.worker_process_threads


def ours(asker, **spec):
    check = asker.check(**spec)
    job = check.resolved
    assert job, check.problems
    threads = job.threads_per_worker
    return asked_of_slurm(check.script), threads * job.workers_per_job if threads else job.cores


def pasted(asker, code):
    return asker.run(asker.catalog.read_code({"code": code}))


@st.composite
def directive(draw):
    flags = draw(st.sampled_from(list(OPTIONS)))
    flag, value = draw(st.sampled_from(flags.split())), draw(st.sampled_from(OPTIONS[flags]))
    joined = f"{flag}={value}" if flag.startswith("--") else f"{flag}{value}"
    return draw(st.sampled_from([[joined], [f"{flag} {value}"], [flag, value], ["--exclusive"]]))


DIRECTIVES = st.lists(directive(), max_size=4).map(lambda lists: sum(lists, []))  # noqa: RUF017
NEEDED = {
    "cores": st.sampled_from([2, 4, 6, 8, 24]),
    "memory": st.sampled_from(["16GB", "128g", "4 GiB", "500MB", "1.5GB", "2e9", 3 * 10**9]),
}
OPTIONAL = {
    "processes": st.sampled_from([1, 2]),
    "job_cpu": st.sampled_from([1, 8, 16]),
    "job_mem": st.sampled_from(["12G", "16GB", 4000, "0", 0]),
    "queue": st.sampled_from(["cpu", "BigCats"]),
    "account": st.sampled_from(["lab", 77]),
    "project": st.just("old"),
    "walltime": st.sampled_from(["00:10:00", "2-00:00:00", "45:00", 90]),
    "job_extra_directives": DIRECTIVES,
    "job_extra": DIRECTIVES,
    "env_extra": DIRECTIVES.map(lambda lines: [*(f"#SBATCH {line}" for line in lines), "true"]),
}
WHOLE = st.fixed_dictionaries(NEEDED, optional=OPTIONAL)
WITH_FIXTURES = settings(max_examples=60, suppress_health_check=list(HealthCheck))


def as_yaml(arguments):
    return {key.replace("_", "-"): value for key, value in arguments.items()}


@WITH_FIXTURES
@given(WHOLE)
def test_any_call_gives_dask_jobqueues_job(without_slurm, arguments):
    asker = without_slurm()
    call = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    spec = pasted(asker, f"SLURMCluster({call})").spec
    assert ours(asker, **spec.model_dump()) == theirs({}, **arguments)


@pytest.mark.slow
@WITH_FIXTURES
@given(WHOLE, WHOLE)
def test_any_yaml_gives_dask_jobqueues_job(without_slurm, dask_folder, usual, named):
    config = {"slurm": as_yaml(usual), "my-site": as_yaml(named)}
    (dask_folder / "jobqueue.yaml").write_text(yaml.safe_dump({"jobqueue": config}))
    asker = without_slurm()
    assert ours(asker) == theirs(config)
    assert ours(asker, kind=None, profile="my-site") == theirs(config, config_name="my-site")


@WITH_FIXTURES
@given(WHOLE, st.fixed_dictionaries({}, optional=NEEDED | OPTIONAL))
def test_any_call_over_any_yaml_gives_it_too(without_slurm, dask_folder, usual, arguments):
    config = {"slurm": as_yaml(usual)}
    (dask_folder / "jobqueue.yaml").write_text(yaml.safe_dump({"jobqueue": config}))
    asker = without_slurm()
    imported = pasted(asker, f"SLURMCluster(**{arguments!r})")
    job, tasks = ours(asker, **imported.spec.model_dump())
    their_job, their_tasks = theirs(config, **arguments)
    differing = {option for option in job if job[option] != their_job[option]}
    assert differing <= set(by_field(imported.warnings))
    assert tasks == their_tasks


BY_HAND = """\
# My settings, from the café
jobqueue:
  slurm:
    name: dask-worker
    cores: 1   # one task at a time
    job_cpu: 8
    memory: 24 GB
    walltime: 01:30:00
    death-timeout: 60
    job-extra: {-C ampere}
  pbs: {cores: 4, memory: 1GB}
  casper: {cores: 4, memory: 1GB, resource-spec: "select=1"}
"""


@pytest.mark.parametrize(
    "content",
    [
        BY_HAND.encode(),
        BY_HAND.replace("\n", "\r\n").encode("utf-8-sig"),
        BY_HAND.replace("\n", "  \n").rstrip().encode(),
        f"---\n{BY_HAND}...\n".replace("{-C ampere}", "['-C', 'ampere']").encode(),
        BY_HAND.replace(" {-C ampere}", "\n    - -C ampere\n    -\n").encode(),
    ],
    ids=["plain", "Windows", "spaces", "marked", "empty item"],
)
def test_a_file_as_people_save_it(without_slurm, dask_folder, content):
    (dask_folder / "jobqueue.yaml").write_bytes(content)
    asker = without_slurm()
    assert ours(asker) == theirs({"slurm": yaml.safe_load(BY_HAND)["jobqueue"]["slurm"]})
    assert (asker.site().problems, asker.site().profiles) == ([], [])


def test_threads_go_with_the_cores_that_they_came_with(without_slurm, dask_folder):
    (dask_folder / "jobqueue.yaml").write_text(BY_HAND)
    asker = without_slurm()

    def shape(**spec):
        job = asker.check(**spec).resolved
        return job.cores, job.workers_per_job, job.threads_per_worker

    assert [shape(), shape(cores=16)] == [(8, 1, 1), (16, 4, None)]
    assert shape(cores=16, threads_per_worker=8) == (16, 2, 8)
    code = asker.run(asker.catalog.export({"kind": "slurm"})).code
    assert " cores=1," in code and " job_cpu=8," in code


@pytest.mark.parametrize(
    ("line", "words", "at_each_check"),
    [
        ("job-extra: ['-o out.log']", "--output cannot be set", True),
        ("job-extra: [--comment: a]", "put quotes round", True),
        ("job-extra: {--qos: lion}", "list of lines", True),
        ("job-extra: [lion]", "not an sbatch option", True),
        ("walltime: 12:00:00", "Put quotes", True),
        ("shebang: '#!/bin/bash -l'", "c.DaskOffload.shell", False),
        ("partition: gpu", "no such setting", False),
        ("extra: [--lifetime, 1h]", "not --lifetime 1h", False),
    ],
)
def test_what_is_not_honoured_is_named(without_slurm, dask_folder, line, words, at_each_check):
    (dask_folder / "jobqueue.yaml").write_text(f"jobqueue:\n  slurm:\n    {line}\n")
    asker, key = without_slurm(), f"jobqueue.slurm.{line.partition(':')[0]}"
    assert words in by_field(asker.site().problems)[key]
    assert any(key in warning.message for warning in asker.check().warnings) == at_each_check
    assert asker.check(kind="local", cores=1).warnings == []


@pytest.mark.parametrize(
    ("code", "jobs", "warned"),
    [
        ("n = 4; cluster.scale(n)", 4, []),
        ("n = 2\nn = 3\ncluster.scale(jobs=n)\nn = 9", 3, []),
        ("n = 2\nm: int = n\ncluster.adapt(maximum=m)", 2, []),
        ("n = 2\nn *= 2\ncluster.scale(n)", None, ["n"]),
        ("n = 2\nif big:\n    n = 8\ncluster.scale(n)", None, ["n"]),
        ("n = n\ncluster.scale(len(files))", None, ["n"]),
        ("a = [1]\n" + "a = [a, a]\n" * 99 + "cluster.scale(a)", None, ["n"]),
        ("cluster.scale(memory='1TB')", None, ["scale"]),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_name_stands_for_its_value_where_that_is_certain(code, jobs, warned):
    imported = import_code(f"size = dict(cores=1)\ncluster = SLURMCluster(**size)\n{code}")
    assert (imported.spec.cores, imported.spec.scaling and imported.spec.scaling.maximum) == (
        1,
        jobs,
    )
    assert [warning.field for warning in imported.warnings] == warned


def test_a_list_that_is_added_to_is_not_taken_as_it_began():
    imported = import_code("x = ['-q a']\nx.append('-G 1')\nSLURMCluster(job_extra=x)")
    assert (imported.spec.qos, list(by_field(imported.warnings))) == (None, ["job_extra"])


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_an_accented_name_keeps_its_letters(form):
    config = {"initial": [{"name": unicodedata.normalize(form, "Équipe de José")}]}
    assert list(labextension.read_config(config, lambda _: Options(), Settings()).clusters) == [
        "Equipe-de-Jose"
    ]
