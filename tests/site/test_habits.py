"""What sites do that a friendly Slurm does not: banners, waits that look like refusals, srun."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from site_support import association, job, node

import dask_offload
from dask_offload import runtime
from dask_offload.batch.jobs import NewJob
from dask_offload.batch.slurm.explain import explain_end
from dask_offload.batch.slurm.queue import Queue, parse_queue
from dask_offload.batch.slurm.values import among_hosts
from dask_offload.manager import transitions
from dask_offload.manager.views.job import job_view
from dask_offload.model.spec import Fixed
from support.jupyter import live
from support.records import new_record

BANNERS = {
    "before": r"printf 'Welcome\n+---+---+\n| a | b |\nother\n'; {}",
    "after": r"{}; printf 'Goodbye\n'",
    "colour": r"printf '\033[1;32m'; {}; printf '\033(B\033[m'",
    "title": r"printf '\033]0;login 1\007'; {}",
}


@pytest.mark.parametrize("banner", BANNERS.values(), ids=BANNERS)
def test_what_a_wrapper_prints_of_its_own_is_ignored(catalog, command, banner):
    def site(around):
        answers = {
            "scontrol": '*partition) echo "PartitionName=main Default=YES"; echo PartitionName=b',
            "sinfo": f'*) echo "{node("n1")}"',
            "sacctmgr": f'*assoc*) echo "{association()}";; *Account) echo lab',
            "sbatch": "*) echo 12",
            "squeue": '*) echo "12|a|PENDING|1:00|N/A||0|Priority"',
        }
        scripts = {name: around.format(f'case "$*" in {a};; esac') for name, a in answers.items()}
        asker = catalog(commands={name: command(name, text) for name, text in scripts.items()})
        queue = Queue(asker.slurm)
        listed = asker.run(queue.listing(None, 0)).by_name
        return asker.site().slurm, asker.run(queue.submit("", [])), listed

    slurm, submitted, listed = site(banner)
    assert (slurm, submitted, listed) == site("{}")
    assert [(each.name, each.default) for each in slurm.accounts] == [("lab", True)]
    assert ([each.name for each in slurm.partitions], submitted) == (["main", "b"], ("12", None))


def test_a_banner_does_not_make_a_job_that_is_gone_a_failure_to_cancel(catalog, command):
    scancel = command(
        "scancel", "echo Hello >&2; echo 'scancel: error: Invalid job id' >&2; exit 1"
    )
    asker = catalog(commands={"scancel": scancel})
    assert asker.run(Queue(asker.slurm).cancel_all("a", None)) is None


@pytest.mark.parametrize(
    ("host_list", "named"),
    [
        ("gpu[01-02,10],big", {"gpu01", "gpu02", "gpu10", "big"}),
        ("gpu[1-9]", {"gpu1"}),
        ("r[1-2]n[3]", {"r1n3"}),
        ("gpu1 big", {"gpu1", "big"}),
        ("gpu,./hosts,gpu[", set()),
    ],
)
def test_a_host_list_names_nodes_as_slurm_reads_it(host_list, named):
    assert among_hosts({"gpu1", "gpu01", "gpu02", "gpu10", "r1n3", "big"}, host_list) == named


@given(st.text("n[],-019 .*\\"))
def test_no_host_list_names_a_node_that_is_not_there(host_list):
    assert among_hosts({"n1", "n01"}, host_list) <= {"n1", "n01"}


def test_what_only_a_dry_run_refuses_is_a_warning_and_the_job_waits(jupyter, slurm):
    later = ("ReservationName=later", "StartTime=now+1hour", "Duration=60", "Nodes=cat2")
    slurm.run("scontrol", "create", "reservation", *later, f"Users={slurm.user}")
    try:
        slurm.run("scontrol", "update", "NodeName=mig1", "State=DRAIN", "Reason=test")
        jupyter.call("GET", "site?refresh=1")
        for name, fields, warning in (
            ("early", {"partition": "HouseCats", "reservation": "later"}, "has not begun"),
            ("named", {"partition": "BigCats", "directives": ["-w mig1"]}, "out of service"),
            ("barred", {"partition": "BigCats", "directives": ["-x cat[1-2]"]}, "out of service"),
        ):
            assert warning in " ".join(jupyter.create(name, "slurm", jobs=1, **fields)["warnings"])
            assert live(jupyter.until(name, live, "its job"))[0]["state"] == "pending"
        assert [each.state for each in slurm.jobs()] == ["PENDING"] * 3
        for never in ({"reservation": "none"}, {"partition": "BigCats", "directives": ["-w cpu1"]}):
            assert jupyter.call("POST", "check", {"kind": "slurm", **never})["problems"]
    finally:
        jupyter.delete_clusters()
        slurm.clear()
        slurm.run("scontrol", "delete", "ReservationName=later")


def test_under_srun_the_workers_have_all_cores_for_one_task_at_a_time(start_jupyter, slurm):
    # With --exact, a step gets only the cores that it is told of, as at sites that bind tasks.
    jupyter = start_jupyter(settings={"launch_prefix": ["srun", "--exact"]})
    jupyter.create("a", "slurm", cores=8, workers_per_job=1, threads_per_worker=1)
    with dask_offload.connect("a") as client:
        step = client.submit(lambda: f"{os.environ['SLURM_JOB_ID']}.0").result()
        assert list(client.nthreads().values()) == [1]
    assert " CPUs=8 " in slurm.run("scontrol", "show", "step", step)


@pytest.mark.parametrize(("job_id", "words"), [("7_3", "probably cancelled"), ("7", "unknown")])
def test_a_waiting_array_element_that_vanishes_was_probably_cancelled(job_id, words):
    record = new_record(Fixed(jobs=1))
    transitions.note_submission(record.start, NewJob(job_id), 0)
    (ended,) = transitions.note_listing(record, {}, 10, 10)
    transitions.note_end(record, ended, 10)
    assert words in job_view(record, ended, 10).explanation
    assert words in record.start.retry.cause


@pytest.mark.parametrize("status", ["4021", "0:53"], ids=["22.05", "24.11"])
def test_a_job_that_cannot_open_its_log_names_the_setting(status):
    (ended,) = parse_queue(f"7|a|FAILED|0:00|1|n1|{status}|JobLaunchFailure")
    assert "state_directory" in explain_end(ended.state, ended.exit_code, ended.signal, job()).text


def test_a_python_that_is_too_old_gets_the_usual_advice():
    boot = Path(runtime.__file__).with_name("boot.py")
    newer = (ast.JoinedStr, ast.Starred, ast.FunctionDef, ast.AnnAssign, ast.NamedExpr)
    assert not [each for each in ast.walk(ast.parse(boot.read_text())) if isinstance(each, newer)]
    as_3_6 = (
        "import runpy, sys; sys.version_info = (3, 6, 15); runpy.run_path(input(), {}, '__main__')"
    )
    done = subprocess.run(
        [sys.executable, "-c", as_3_6], input=str(boot), capture_output=True, text=True
    )
    assert done.stderr.endswith("is Python 3.6. Choose an environment with 3.10 or newer.\n")
