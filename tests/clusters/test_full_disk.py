"""With the disk full or the log's pipe closed, tasks go on and every job still ends."""

import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import pytest

import dask_offload
from dask_offload.manager import logs
from dask_offload.runtime.jobs import log
from support.jupyter import live
from support.waiting import wait_for

PRINTING = """
import subprocess, sys
from pathlib import Path
from dask_offload.runtime.jobs.log import JobLog

log = JobLog(Path("job.log"))
log.start()
for number in range(int(sys.argv[1])):
    print(f"{number:0999}", flush=True)
subprocess.run(["echo", "from a child"], check=True)
log.close("last words\\n")
Path("trouble").write_text(str(log.trouble))
"""


def print_lines(folder, count, output):
    command = [sys.executable, "-c", PRINTING, str(count)]
    subprocess.run(command, cwd=folder, stdout=output, stderr=output, check=True)
    return (folder / "trouble").read_text()


def fill_the_disk(jupyter, name):
    """From now on no process of the cluster can write to a file."""
    for process in jupyter.cluster_processes(name):
        process.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))


def test_no_failed_write_reaches_what_prints(tmp_path):
    with Path("/dev/full").open("wb") as full:
        assert print_lines(tmp_path, 200, full) == "No space left on device"
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        assert print_lines(tmp_path, 200, closed) == "Broken pipe"


def test_a_jobs_log_is_capped_and_keeps_its_end(tmp_path):
    path = tmp_path / "job.log"
    with path.open("ab") as output:
        assert print_lines(tmp_path, 20_000, output) == "None"
    assert path.stat().st_size <= log.MOST_BYTES
    heading, *lines, child, last = path.read_text().splitlines()
    lost = int(re.search(r"first (\d+) bytes", heading)[1])
    assert list(map(int, lines)) == list(range(lost // 1000, 20_000))
    assert (child, last) == ("from a child", "last words")


@pytest.mark.parametrize("whole", [False, True], ids=["a job's", "a run's"])
def test_a_log_is_followed_across_cuts(tmp_path, whole):
    path, text, offset = tmp_path / "1.log", "", 0
    # A run may print anything, even what a cut log begins with.
    lines = ["[dask-offload] The first 9 bytes of this log are left out.\n"] if whole else []
    lines += [f"line {number}\n" for number in range(300)]
    for line in lines:
        with path.open("a") as file:
            file.write(line)
        if not whole:
            log.shorten(path, 400)
        part = logs.read(path, offset, whole=whole)
        text, offset = text + part.text, part.end
    assert text == "".join(lines)
    assert (path.stat().st_size <= 400) != whole


def test_tasks_go_on_and_the_job_ends_with_nobody_left_to_cancel_it(start_jupyter, slurm):
    def chatty():
        print("from the task", flush=True)
        return subprocess.run(["echo", "from its child"]).returncode

    jupyter = start_jupyter()
    jupyter.create("a", "slurm", jobs=1)
    jupyter.create("idle", "slurm", jobs=1, directives=["--begin=now+1hour"])
    jupyter.until_workers("a", 1)
    jupyter.until("idle", lambda c: c["state"] == "running" and live(c), "its job")
    for name in ("a", "idle"):
        jupyter.until_saved(name)
        fill_the_disk(jupyter, name)
    with dask_offload.connect("a") as client:
        assert client.submit(chatty).result() == 0
    jupyter.until("a", lambda c: "cannot be written" in " ".join(c["warnings"]), "the warning")

    with dask_offload.connect("idle") as client:
        scheduler = jupyter.scheduler("a")
        jupyter.crash()
        scheduler.kill()
        has_no_server = lambda dask_scheduler: dask_scheduler.orders is None  # noqa: E731
        wait_for(lambda: client.run_on_scheduler(has_no_server), "the scheduler to notice")
        client.shutdown()
    wait_for(lambda: not slurm.jobs() and not jupyter.cluster_processes(), "everything to end")
    assert "shutdown()" in jupyter.start().until_state("idle", "stopped")["message"]
