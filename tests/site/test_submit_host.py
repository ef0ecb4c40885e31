"""Slurm's commands through a real ssh and sshd, from a host whose own commands fail."""

import json
import os
import subprocess

import pytest
from click.testing import CliRunner

import dask_offload
from dask_offload.cli import offload
from support.jupyter import live
from support.slurm_spy import SlurmSpy
from support.sshd import Sshd
from support.waiting import wait_for

NOTE = 'it\'s "$(echo run)"; `echo run` \\ !\nsecond line'


@pytest.fixture
def far_side(slurm, tmp_path):
    """`far_side(sbatch=…)` starts a login node, with a spy on its Slurm commands."""
    hosts = []

    def start(**before):
        spy = SlurmSpy(tmp_path, **before)
        hosts.append(sshd := Sshd(PATH=f"{spy.folder}:{os.defpath}", **slurm.env).__enter__())
        for command in spy.commands:
            (sshd.folder / "bin" / command).symlink_to("/bin/false")
        return sshd, spy

    yield start
    for sshd in hosts:
        sshd.__exit__()


def test_a_cluster_lives_its_whole_life_through_one_connection(far_side, start_jupyter, slurm):
    sshd, spy = far_side()
    env = {**sshd.env, "NOTE": NOTE, "JUPYTERHUB_API_TOKEN": "private", "SLURM_CONF": "/none"}
    jupyter = start_jupyter(settings={"submit_host": "login"}, env=env)
    site = jupyter.call("GET", "site")["slurm"]
    assert site["submit_host"] == "login"
    assert [each["name"] for each in site["accounts"] if each["default"]] == ["lab"]

    report = CliRunner().invoke(offload, ["doctor"])
    assert (report.exit_code, "through ssh to login" in report.stdout) == (0, True), report.output

    comment = "--comment='a $(b) \"c\"'"
    jupyter.create("a", "slurm", gpu_type="t4", directives=[comment])
    with dask_offload.connect("a") as client:
        variables = client.submit(lambda: dict(os.environ)).result()
    assert (variables["NOTE"], variables["CUDA_VISIBLE_DEVICES"]) == (NOTE, "0")
    assert not variables.keys() & {"JUPYTERHUB_API_TOKEN", "FAR_ONLY", "SBATCH_PARTITION"}
    assert slurm.show_job(variables["SLURM_JOB_ID"])["Comment"] == 'a $(b) "c"'
    assert "second line" not in sshd.arguments() + "".join(spy.calls())

    jupyter.create("b", "slurm", jobs=1, directives=["--hold"])
    jupyter.call("DELETE", "clusters/a")
    jupyter.until("b", live, "its job")
    jupyter.until_saved("b")
    scheduler = jupyter.scheduler("b")
    jupyter.crash()
    assert [job.state for job in slurm.jobs() if "-b-" in job.name] == ["PENDING"]
    scheduler.terminate()
    wait_for(lambda: not slurm.jobs(), "the scheduler to cancel its job")
    assert sshd.logins() == 1


def test_a_connection_that_drops_under_sbatch_makes_one_job(
    far_side, start_jupyter, slurm, tmp_path
):
    # Longer than a controller is given to work off a submission that got no answer.
    slow = f'[ "$1" != --parsable ] || ! /bin/mkdir {tmp_path}/begun || /bin/sleep 6'
    sshd, spy = far_side(sbatch=slow)
    jupyter = start_jupyter(settings={"submit_host": "login", "slurm_timeout": 12}, env=sshd.env)
    jupyter.create("a", "slurm", jobs=1, directives=["--hold"])
    wait_for((tmp_path / "begun").exists, "sbatch to begin")
    sshd.drop_connections()
    stale = jupyter.until("a", lambda cluster: cluster["stale"], "Slurm to be out of reach")
    assert "The connection to login was lost." in stale["message"]
    (job,) = live(jupyter.until("a", lambda c: live(c) and not c["stale"], "the job to be found"))
    assert ([each.id for each in slurm.jobs()], spy.submissions()) == ([job["id"]], 1)


def test_a_host_that_wants_a_password_names_controlmaster_which_mends_it(far_side, start_jupyter):
    sshd, _ = far_side()
    jupyter = start_jupyter(settings={"submit_host": "guarded"}, env=sshd.env)
    reason = jupyter.call("GET", "site")["slurm"]["reason"]
    assert "guarded wants a password or a second factor" in reason
    assert "ControlMaster" in reason and ". " not in reason
    report = json.loads(CliRunner().invoke(offload, ["doctor", "--json"]).stdout)
    assert report["failed"] == "Slurm commands"
    assert "submit_host" in report["steps"][-1]["mend"]

    shared = f"  ControlMaster auto\n  ControlPath {sshd.folder}/shared\n  ControlPersist 1h\n"
    sshd.config.write_text(sshd.config.read_text() + shared)
    by_hand = [sshd.folder / "bin" / "ssh", "-i", sshd.folder / "user", "guarded", "true"]
    subprocess.run(by_hand, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    wait_for(lambda: jupyter.call("GET", "site?refresh=1")["slurm"]["available"], "Slurm's answer")
    jupyter.shut_down()
    assert (sshd.logins(), (sshd.folder / "shared").exists()) == (1, True)
