"""Code that was written for Dask's own clusters works, and a mistake is one sentence."""

import asyncio
import concurrent.futures
import inspect
import sys
import traceback
from pathlib import Path

import dask.array
import distributed
import pytest
from distributed.core import Status
from distributed.deploy import Cluster as DasksCluster

import dask_offload
from dask_offload import OffloadError
from dask_offload.client import rest
from dask_offload.model.spec import Fixed, Resolved
from support.jupyter import SMALL, live
from support.kernel import Kernel
from support.waiting import wait_for


def test_it_has_the_members_of_dasks_clusters():
    public = {name for name in dir(DasksCluster) if not name.startswith("_")}
    about_its_loop = {"loop", "sync", "called_from_running_loop"}  # ours has none
    assert public - set(dir(dask_offload.Cluster("a"))) == about_its_loop
    assert not inspect.iscoroutinefunction(dask_offload.Cluster.close)


@pytest.mark.parametrize(
    ("method", "arguments", "scaling"),
    [
        ("scale", {"cores": 9}, {"jobs": 3}),
        ("scale", {"memory": "20 GB"}, {"jobs": 3}),
        ("scale", {"jobs": 5, "cores": 4}, {"jobs": 5}),
        ("adapt", {"maximum_cores": 9, "wait_count": 3}, {"minimum": 0, "maximum": 2}),
        ("adapt", {"minimum_memory": "9g", "maximum_jobs": 4}, {"minimum": 2, "maximum": 4}),
    ],
)
def test_it_scales_by_cores_and_memory(monkeypatch, method, arguments, scaling):
    job = Resolved(
        name="a", kind="slurm", cores=4, memory=8 * 2**30, workers_per_job=2, scaling=Fixed(jobs=1)
    )
    cluster, sent = dask_offload.Cluster("a"), []
    monkeypatch.setattr(cluster, "_resolved", lambda pool: job)
    monkeypatch.setattr(cluster, "_call", lambda _, body: sent.append(body["scaling"]))
    getattr(cluster, method)(**arguments)
    assert sent == [{"mode": "fixed" if method == "scale" else "adaptive", **scaling}]


@pytest.mark.parametrize("scaling", [-1, 1.5, True, "some", "1:"])
def test_a_bad_scaling_is_named(scaling):
    with pytest.raises(OffloadError, match=r"scaling: .* neither a number of jobs"):
        dask_offload.create("a", scaling=scaling)


def test_a_script_sees_none_of_our_frames(monkeypatch):
    monkeypatch.setattr(rest, "_socket_paths", list)
    for call in (dask_offload.clusters, lambda: dask_offload.Cluster("a").state):
        with pytest.raises(OffloadError) as caught:
            call()
        shown = "".join(traceback.format_exception(caught.value))
        ours = shown.count(f"{Path(dask_offload.__file__).parent}/")
        assert ours == (0 if sys.version_info >= (3, 11) else 1)


def test_it_is_used_and_closed_as_dasks_clusters_are(jupyter, slurm):
    with dask_offload.create("a", kind="slurm", scaling="0:1", **SMALL) as cluster:
        with distributed.Client(cluster) as client:
            client.wait_for_workers(1)
            assert client.submit(abs, -1).result() == 1
            assert cluster.get_client() is client
        assert cluster.status == Status.running  # closing a client never stops one
        (job,) = slurm.jobs()
        assert cluster.observed == cluster.requested == {f"{job.id}-0"}
        (address,) = cluster.scheduler_info["workers"]
        assert "Start worker at" in cluster.get_logs()[address]
        assert "#SBATCH" in cluster.job_script()
        with dask_offload.create("a", kind="slurm", scaling=1, **SMALL) as same:
            assert (same, same.spec.scaling) == (cluster, Fixed(jobs=1))
        assert [each["id"] for each in live(jupyter.get("a"))] == [job.id]
        plain = distributed.Client(cluster)
    assert (cluster.status, slurm.jobs()) == (Status.closed, [])
    wait_for(lambda: plain.status == "closed", "the client to give up")
    with pytest.raises(OffloadError, match="a is stopped"):
        distributed.Client(cluster)

    cluster.scale(0)
    with cluster.get_client() as client:
        assert (client.cluster, cluster.state) == (cluster, "running")
    closing = cluster.close()
    assert cluster.state == "stopped"
    assert asyncio.run(closing) is None


def test_a_future_of_elsewhere_is_refused_by_its_cause(jupyter):
    jupyter.create("a", "local")
    jupyter.create("b", "local", jobs=0)
    with dask_offload.connect("b") as other, dask_offload.connect("a") as client:
        future, array = client.submit(abs, -1), dask.array.ones(4).persist()
        with pytest.raises(OffloadError, match="is of the cluster a, so b cannot use it"):
            other.submit(sum, [future])
        with pytest.raises(concurrent.futures.CancelledError, match="that b does not have"):
            other.compute(array.sum()).result()
        early = other.submit(abs, -2)
        other.cluster.stop()
        with pytest.raises(OffloadError, match="b has stopped"):
            early.result()
        with dask_offload.connect("b") as later:
            for use in (later.gather, lambda futures: later.map(abs, futures)):
                with pytest.raises(OffloadError, match="is of an earlier start of b"):
                    use([early])
    with pytest.raises(OffloadError, match="client of a that has been closed"):
        future.result()


def test_in_a_kernel_errors_and_notes_are_one_sentence_and_close_is_done(jupyter):
    jupyter.create("a", "local")
    with Kernel(jupyter) as kernel:
        kernel.run("import dask_offload; client = dask_offload.connect('a')")
        wrong = kernel.start("dask_offload.connect('nope')").finish()
        assert wrong.error == "OffloadError: There is no cluster named 'nope'."

        loop = "for _ in range(4): client.submit(abs, -1{}).result()"
        assert kernel.cell(loop.format("")).stderr.count("pure=False") == 1
        for chosen in (", pure=False", ", pure=True"):
            assert kernel.cell(loop.format(chosen)).stderr == ""

        closed = kernel.cell("client.cluster.close()")
        assert (closed.value, closed.stderr, jupyter.get("a")["state"]) == (None, "", "stopped")
        kernel.run("await client.cluster.close()")
        stopped = kernel.start("client.submit(abs, -2).result()").finish()
        assert stopped.error.startswith("OffloadError: a has stopped.")
