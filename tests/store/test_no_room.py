"""Variables that the store has no room for come home, or else hold their job for a while."""

import pytest

from support.cells import (
    BIG,
    NO_MEMORY,
    ON_DEMAND,
    error_of,
    is_named_as_lost,
    open_notebook,
    there,
)
from support.jupyter import live
from support.waiting import wait_for


@pytest.fixture
def server(start_jupyter):
    return start_jupyter(settings={"store_limit": "1 MiB"})


@pytest.fixture
def notebook(server):
    with open_notebook(server) as kernel:
        yield kernel


def test_a_copy_comes_home_and_serves_the_next_job_and_the_notebook(server, notebook):
    server.create("gpu", "local")
    said = notebook.cell(f"%%offload gpu\nbig = {BIG}; view = big[:2]").stderr
    assert "big and view cannot be saved: 4 MiB do not fit in the store" in said
    assert "A copy comes home" in said
    for ending in ("%offload restart", "dask_offload.Cluster('gpu').release()"):
        notebook.run(ending)
        assert "packed in this notebook's memory" in notebook.run("%offload status")
        assert notebook.cell("%%offload gpu\nview += 1").stderr.count("cannot be saved") == 1
    assert notebook.cell("%%offload gpu\nview += 1").stderr == ""
    notebook.run("dask_offload.Cluster('gpu').stop()")
    assert notebook.run("print(big[:3], view.base is big)") == "[4. 4. 1.] True"


def test_what_fits_nowhere_holds_its_job_against_all_but_the_user(server, notebook):
    server.create("gpu", "local", walltime="1h", scaling=ON_DEMAND)
    notebook.run(NO_MEMORY)
    cell = notebook.cell(f"%%offload gpu\nbig = {BIG}; print(os.getpid())")
    assert "big cannot be saved" in cell.stderr
    assert "So the job is kept" in cell.stderr
    (job,) = live(server.get("gpu"))
    assert "big cannot be saved" in error_of(notebook, "%%offload gpu\nraise dask_offload.Requeue")
    notebook.run(f"""
def once():
    if os.environ["DASK_OFFLOAD_JOB"] == {job["id"]!r}:
        raise dask_offload.Requeue
dask_offload.connect("gpu").submit(once).result()
""")
    server.until("gpu", lambda c: any(j["held"] for j in c["jobs"]), "the spent job to be held")
    assert there(notebook, "print(os.getpid(), big.sum())") == f"{cell.stdout.strip()} 524288.0"
    assert "big would be lost" in error_of(notebook, "%offload restart")
    assert (
        "Lost with the old remote kernel: big" in notebook.cell("%offload restart --force").stderr
    )
    assert is_named_as_lost("big", error_of(notebook, "big"))


def test_a_run_that_needs_a_longer_job_does_not_end_a_hold(server, notebook):
    server.create("gpu", "local", walltime="1h")
    notebook.run(NO_MEMORY)
    there(notebook, f"big = {BIG}")
    # As if the job were old, and the program had last taken longer than it has left.
    notebook.run("""
def age(dask_scheduler):
    for job in dask_scheduler.jobs.values():
        job.joined -= 10**5
    sys.modules["dask_offload_runtime.runs.dispatch"].expected_seconds = lambda *_: 7200
dask_offload.connect("gpu").run_on_scheduler(age)
""")
    server.call("POST", "clusters/gpu/runs", {"command": ["true"]})
    server.until("gpu", lambda c: any(job["held"] for job in c["jobs"]), "the job to be held")
    for _ in range(2):
        assert there(notebook, "print(big.sum())") == "524288.0"
    server.until("gpu", lambda cluster: cluster["runs"]["completed"], "the run, on another job")


def test_a_hold_ends_at_stop_after_though_other_work_goes_on(server, notebook):
    server.create(
        "gpu", "local", scaling=ON_DEMAND, release_after="1s", pools={"cpu": {"cores": 1}}
    )
    notebook.run(NO_MEMORY)
    there(notebook, f"big = {BIG}")
    notebook.run("""
client = dask_offload.connect("gpu")
held = dask_offload.offload("gpu", pool="main")(held_lock).submit()
held.exception()
work = dask_offload.offload("gpu", pool="cpu")(time.sleep).submit(999)
""")
    server.until(
        "gpu", lambda c: any(j["held"] for j in c["jobs"]) and c["workers"] == 2, "the hold"
    )
    server.call("PATCH", "clusters/gpu", {"stop_after": "2s"})
    cluster = server.until("gpu", lambda c: [j["pool"] for j in live(c)] == ["cpu"], "its end")
    assert cluster["state"] == "running"
    cell = notebook.start("big").finish()
    assert "Lost with it: big" in cell.stderr
    assert "as long as stop_after allows" in cell.error
    wait_for(lambda: notebook.run("print(held.status)") == "error", "the result to fail")
    assert "was lost, since its job had been kept" in error_of(notebook, "held.result()")


def test_a_variable_comes_home_though_its_copy_has_taken_the_memory(server, notebook):
    server.create("gpu", "local")
    notebook.run("""
import dask_offload.client.cells.absent as absent
sessions = get_ipython().magics_manager.registry["Offload"].offloader.sessions
copies = lambda: sessions["gpu"].absent.copies
taken = lambda: sum(sum(map(len, each)) for each in copies().values() if type(each) is list)
absent.room_in_memory = lambda: 6 * 2**20 - taken()
""")
    for ending in ("pass", "dask_offload.Cluster('gpu').stop()"):
        there(notebook, f"big = {BIG}")
        wait_for(lambda: notebook.run("print(taken() > 0)") == "True", "the copy")
        notebook.run(ending)
        assert notebook.run("print(big.sum()); del big") == "524288.0"


def test_a_stop_ends_though_the_notebook_speaks_during_a_slow_save(server, notebook):
    server.create("gpu", "local")
    notebook.run(NO_MEMORY)
    notebook.run("class Slow:\n def __reduce__(self): time.sleep(0.7); return list, ()")
    there(notebook, f"big, small = [{BIG}, Slow()], {BIG}")
    server.call("POST", "clusters/gpu/stop")
    notebook.run("time.sleep(0.5); del small")
    server.until_state("gpu", "stopped")
