"""A line of the prologue that fails is named, with the host that ran it."""

import socket
import subprocess

import pytest

import dask_offload
from dask_offload.manager import prologue
from dask_offload.manager.record import Outcome
from dask_offload.runtime.launch import PROLOGUE_VARIABLE

HOST = socket.gethostname()
MODULE = 'module() { echo "no $2" >&2; true; return 1; }'


def run(tmp_path, lines, shell="bash"):
    """The script's exit code, its log, and the warning that its program inherits."""
    last = f"exec sh -c 'printf %s \"${PROLOGUE_VARIABLE}\" >warning'"
    (tmp_path / "script").write_text("\n".join(["true", *prologue.watched(lines), last]))
    (tmp_path / "warning").touch()
    done = subprocess.run(
        [shell, "script"], cwd=tmp_path, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    return done.returncode, done.stdout, (tmp_path / "warning").read_text()


@pytest.mark.parametrize(
    ("lines", "code", "place"),
    [
        (["exit 3"], 3, "line 1: exit 3"),
        (["true", "if true; then", "exit 3", "fi"], 3, "line 3: exit 3"),
        (["", "true", " ", "exit 3"], 3, "line 4: exit 3"),
        (["set -eu", "false", "true"], 1, "line 2: false"),
        (["echo 'exit 4' >site.sh", ". ./site.sh"], 4, "line 2: . ./site.sh"),
        (["leave() { exit 5; }", "true", "leave"], 5, "line 3: leave"),
        (["printf 'half a line'", "exit 0"], 0, "line 2: exit 0"),
        (["true", "fi"], 2, "or after line 1: true"),
    ],
)
def test_a_prologue_that_ends_its_script_is_named(tmp_path, lines, code, place):
    exit_code, log, _ = run(tmp_path, lines)
    said = f"The prologue ended with exit code {code} on {HOST}, at {place}."
    assert (exit_code, prologue.failure_in(log)) == (code, said)


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ([MODULE, "module load nope", "false"], f"1 on {HOST}, at line 2: module load nope"),
        (
            ["no-such-command '$(touch x)'"],
            f"127 on {HOST}, at line 1: no-such-command '$(touch x)'",
        ),
        (["true", "false || true", "true", "false"], f"1 on {HOST}, at line 4: false"),
    ],
)
def test_a_line_that_fails_gives_a_warning(tmp_path, lines, warning):
    code, log, found = run(tmp_path, lines)
    assert (code, found) == (0, f"The prologue went on after exit code {warning}")
    assert prologue.failure_in(log) is None
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_a_prologue_that_works_runs_as_it_was_typed(tmp_path, shell):
    lines = ["[ -f none ] && exit 9", "echo $?", "cat <<END", "a b", "END", "echo one \\", "two \\"]
    assert run(tmp_path, lines, shell) == (0, "1\na b\none two\n", "")


def test_the_log_is_quoted_without_our_sentence(tmp_path):
    log = run(tmp_path, ["echo no module", "exit 1"])[1]
    assert Outcome.failure("It failed.", log).message == "It failed. The log ends: no module"


def test_the_card_names_the_prologue(jupyter):
    jupyter.create("ends", "local", prologue=["", "exit 3"])
    in_jobs = 'test -z "$SLURM_JOB_ID"'
    jupyter.create("warns", "slurm", jobs=1, prologue=[in_jobs, "module load nope"])
    with pytest.raises(dask_offload.OffloadError) as caught:
        dask_offload.connect("ends")
    said = f"ends is failed. The prologue ended with exit code 3 on {HOST}, at line 2: exit 3."
    assert caught.value.message == said
    jupyter.call("PATCH", "clusters/ends", {"prologue": ["", "exit 3"]})
    assert jupyter.get("ends")["state"] == "failed"
    jupyter.call("PATCH", "clusters/ends", {"prologue": ["true"]})
    mended = jupyter.get("ends")
    assert (mended["state"], mended["message"], mended["log_tail"]) == ("stopped", "Stopped.", None)
    warnings = "\n".join(jupyter.until_workers("warns", 1)["warnings"])
    assert f"on {HOST}, at line 2: module load nope" in warnings
    assert f"on cpu1, at line 1: {in_jobs}" in warnings
