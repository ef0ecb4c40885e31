import subprocess

import dask.config
import dask_jobqueue
import pytest
from dask_jobqueue.slurm import SLURMJob
from hypothesis import given
from hypothesis import strategies as st
from site_support import by_field

from dask_offload.catalog.interop import jobqueue
from dask_offload.catalog.interop.slurmcluster import import_code
from dask_offload.model.errors import Invalid

ASKED = (
    *("Partition", "Account", "QOS", "TimeLimit", "NumNodes", "NumCPUs", "NumTasks", "CPUs/Task"),
    *("TRES", "MinMemoryNode", "MinMemoryCPU", "TresPerNode", "TresPerJob", "Features", "Comment"),
)
GPU_JOB = {
    "cores": 16,
    "memory": "128g",
    "gpu_type": "3g.20gb",
    "gpus": 2,
    "qos": "cheetah",
    "account": "lab",
    "constraint": "ampere|turing",
    "walltime": "20m",
    "directives": ["--comment='a \"b\" $(c)'"],
    "scaling": {"mode": "adaptive", "minimum": 1, "maximum": 3},
}


def export(asker, **spec):
    return asker.run(asker.catalog.export({"kind": "slurm", **spec})).code


@pytest.fixture
def jobqueue_script(monkeypatch):
    """The script that dask-jobqueue writes for exported code. No scheduler is started."""

    class Cluster:
        def __init__(self, scheduler_options=None, **arguments):
            self.job = SLURMJob("tcp://127.0.0.1:1", name="worker", **arguments)
            self.scale = self.adapt = dict

    def run(code):
        names = {}
        with dask.config.set(jobqueue=dask.config.merge(*dask.config.defaults)["jobqueue"]):
            exec(code, names)
            return names["cluster"].job.job_script()

    monkeypatch.setattr(dask_jobqueue, "SLURMCluster", Cluster)
    return run


@pytest.mark.parametrize(
    ("settings", "spec"),
    [
        ({}, GPU_JOB),
        ({}, {}),
        ({}, {"memory": "1.5G", "workers_per_job": 3, "cores": 2}),
        ({"memory_option": "mem-per-cpu", "gpu_option": "gpus"}, GPU_JOB),
        ({"omit_options": ["--mem", "--time"]}, {"memory": "9G", "walltime": "5m"}),
    ],
)
def test_exported_code_asks_slurm_for_the_same_job(
    catalog, held_job, jobqueue_script, settings, spec
):
    asker = catalog(**settings)
    ours = held_job(asker.check(**spec).script)
    theirs = held_job(jobqueue_script(export(asker, **spec)))
    assert {key: theirs.get(key) for key in ASKED} == {key: ours.get(key) for key in ASKED}


def test_exported_values_stay_text_in_dask_jobqueues_script(without_slurm, jobqueue_script):
    text = 'it\'s "$(echo run)"; `echo run` <b> '
    code = export(
        without_slurm(),
        env={"NOTE": text + "$WHO"},
        prologue=['printf "%s\\n" "$NOTE"'],
        python="printf '%s\\n'",
        local_directory="/tmp/$WHO/a b;c",
    )
    shell = ["/bin/sh", "-c", jobqueue_script(code)]
    lines = subprocess.check_output(shell, env={"WHO": "me"}, text=True).splitlines()
    assert lines[0] == text + "me"
    assert "/tmp/me/a b;c" in lines


def test_exported_code_pastes_back_as_the_same_job(without_slurm):
    asker = without_slurm()
    spec = {**GPU_JOB, "prologue": ["module load x"], "resources": {"GPU": 1, "MEM": 100e9}}
    imported = import_code(export(asker, **spec))
    assert imported.warnings == []
    assert asker.check(**imported.spec.model_dump()).resolved == asker.check(**spec).resolved


def test_local_has_no_code_to_export(without_slurm):
    with pytest.raises(Invalid, match="Only a Slurm cluster"):
        export(without_slurm(), kind="local")


def test_a_notebook_cell_fills_the_spec():
    cell = """\ufeff%%time
    import dask_jobqueue
    cluster = dask_jobqueue.SLURMCluster(
        cores=8, processes=2, memory="32GiB",  # per job
        queue="cpu", project="lab", walltime="01:00:00", local_directory='"$TMPDIR"',
        job_extra=["--gres=gpu:a100:2", "-p gpu", "-o job.log"],
        env_extra=["module load cuda\\nconda activate x"],
        scheduler_options={"interface": "eth0", "port": 1}, death_timeout=60, python=sys.executable,
    )
    cluster.scale(5)
    """
    imported = import_code(cell.replace("\n", "\r\n"))
    assert imported.spec.model_dump() == {
        "kind": "slurm",
        "cores": 8,
        "workers_per_job": 2,
        "memory": "32 GiB",
        "gpus": 2,
        "gpu_type": "a100",
        "partition": "gpu",
        "account": "lab",
        "walltime": "01:00:00",
        "local_directory": "$TMPDIR",
        "scheduler_interface": "eth0",
        "prologue": ["module load cuda", "conda activate x"],
        "scaling": {"mode": "fixed", "jobs": 3},
    }
    warned = {"job_extra", "scheduler_options", "death_timeout", "python"}
    assert set(by_field(imported.warnings)) == warned


def test_pasted_code_is_never_run(tmp_path):
    trace = tmp_path / "ran"
    run = f"open({str(trace)!r}, 'w')"
    imported = import_code(f"{run}\nSLURMCluster(cores=2, queue={run}.name, **{run})")
    assert imported.spec.model_dump() == {"kind": "slurm", "cores": 2}
    assert set(by_field(imported.warnings)) == {"queue", "**"}
    assert not trace.exists()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("SLURMCluster(cores=", "not Python"),
        ("LocalCluster()", "0 calls"),
        ("SLURMCluster(); SLURMCluster()", "2 calls"),
        ("x" * 20_001, "the limit is 20000"),
        ("(" * 5000, "not Python"),
        ("-" * 19_000 + "1", "cannot be read"),
        ("a\0", "Python"),
    ],
    ids=lambda value: value[:20],
)
def test_code_that_is_not_one_call_is_refused(code, words):
    with pytest.raises(Invalid, match=words):
        import_code(code)


KEYS = st.sampled_from([*sorted(jobqueue.KEYS), "n_workers", "other"])
LEAVES = st.sampled_from(
    [
        *(None, True, -1, 2, 10**30, 1.5, 1e300, 2j, b"x", ..., "", " ", "'", "\ud800", "1e999G"),
        *("4GB", "nan", "--resources", "A=0", "A=1", "--mem=0", "--mem-per-gpu=1G", "-G 0", "-c 9"),
    ]
)
LITERALS = LEAVES | st.lists(LEAVES, max_size=3) | st.dictionaries(st.just("interface"), LEAVES)


@given(st.dictionaries(KEYS, LITERALS), st.sampled_from(["scale(n=", "adapt(maximum="]), LITERALS)
def test_any_literal_arguments_give_a_spec_and_warnings(arguments, method, size):
    call = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    imported = import_code(f"SLURMCluster({call}).{method}{size!r})")
    assert '"kind":"slurm"' in imported.model_dump_json()
