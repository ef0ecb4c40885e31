"""Where ranks meet: what listens where, with real PyTorch."""

import asyncio
import os
import sys
from types import SimpleNamespace

import psutil
import pytest

from dask_offload.runtime.jobs.shares import Share
from dask_offload.runtime.jobs.torchrun import Meetings, meeting
from dask_offload.runtime.protocol.jobs import Rank

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

#: Stands for the cluster's interface. All of 127/8 is loopback.
NODE = "127.0.0.2"
SUM = """\
import sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(one := torch.ones(1))
print(int(one), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def meetings():
    return Meetings(NODE, [Share(1, 1, 0, {})])


@pytest.fixture
def job(meetings):
    """Whose launcher is this process."""

    async def ask(order):
        answer = meetings.handlers[type(order)](order)
        return await answer if asyncio.iscoroutine(answer) else answer

    link = SimpleNamespace(ask=ask, tell=lambda order: meetings.handlers[type(order)](order))
    return SimpleNamespace(link_of=lambda _: link)


def listening(among):
    sockets = (each for process in among for each in process.net_connections())
    return [tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN]


async def test_on_one_node_the_store_and_gloo_listen_on_loopback_only(meetings, job):
    ranks = [Rank(n, n, 0, 2, 2, 1, 0, []) for n in range(2)]
    earlier, processes = set(psutil.Process().children()), []
    async with meeting(job, ranks) as (place, failure):
        await asyncio.sleep(0.1)
        assert set(psutil.Process().children()) == earlier  # until a rank dials
        for rank in ranks:
            env = meetings.defaults(rank) | os.environ | meetings.variables(rank, place)
            pipes = {"stdin": -1, "stdout": -1}
            processes.append(
                await asyncio.create_subprocess_exec(sys.executable, "-c", SUM, env=env, **pipes)
            )
        lines = [await process.stdout.readline() for process in processes]
        new = set(psutil.Process().children()) - earlier
        found = listening(new)
        await asyncio.gather(*(process.communicate(b"") for process in processes))
        assert not failure.done()
    assert (lines, len(new)) == ([b"2\n"] * 2, 3)
    assert len(found) >= 3
    assert {host for host, _ in found} == {"127.0.0.1"}
    await asyncio.sleep(0.1)
    assert not (await asyncio.to_thread(psutil.wait_procs, new, timeout=60))[1]
    assert (place.host, place.port) not in listening([psutil.Process()])


async def test_on_several_it_listens_at_the_nodes_address_and_says_why_it_fails(job, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('no torch here')")
    ranks = [Rank(n, 0, n, 2, 1, 2, 0, []) for n in range(2)]
    async with meeting(job, ranks, env={"PYTHONPATH": str(tmp_path)}) as (place, failure):
        assert (NODE, place.port) in listening([psutil.Process()])
        _, writer = await asyncio.open_connection(place.host, place.port)
        assert "ImportError: no torch here" in await failure
        writer.close()
