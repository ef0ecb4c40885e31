"""Which GPUs a job takes at a site that only counts them."""

import os
import secrets
from types import SimpleNamespace

import pytest
from kinds import OTHERS, QUEUES, on

import dask_offload
from dask_offload.batch.kinds import batch_system_of
from dask_offload.runtime.gpus import readers
from dask_offload.runtime.gpus.devices import Devices

pytestmark = pytest.mark.slow  # a claim binds a socket
CUDA = "CUDA_VISIBLE_DEVICES"


def rows(*used):
    """As nvidia-smi has them. Claims last as long as this process, so each node has new GPUs."""
    uuids = (f"GPU-{secrets.token_hex(8)}" for _ in used)
    return "\n".join(f"{n}, {next(uuids)}, 0, {mib}, 15360, T4" for n, mib in enumerate(used))


@pytest.fixture
def node(monkeypatch):
    def with_memory_in_use(*mebibytes):
        answer = rows(*mebibytes)
        monkeypatch.setattr(readers, "_ask", lambda *_: answer)

    return with_memory_in_use


def taken(gpus, kind="pbs", **environment):
    counts = batch_system_of(kind).may_only_count_gpus
    launch = SimpleNamespace(local=False, gpus=gpus, may_only_count_gpus=counts)
    return Devices.of_job(launch, environment).names


@pytest.mark.parametrize("kind", QUEUES)
def test_a_job_avoids_the_gpus_in_use_except_on_slurm(node, kind):
    node(9000, 3, 400, 5)
    assert taken(2, kind) == (["1", "3"] if kind in OTHERS else ["0", "1"])


def test_jobs_share_a_gpu_only_once_none_is_left(node):
    node(1, 9000, 4, 7)
    assert [taken(1), taken(2), taken(2)] == [["3"], ["0", "2"], ["1", "3"]]


def test_gpus_that_are_named_or_fenced_in_are_taken_as_they_are(node):
    node(9000, 0)
    assert taken(1, **{CUDA: "0"}) == ["0"]
    assert [taken(2), taken(2)] == [["0", "1"]] * 2
    node()
    assert taken(1) == ["0"]


@on("pbs")
def test_two_clusters_on_one_node_get_a_free_gpu_each(server, kind, tmp_path):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{rows(0, 0, 9000)}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    prologue = [f"unset {CUDA}", f'export PATH="{tmp_path}:$PATH"']
    seen = []
    for name in "ab":
        server.create(name, kind, jobs=1, gpus=1, prologue=prologue)
        server.until_workers(name, 1)
        with dask_offload.connect(name) as client:
            seen += client.run(os.getenv, CUDA).values()
    assert seen == ["1", "0"]
