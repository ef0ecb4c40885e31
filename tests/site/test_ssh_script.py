"""The script that runs a command on the submit host, in a real bash with no ssh between."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dask_offload.batch import ssh_script
from dask_offload.batch.errors import BatchUnreachable
from dask_offload.batch.host import Output
from dask_offload.batch.slurm.commands import Slurm
from dask_offload.batch.slurm.discovery import discover
from dask_offload.batch.slurm.environment import VARIABLES
from dask_offload.batch.slurm.queue import Queue
from dask_offload.batch.ssh import SubmitHost
from dask_offload.model.settings import Settings, read_settings

FAR = {"PATH": os.defpath, "FAR": "1", "SQUEUE_USERS": "x", "BASH_FUNC_far%%": "() { :; }"}
ECHO = """
import json, os, sys
print(json.dumps([sys.argv[1:], sys.stdin.buffer.read().decode(), dict(os.environ)]))
"""
TEXT = st.text("'\"\\$`!;&|<>(){}*~#% \t\r\n-aé☁", max_size=12)
THROUGH_SSH = Settings(submit_host="login")


def run(text, far=FAR):
    done = subprocess.run(
        ssh_script.SHELL.split(), input=text.encode(), env=far, capture_output=True
    )
    banner = "Welcome 1\n"
    return ssh_script.read(
        Output(*(f"{banner}{s.decode()}7\n" for s in (done.stdout, done.stderr)))
    )


def echo(words=(), stdin="", variables=None, far=FAR, **options):
    words = [sys.executable, "-Ic", ECHO, *words]
    return json.loads(
        run(ssh_script.script(words, stdin, VARIABLES, variables or {}, 60, **options), far).stdout
    )


@settings(max_examples=25)
@given(st.lists(TEXT, max_size=3), TEXT, TEXT)
def test_arguments_input_and_variables_stay_text(words, stdin, value):
    given_ = {"NOTE": value, "_name": value, "_program": value, "IFS_": value}
    arguments, read, variables = echo(words, stdin, given_, replace_all=True)
    assert (arguments, read) == (words, stdin)
    assert given_.items() <= variables.items()
    assert not variables.keys() & FAR.keys()


def test_a_query_keeps_the_hosts_environment_but_for_what_steers_slurm():
    ours = {"NOTE": "1", "SLURM_CLUSTERS": "ours", "SLURM_CONF": "ours"}
    _, _, variables = echo(variables=ours, far=FAR | {"SLURM_CONF": "theirs"})
    wanted = {
        "FAR": "1",
        "SLURM_CLUSTERS": "ours",
        "SLURM_CONF": "theirs",
        "SLURM_TIME_FORMAT": "%s",
    }
    assert wanted.items() <= variables.items()
    assert not variables.keys() & {"NOTE", "SQUEUE_USERS"}


def test_an_exported_function_runs_in_the_job_and_not_before(tmp_path):
    variables = {
        "BASH_FUNC_module%%": '() {  echo "loaded $2"\n}',
        "BASH_FUNC_odd%%": f"() {{ :; }}; >{tmp_path}/ran",
        "UID": "7",
        "no.name": "1",
    }
    job = ["bash", "-c", "module load a; module load b"]
    output = run(ssh_script.script(job, "", VARIABLES, variables, 60, replace_all=True))
    assert output == Output("loaded a\nloaded b\n", "")
    assert not (tmp_path / "ran").exists()


def test_a_script_that_arrives_in_part_runs_nothing(tmp_path):
    text = ssh_script.script(["mkdir", str(tmp_path / "ran")], "", VARIABLES, {}, 60)
    assert run(text[:-2]) is None
    assert not (tmp_path / "ran").exists()
    assert run(text) == Output("", "")
    assert run(text).code == 1


@pytest.mark.parametrize("host", ["-oProxyCommand=true", "login -p 22"])
def test_the_setting_takes_a_host_and_no_option(host):
    settings_, (problem,) = read_settings({"submit_host": host})
    assert settings_.submit_host is None
    assert "~/.ssh/config" in problem.message


@pytest.fixture
def another_user(command, tmp_path, monkeypatch):
    """A Slurm on a host where the user has another name, behind a stand-in for ssh."""
    command("ssh", f'case "$*" in -G*|-Oexit*) ;; *) PATH={tmp_path}/far:$PATH exec bash;; esac')
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    (tmp_path / "far").mkdir()
    command("far/id", 'if [ "$1" = -u ]; then echo 4321; else echo ada; fi')
    for name in ("sacctmgr", "scancel", "scontrol", "sinfo"):
        command(f"far/{name}", f'echo "{name} $*" >>{tmp_path}/calls')
    command("far/sbatch", 'echo "$USER"')
    slurm = Slurm(THROUGH_SSH, SubmitHost(THROUGH_SSH))
    yield slurm
    asyncio.run(slurm.host.close())


def test_the_user_and_uid_are_the_far_sides(another_user, tmp_path):
    async def use(queue):
        assert not (await discover(another_user)).is_root
        await queue.cancel_all("a", None)
        words, stdin = queue.cancel_all_command("b")
        await asyncio.to_thread(subprocess.run, words, input=stdin.encode(), capture_output=True)
        return (await another_user.run("sbatch")).stdout

    assert asyncio.run(use(Queue(another_user))) == "ada\n"
    calls = (tmp_path / "calls").read_text()
    assert "where user=ada " in calls
    assert calls.splitlines()[-2:] == [
        "scancel --user=4321 --name=a",
        "scancel --name=b --user=4321",
    ]


def test_a_command_that_hangs_is_killed_there_with_nobody_listening():
    assert run(ssh_script.script(["sleep", "600"], "", VARIABLES, {}, 1)).code == 137


def test_commands_share_one_attempt_to_reach_the_host(command, tmp_path, monkeypatch):
    fail = f'echo >>{tmp_path}/calls; echo "No route" >&2; exit 255'
    command("ssh", f'case "$1" in -G|-Oexit) ;; *) {fail};; esac')
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    async def ask():
        slurm = Slurm(THROUGH_SSH, SubmitHost(THROUGH_SSH))
        errors = await asyncio.gather(*(slurm.run("sinfo") for _ in "abc"), return_exceptions=True)
        await slurm.host.close()
        return errors

    for error in asyncio.run(ask()):
        assert isinstance(error, BatchUnreachable)
        assert str(error) == "ssh cannot run commands on login: No route."
    assert (tmp_path / "calls").read_text() == "\n"


def test_another_process_uses_our_socket_only_while_its_folder_is_ours(
    another_user, command, tmp_path
):
    asyncio.run(another_user.host.user())
    words, _ = Queue(another_user).cancel_all_command("a")
    command("ssh", 'echo "$1"')
    socket = subprocess.check_output(words, text=True).strip().removeprefix("-S")
    folder = Path(socket).parent
    folder.rmdir()
    folder.symlink_to(tmp_path)
    assert subprocess.check_output(words, text=True) == "-oControlMaster=no\n"
    folder.unlink()
