"""What `torchrun` gives its processes: their variables, and the store at which they meet.

`Meetings` runs in a launcher, and `meeting` in the scheduler. Left to itself, rank 0 would serve
that store on every address of its node. So the launcher binds the socket, and hands it to a
process that imports torch, but only once a rank dials it.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from ..gpus.devices import Devices
from ..network import LOOPBACK, interface_of
from ..protocol.jobs import CloseMeeting, Meeting, OpenMeeting, Rank, ServeMeeting
from .job import Job
from .link import Handlers
from .shares import Share

_BACKLOG = 4096
# Some releases take a socket only for their older server.
_STORE = """\
import sys
from torch.distributed import TCPStore
host, port, listener = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
options = dict(is_master=True, wait_for_workers=False, master_listen_fd=listener)
try:
    store = TCPStore(host, port, **options)
except (RuntimeError, ValueError):
    store = TCPStore(host, port, use_libuv=False, **options)
sys.stdin.read()
"""


@contextlib.asynccontextmanager
async def meeting(
    job: Job, ranks: Sequence[Rank], python: str | None = None, env: Mapping[str, str] | None = None
) -> AsyncIterator[tuple[Meeting, asyncio.Future[str]]]:
    """Where those ranks meet, and a future with a sentence, should that place fail.

    `python` has their PyTorch, with `env`. By default it is the cluster's. Raises OSError.
    """
    link, key = job.link_of(ranks[0].share), secrets.token_hex(8)

    async def serve() -> str:
        try:
            return await link.ask(ServeMeeting(key, python, dict(env or {})))
        except OSError as error:
            return f"The ranks cannot meet: {error}."

    with contextlib.ExitStack() as afterwards:
        afterwards.callback(link.tell, CloseMeeting(key))
        place = await link.ask(OpenMeeting(key, on_one_node=ranks[0].groups == 1))
        failure = asyncio.create_task(serve())
        afterwards.callback(failure.cancel)
        yield place, failure


class Meetings:
    """`host` is this node's address on the cluster's network."""

    def __init__(self, host: str, shares: Sequence[Share]) -> None:
        self._host, self._shares = host, shares
        self._listeners: dict[str, socket.socket] = {}
        self._serving: dict[str, asyncio.Task[str]] = {}
        self.handlers: Handlers = {
            OpenMeeting: self._open,
            ServeMeeting: self._serve,
            CloseMeeting: self._close,
        }

    def variables(self, rank: Rank, place: Meeting) -> dict[str, str]:
        """To lay over the job's own, for a rank of this node."""
        own = self._shares[rank.share].variables
        numbers = {
            "RANK": rank.rank,
            "LOCAL_RANK": rank.local_rank,
            "GROUP_RANK": rank.group_rank,
            "ROLE_RANK": rank.rank,
            "WORLD_SIZE": rank.world_size,
            "LOCAL_WORLD_SIZE": rank.local_world_size,
            "GROUP_WORLD_SIZE": rank.groups,
            "ROLE_WORLD_SIZE": rank.world_size,
            "MASTER_PORT": place.port,
            "TORCHELASTIC_RESTART_COUNT": 0,
            "TORCHELASTIC_MAX_RESTARTS": 0,
        }
        return {
            **own,
            **(Devices.inherited(own).showing(rank.devices) if rank.devices else {}),
            **{name: str(number) for name, number in numbers.items()},
            "ROLE_NAME": "default",
            "MASTER_ADDR": place.host,
            "TORCHELASTIC_RUN_ID": place.key,  # Lightning then prefers these to a job's own
            "TORCHELASTIC_USE_AGENT_STORE": "True",
        }

    def defaults(self, rank: Rank) -> dict[str, str]:
        """To lay under the job's own variables, since a site or a user may know better."""
        defaults = {"TORCH_NCCL_ASYNC_ERROR_HANDLING": "1"}
        if name := interface_of(LOOPBACK if rank.groups == 1 else self._host):
            defaults |= {"GLOO_SOCKET_IFNAME": name, "TP_SOCKET_IFNAME": name}
            defaults["NCCL_SOCKET_IFNAME"] = f"={name}"  # or it is a prefix
        return defaults

    def _open(self, order: OpenMeeting) -> Meeting:
        host = LOOPBACK if order.on_one_node else self._host
        listener = self._listeners[order.key] = socket.create_server((host, 0), backlog=_BACKLOG)
        return Meeting(order.key, host, listener.getsockname()[1])

    async def _serve(self, order: ServeMeeting) -> str:
        with self._listeners.pop(order.key) as listener:
            store = self._serving[order.key] = asyncio.create_task(_keep_store(listener, order))
            await asyncio.wait([store])
        return "" if store.cancelled() else store.result()

    def _close(self, order: CloseMeeting) -> None:
        if listener := self._listeners.pop(order.key, None):
            listener.close()
        if store := self._serving.pop(order.key, None):
            store.cancel()


async def _until_dialled(listener: socket.socket) -> None:
    loop, dialled = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener, dialled.set)
    try:
        await dialled.wait()
    finally:
        loop.remove_reader(listener)


async def _keep_store(listener: socket.socket, order: ServeMeeting) -> str:
    """Until it is cancelled. Returns why the store has ended before that."""
    await _until_dialled(listener)
    python, descriptor = order.python or sys.executable, listener.fileno()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    store = await asyncio.create_subprocess_exec(
        *(python, "-c", _STORE, *map(str, listener.getsockname()), str(descriptor)),
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=[descriptor],
        cwd="/",  # where no file of the user's is taken for a module
        env={**os.environ, "PATH": path, **order.env},
    )
    assert store.stderr
    try:
        words = b""
        while more := await store.stderr.read(4096):
            words = (words + more)[-4096:]
        code = await store.wait()
    finally:
        with contextlib.suppress(ProcessLookupError):
            store.kill()
    lines = words.decode(errors="replace").strip().splitlines()
    cause = lines[-1][:300] if lines and code > 0 else "it was killed"
    return (
        f"PyTorch's store, at which the ranks meet, has ended: {cause}. "
        f"It runs in {python}, which needs torch 2.1 or newer."
    )
