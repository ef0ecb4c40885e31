"""One remote kernel's process: start it, follow it, signal it and end it. Runs in the launcher."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from ..protocol.cells import Interrupted, KernelStart, KernelState
from ..protocol.server import json_line
from ..protocol.wire import Message, decode, encode, with_op

_BOOT = Path(__file__).with_name("kernel_boot.py")
_LINE_BYTES = 2**24
_LAST_BYTES = 2**16
# Slurm signals all of a job's processes, and the kernel may just be the first to go.
_JOB_END_SECONDS = 1.5
_OF_A_JOBS_END = (signal.SIGTERM, signal.SIGKILL, signal.SIGUSR2)  # the last is LSF's


class KernelProcess:
    """It leads a session of its own, so a signal reaches its children as it does in Jupyter."""

    def __init__(
        self,
        variables: dict[str, str],
        host: str,
        scheduler: str,
        certificate: str | None,
        key: str | None,
    ) -> None:
        self.instance, self.secret = secrets.token_hex(8), secrets.token_hex(16)
        self.state = KernelState()
        self.is_connected = False
        self._cause: str | None = None
        self._link, theirs = socket.socketpair()
        (out, out_end), (err, err_end), log = os.pipe(), os.pipe(), os.dup(2)
        self._pipes = out, err
        with contextlib.ExitStack() as ours_no_longer:
            for descriptor in (out_end, err_end, log):
                ours_no_longer.callback(os.close, descriptor)
            ours_no_longer.enter_context(theirs)
            listener = ours_no_longer.enter_context(socket.create_server((host, 0)))
            self.address: tuple[str, int] = host, listener.getsockname()[1]
            lib = str(Path(__file__).parents[2])
            descriptors = listener.fileno(), out, err, log
            start = KernelStart(self.secret, *descriptors, certificate, key, scheduler, lib)
            self._link.sendall(json_line(encode(start)))
            self._process = subprocess.Popen(
                [sys.executable, "-u", str(_BOOT), str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=out_end,
                stderr=err_end,
                pass_fds=(theirs.fileno(), *descriptors),
                env=variables,
                start_new_session=True,
            )
        self._measured = psutil.Process(self._process.pid)
        self._writer: asyncio.StreamWriter | None = None

    async def follow(self) -> tuple[str, str]:
        """Until it has ended. Returns the cause, and its last output."""
        reader, self._writer = await asyncio.open_connection(sock=self._link, limit=_LINE_BYTES)
        listening = asyncio.create_task(self._listen(reader))
        try:
            # Not the end of the link alone, which a child that it forked would hold open.
            while (code := self._process.poll()) is None:
                await asyncio.wait([listening], timeout=0.2)
                await asyncio.sleep(0.01)
            await asyncio.wait([listening], timeout=0.2)  # for its last lines
        finally:
            listening.cancel()
            self._writer.close()
            self._kill_tree()
        words = "".join(map(_rest_of, self._pipes))
        if not (self._cause or self.state.farewell) and -code in _OF_A_JOBS_END:
            await asyncio.sleep(_JOB_END_SECONDS)
        return self._cause or self.state.farewell or _cause_of(code), words

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with contextlib.suppress(OSError, ValueError):
            async for line in reader:
                # A command or a path may not be UTF-8, and the scheduler's link takes nothing else.
                text = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
                self.state, self.is_connected = decode(KernelState, json.loads(text)), True

    def tell(self, message: Message) -> None:
        if self._writer and not self._writer.is_closing():
            self._writer.write(json_line(with_op(message)))

    @property
    def is_ending(self) -> bool:
        return bool(self._cause or self.state.farewell) or self._process.poll() is not None

    def memory(self) -> int:
        """What it has to itself: the libraries and files that it maps can be dropped."""
        try:
            memory = self._measured.memory_info()
        except psutil.Error:
            return 0
        return int(memory.rss - getattr(memory, "shared", 0))

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            if self._process.poll() is None:
                os.killpg(self._process.pid, signal.SIGINT)
                self.tell(Interrupted())

    def kill(self, cause: str) -> None:
        self._cause = cause
        self._kill_tree()

    def _kill_tree(self) -> None:
        with contextlib.suppress(psutil.Error):
            for child in self._measured.children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    child.kill()
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)


def _rest_of(pipe: int) -> str:
    os.set_blocking(pipe, False)
    with open(pipe, "rb", buffering=0) as file:
        return (file.read() or b"")[-_LAST_BYTES:].decode(errors="replace")


def _cause_of(code: int) -> str:
    if code == -signal.SIGKILL:
        return "was killed, which most often means that the job ran out of memory"
    return f"crashed ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
