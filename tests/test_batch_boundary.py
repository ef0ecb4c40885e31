"""Only `batch/` knows Slurm's commands, states, options and variables."""

import re
from pathlib import Path

import pytest

import dask_offload

SOURCE = Path(dask_offload.__file__).parent
SLURMS_OWN = re.compile(
    r"\b(sbatch|squeue|scancel|sinfo|scontrol|sacct|sacctmgr|srun|salloc)\b"
    r"|#SBATCH|\b(SLURMD?|SBATCH|SRUN|SALLOC|SQUEUE)_"
    r"|\b(PENDING|CONFIGURING|SUSPENDED|COMPLETING|COMPLETED|CANCELLED|TIMEOUT)\b"
    r"|\b(PREEMPTED|REQUEUED|OUT_OF_MEMORY|NODE_FAIL|BOOT_FAIL|DEADLINE)\b"
    r"|\"(RUNNING|STOPPED|FAILED)\""
    r"|--(array|chdir|exclusive|gres|job-name|mem|nodes|ntasks|requeue|test-only|time)(?![\w-])"
    r"|\b(mem|cpus|gpus)-per-(cpu|gpu|node|task)\b"
)
# `catalog/interop` reads and writes dask-jobqueue's options, which are Slurm's.
FREE = ("batch", "catalog/interop")
#: By the end of a file's path: a pattern for the lines that may.
EXCEPTIONS = {
    # The values that public settings take, and the help of those settings and of `directives`.
    "model/settings.py": r"^SlurmCommand = |^ +(memory|gpu)_option: ",
    "server/traits.py": r"^ +(memory_option|gpu_option|omit_options) = |Words put before Python",
    "model/spec.py": r"More sbatch options",
    "cli/options.py": r'"directives": ',
    # Its own word for a step that has failed.
    "cli/doctor.py": r'result = "FAILED"',
}


def mentions():
    for path in sorted(SOURCE.rglob("*.py")):
        if not any(path.is_relative_to(SOURCE / folder) for folder in FREE):
            for line in filter(SLURMS_OWN.search, path.read_text().splitlines()):
                yield str(path.relative_to(SOURCE)), line


def excuses(file, path, line):
    return path.endswith(file) and re.search(EXCEPTIONS[file], line)


def test_nothing_outside_batch_names_what_is_slurms_own():
    assert not [each for each in mentions() if not any(excuses(f, *each) for f in EXCEPTIONS)]


def test_each_exception_is_still_needed():
    found = list(mentions())
    assert not [file for file in EXCEPTIONS if not any(excuses(file, *each) for each in found)]


@pytest.mark.parametrize("line", ["squeue", '"TIMEOUT"', "--mem=0", "mem-per-cpu", "SLURM_JOB_ID"])
def test_the_search_finds_each_sort_of_word(line):
    assert SLURMS_OWN.search(line)
