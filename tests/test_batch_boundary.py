"""Only `batch/` knows a batch system's commands, states, options and variables."""

import re
from pathlib import Path

import pytest

import dask_offload

SOURCE = Path(dask_offload.__file__).parent
SYSTEMS_OWN = re.compile(
    r"\b(qsub|qstat|qdel|qselect|qconf|qacct|pbsnodes|pbsdsh|bsub|bjobs|bkill|bqueues|blaunch)\b|"
    r"#PBS|#BSUB|\b(PBS|LSB|LSF|SGE)_|\b(NSLOTS|h_rt|rusage)\b|"
    r"\b(sbatch|squeue|scancel|sinfo|scontrol|sacct|sacctmgr|srun|salloc)\b"
    r"|#SBATCH|\b(SLURMD?|SBATCH|SRUN|SALLOC|SQUEUE)_"
    r"|\b(PENDING|CONFIGURING|SUSPENDED|COMPLETING|COMPLETED|CANCELLED|TIMEOUT)\b"
    r"|\b(PREEMPTED|REQUEUED|OUT_OF_MEMORY|NODE_FAIL|BOOT_FAIL|DEADLINE)\b"
    r"|\"(RUNNING|STOPPED|FAILED)\""
    r"|--(array|chdir|exclusive|gres|job-name|mem|nodes|ntasks|requeue|test-only|time)(?![\w-])"
    r"|\b(mem|cpus|gpus)-per-(cpu|gpu|node|task)\b"
)
# `catalog/interop` reads and writes dask-jobqueue's options, which are the systems' own.
FREE = ("batch", "catalog/interop")
#: By the end of a file's path: a pattern for the lines that may.
EXCEPTIONS = {
    # The values that public settings take, and the help of those settings and of `directives`.
    "model/settings.py": r'^ +"(sbatch|qsub|bsub)", |^ +(memory|gpu)_option: ',
    # What is known of each system before any is loaded.
    "model/systems.py": r'"(sbatch|qsub|bsub|PBS_JOBID|SGE_TASK_ID)"',
    "server/traits.py": r"^ +(memory_option|gpu_option|omit_options) = |Words put before Python",
    "cli/options.py": r'"directives": ',
    # Its own word for a step that has failed.
    "cli/doctor.py": r'result = "FAILED"',
}


def mentions():
    for path in sorted(SOURCE.rglob("*.py")):
        if not any(path.is_relative_to(SOURCE / folder) for folder in FREE):
            for line in filter(SYSTEMS_OWN.search, path.read_text().splitlines()):
                yield str(path.relative_to(SOURCE)), line


def excuses(file, path, line):
    return path.endswith(file) and re.search(EXCEPTIONS[file], line)


def test_nothing_outside_batch_names_what_is_a_systems_own():
    assert not [each for each in mentions() if not any(excuses(f, *each) for f in EXCEPTIONS)]


def test_each_exception_is_still_needed():
    found = list(mentions())
    assert not [file for file in EXCEPTIONS if not any(excuses(file, *each) for each in found)]


@pytest.mark.parametrize(
    "line", ["qstat", "#BSUB", "squeue", '"TIMEOUT"', "--mem=0", "mem-per-cpu", "SLURM_JOB_ID"]
)
def test_the_search_finds_each_sort_of_word(line):
    assert SYSTEMS_OWN.search(line)
