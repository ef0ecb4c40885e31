"""`doctor` names the step that fails, and leaves nothing behind."""

import json
import signal

import pytest

from support.waiting import wait_for

# Later jobs hang, since three failures could end the cluster before its scheduler is up.
FIRST_JOB_FAILS = (
    '[ -z "$SLURM_JOB_ID" ] || { mkdir "$DASK_OFFLOAD_CLUSTER/first" || exec sleep 600;'
    " echo no such module; exit 1; }"
)


@pytest.fixture
def doctor(jupyter, slurm, offload):
    def examine(line, *words, code):
        report = json.loads(offload(f"doctor --json {line}", *words, code=code).stdout)
        assert jupyter.call("GET", "clusters") == slurm.jobs() == []
        return report["failed"], {each["step"]: each for each in report["steps"]}

    return examine


def test_a_sound_site_passes_every_step(doctor, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Tesla T4'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    failed, steps = doctor(f"--gpu-type t4 --account lab --env PATH={tmp_path}:$PATH", code=0)
    assert failed is None
    assert list(steps) == [
        *("server", "settings", "Slurm commands", "site", "check", "scheduler", "queue"),
        *("worker connects", "network", "a task returns", "shared folders", "locks", "TLS"),
        *("cores", "GPU visible", "clean up"),
    ]
    assert {each["result"] for each in steps.values()} == {"ok"}
    assert steps["GPU visible"]["detail"] == "CUDA_VISIBLE_DEVICES=0\nGPU 0: Tesla T4"


def test_it_reaches_every_node_of_a_job(doctor):
    _, steps = doctor("--nodes 2 --partition BigCats", code=0)
    assert "all 2 nodes" in steps["network"]["detail"]


@pytest.mark.parametrize(
    ("line", "step", "words"),
    [
        ("--partition retired", "check", "--partition: "),
        ("--prologue 'echo no such module; exit 1'", "scheduler", "no such module"),
        ("--directives=--hold", "queue", "hold"),
        (f"--prologue '{FIRST_JOB_FAILS}'", "worker connects", "no such module"),
    ],
    ids=["partition", "prologue", "hold", "prologue in a job"],
)
def test_a_fault_is_laid_at_its_own_step(doctor, line, step, words):
    failed, steps = doctor(line, code=1)
    assert failed == step
    assert words in steps[step]["detail"]
    assert steps[step]["mend"]


def test_a_secret_that_a_log_shows_is_kept_out_of_the_report(doctor):
    _, steps = doctor("--env HF_TOKEN=hf_12345 --prologue 'echo got $HF_TOKEN; exit 1'", code=1)
    assert "got [hidden]" in steps["scheduler"]["detail"]
    assert "hf_12345" not in json.dumps(steps)


def test_with_no_server_the_first_step_fails(own_home, offload):
    output = offload("doctor", code=1).stdout
    assert output.startswith("FAILED   server")
    assert "DASK_OFFLOAD_PRIVATE_SERVER is 0" in output


def test_a_signal_while_the_job_waits_cancels_it(jupyter, slurm, spawn):
    process = spawn("doctor --directives=--begin=now+1hour")
    wait_for(slurm.jobs, "the job to be queued")
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 130
    assert jupyter.call("GET", "clusters") == slurm.jobs() == []
