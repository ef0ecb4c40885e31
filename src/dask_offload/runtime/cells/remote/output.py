"""Pass on all that the remote kernel prints, logs and shows, in order. Runs there.

Its two streams are pipes, so C code and child processes are heard as well. The job's log gets the
text too. One thread does the sending, where an interrupt cannot cut a message in two.
"""

from __future__ import annotations

import codecs
import contextlib
import ctypes
import fcntl
import logging
import os
import queue
import select
import sys
import threading
import time

from ...protocol.cells import KernelStart
from ..channel import Channel, pickled
from ..dialogue import Logged, Text
from ..state.handlers import FOR_HANDLER
from ..transcript import Writer

_PIPE_BYTES = 2**20
_GATHER_SECONDS = 0.005  # or a loop that prints would send a message a word
_RECORD_FIELDS = ("name", "levelno", "levelname", "pathname", "filename", "module", "lineno")
_libc = ctypes.CDLL(None)


class Output:
    """Takes over the process's streams, and the log records that no handler takes."""

    def __init__(self, channel: Channel, start: KernelStart) -> None:
        self._channel, self._log, self._pid = channel, start.log, os.getpid()
        self._pipes = {start.stdout: "stdout", start.stderr: "stderr"}
        self._decoders = {p: codecs.getincrementaldecoder("utf-8")("replace") for p in self._pipes}
        self._waiting: queue.SimpleQueue[tuple[bytes, threading.Event]] = queue.SimpleQueue()
        self._woken, self._wake = os.pipe()
        for pipe in (*self._pipes, self._woken):
            os.set_blocking(pipe, False)
            os.set_inheritable(pipe, False)
            with contextlib.suppress(AttributeError, OSError):  # only Linux can, within a quota
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
        self.transcript: Writer | None = None
        logging.lastResort = _LastResort(self)
        self._thread = threading.Thread(target=self._pass_on, daemon=True, name="offload")
        self._thread.start()

    @property
    def is_forked(self) -> bool:
        return os.getpid() != self._pid

    def flush(self) -> None:
        self.send(None)

    def send(self, message: object, *, wait: bool = True) -> None:
        """After all that has been printed so far. Without `wait`, signal handlers may call it."""
        if self.is_forked:
            return
        if wait:
            _libc.fflush(None)
        self._waiting.put((pickled(message), sent := threading.Event()))
        os.write(self._wake, b"!")
        if wait and threading.current_thread() is not self._thread:
            sent.wait()

    def _pass_on(self) -> None:
        while True:
            if self._woken not in select.select([*self._pipes, self._woken], [], [])[0]:
                self._send_text()
                select.select([self._woken], [], [], _GATHER_SECONDS)
                continue
            os.read(self._woken, 1)
            data, sent = self._waiting.get()
            self._send_text()
            self._send(data)
            sent.set()

    def _send(self, data: bytes) -> None:
        if transcript := self.transcript:
            transcript.add(data)
        self._channel.send_bytes(data)

    def _send_text(self) -> None:
        for pipe, stream in self._pipes.items():
            with contextlib.suppress(BlockingIOError):
                if not (data := os.read(pipe, _PIPE_BYTES)):
                    time.sleep(_GATHER_SECONDS)  # the cell has closed it
                elif text := self._decoders[pipe].decode(data):
                    self._send(pickled(Text(stream, text)))
                self.write_log(data)

    def write_log(self, data: bytes) -> None:
        with contextlib.suppress(OSError):
            os.write(self._log, data)


class _LastResort(logging.Handler):
    """Hands records to the notebook, whose own handlers decide how they look."""

    is_for_the_notebook = True

    def __init__(self, output: Output) -> None:
        super().__init__()
        self._output = output

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
        except Exception:
            self.handleError(record)
            return
        if not self._output.is_forked:
            self._output.write_log(f"{text}\n".encode(errors="backslashreplace"))
            fields = {name: getattr(record, name) for name in (*_RECORD_FIELDS, "funcName")}
            fields[FOR_HANDLER] = getattr(record, FOR_HANDLER, None)
            self._output.send(Logged({**fields, "msg": text}))
        elif record.levelno >= logging.WARNING:
            print(text, file=sys.stderr)
