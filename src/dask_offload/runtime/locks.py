"""One lock for any shared file system. Used by servers, the scheduler and Local jobs.

It takes `flock` where that works. But `flock` fails on NFS
without its lock daemon and on some Lustre, and covers one host only on GPFS. So a holder also makes
a claim: an empty file, named after its process, alone in the folder `<path>.claim`.

A claim is made by renaming a folder onto that one, which succeeds only while it is empty. It is
broken by removing the file by name, so two who find the same dead holder cannot undo each other.

These calls block.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import secrets
import shutil
import socket
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import psutil

#: How long a holder on another host may go without renewing its claim.
SILENT_SECONDS = 120
RENEW_SECONDS = 10

_FORMAT = "1"
_GONE = (errno.ENOENT, errno.ESTALE)
_TAKEN = (errno.ENOTEMPTY, errno.EEXIST)


class _Holder(NamedTuple):
    """The parts of a claim's name."""

    format: str
    host: str
    pids: str  # which numbering of processes: containers of one host each have their own
    pid: str
    started: str  # in seconds after boot, since pids come round again
    token: str

    @classmethod
    def this_process(cls) -> _Holder:
        pids = 0
        with contextlib.suppress(OSError):
            pids = Path("/proc/self/ns/pid").stat().st_ino
        host, started = quote(socket.gethostname(), safe=""), started_at(psutil.Process())
        return cls(_FORMAT, host, str(pids), str(os.getpid()), str(started), secrets.token_hex(8))

    @classmethod
    def named(cls, name: str) -> _Holder | None:
        parts = name.split(",")
        return cls(*parts) if len(parts) == len(cls._fields) and parts[0] == _FORMAT else None

    def is_alive(self) -> bool:
        try:
            process = psutil.Process(int(self.pid))
            same = abs(started_at(process) - int(self.started)) <= 2
            return same and process.status() != psutil.STATUS_ZOMBIE
        except (psutil.Error, ValueError):
            return False


def started_at(process: psutil.Process) -> int:
    """In seconds after the host did, which a change of the clock leaves alone."""
    boot = psutil.boot_time()  # first, or an older psutil adds the one from before such a change
    return round(process.create_time() - boot)


class Lock:
    """A lock that `take` has given. Whoever keeps it for long calls `renew` when it `is_due`."""

    def __init__(self, path: Path) -> None:
        self._descriptor: int | None = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._us = _Holder.this_process()
        self._folder = path.with_name(f"{path.name}.claim")
        self._claim = self._folder / ",".join(self._us)
        self._renewed = time.time()
        self.has_flock = self.has_claim = self.is_lost = False
        self.why_no_claim: OSError | None = None

    def __enter__(self) -> Lock:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    @property
    def is_due(self) -> bool:
        return abs(time.time() - self._renewed) > RENEW_SECONDS

    def renew(self) -> bool:
        """Show other hosts that the holder lives. False, for good, once it has been replaced."""
        if self.is_lost or self._descriptor is None:
            return False
        now = time.time()
        try:
            if self.has_claim:
                os.utime(self._claim)
            else:
                self.is_lost = not self._try_to_claim()
        except OSError as error:
            # Any other failure is the disk's, and no reason to let go of what the lock guards.
            self.is_lost = self.has_claim and error.errno in _GONE
        self._renewed = now
        return not self.is_lost

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with contextlib.suppress(OSError):
                self._claim.unlink()
                self._folder.rmdir()
            os.close(descriptor)

    def _try(self) -> bool:
        assert self._descriptor is not None
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.has_flock = True
        except BlockingIOError:
            return False
        except OSError:
            pass  # this file system has no flock
        if self._try_to_claim():
            return True
        if self.has_flock:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        return False

    def _try_to_claim(self) -> bool:
        """Whether nobody else has a claim. Ours is then made, unless it cannot be written."""
        rivals = self._rivals()
        if not all(self._is_dead(rival, time.time()) for rival in rivals):
            return False
        draft = self._folder.with_name(f".{self._folder.name}-{self._us.token}")
        try:
            draft.mkdir(mode=0o700)
            (draft / self._claim.name).touch(mode=0o600)
            # Again by the file system's own clock, in case this host's is fast.
            if not self._break(rivals, draft.stat().st_mtime):
                return False
            draft.rename(self._folder)
        except OSError as error:
            if not self._claim.exists():  # NFS may repeat a rename, and fail the second time
                self.why_no_claim = error
                return error.errno not in _TAKEN and self._break(self._rivals(), time.time())
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        self.has_claim = True
        return True

    def _rivals(self) -> list[Path]:
        try:
            return list(self._folder.iterdir())
        except OSError as error:
            if error.errno in _GONE:
                return []
            raise

    def _break(self, claims: list[Path], now: float) -> bool:
        if not all(self._is_dead(claim, now) for claim in claims):
            return False
        for claim in claims:
            with contextlib.suppress(OSError):
                claim.unlink()
        with contextlib.suppress(OSError):
            self._folder.rmdir()  # only if it is empty. Not every file system renames onto one
        return True

    def _is_dead(self, claim: Path, now: float) -> bool:
        holder, us = _Holder.named(claim.name), self._us
        if holder and holder.host == us.host:
            if holder.pids == us.pids:
                # One that lives but has no flock, where we got it, failed to remove its claim.
                return not holder.is_alive() or (self.has_flock and _is_silent(claim, now))
            if self.has_flock:
                return True
        return _is_silent(claim, now)


def _is_silent(claim: Path, now: float) -> bool:
    try:
        with claim.open("rb") as file:  # NFS gives fresh dates only for a file that is opened
            return now > os.fstat(file.fileno()).st_mtime + SILENT_SECONDS
    except OSError as error:
        return error.errno in _GONE


def take(path: Path, patience: float = 0) -> Lock | None:
    """Lock the file at `path`, which is made if need be. None where another holds it for so long.

    On a full disk the lock has no claim at first, so that what frees space can still be done.
    """
    give_up, pause = time.monotonic() + patience, 0.002
    with contextlib.ExitStack() as undo:
        lock = undo.enter_context(Lock(path))
        while not lock._try():
            if time.monotonic() >= give_up:
                return None
            time.sleep(pause := min(pause * 1.2, 0.02))
        undo.pop_all()
    return lock


def take_or_raise(path: Path, patience: float) -> Lock:
    """`take`, for a write that nothing may disturb. Raises OSError where that is not assured."""
    lock = take(path, patience)
    if lock is None:
        raise OSError(errno.EBUSY, "Another process keeps it locked", str(path))
    if lock.why_no_claim and not (lock.has_flock or lock.has_claim):
        lock.release()
        raise lock.why_no_claim
    return lock
