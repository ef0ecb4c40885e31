import contextlib

import pytest

from support import one_loop


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def start_cluster(tmp_path, monkeypatch):
    """Its arguments are fields of `Launch`. By default a job has one worker of one core."""
    one_loop.share_a_process(monkeypatch, tmp_path)
    async with contextlib.AsyncExitStack() as stack:

        async def start(**shape):
            cluster = await stack.enter_async_context(one_loop.Cluster(tmp_path, **shape))
            await cluster.start()
            return cluster

        yield start


@pytest.fixture
async def cluster(start_cluster):
    return await start_cluster()
