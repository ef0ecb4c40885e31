"""One holder at a time, on each kind of file system, and a journal that loses no line."""

import contextlib
import errno
import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dask_offload.manager.store import Store
from dask_offload.runtime import locks
from dask_offload.runtime.runs.journal import Journal
from support.file_systems import KINDS, age_claims, on_host

REQUEST = {"name": "a", "cwd": "/", "logs": "/", "command": ["true"]}

# It answers each line of Python with that line's value, or with its error.
PERSON = f"""
import sys
from pathlib import Path
from dask_offload.runtime import locks
from dask_offload.runtime.runs import journal

path = Path(sys.argv[1])
book = journal.Journal(path)

def stage(name, times):
    return [book.stage([{{**{REQUEST}, "name": name}}])[0].id for _ in range(times)]

def hold(runs):
    print("holding", flush=True)
    input()
    return {{1: {{"name": "late"}}}}

for line in sys.stdin:
    try:
        print(eval(line), flush=True)
    except OSError as error:
        print(error.strerror, flush=True)
"""


class Person:
    def __init__(self, process):
        self.process = process

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)

    def hear(self):
        return self.process.stdout.readline().strip()

    def ask(self, line):
        self.tell(line)
        return self.hear()

    def takes_it(self):
        return self.ask("bool(lock := locks.take(path))") == "True"

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def on(tmp_path):
    """`on(host, kind)` is a new process there, which knows the file `tmp_path / "runs"`."""
    with contextlib.ExitStack() as stack:

        def start(host, kind):
            process = subprocess.Popen(
                [sys.executable, "-c", PERSON, tmp_path / "runs"],
                env=os.environ | on_host(tmp_path, host, kind),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return Person(process)

        yield start


def names_in(tmp_path):
    journal = Journal(tmp_path / "runs")
    with journal.reading() as runs:
        assert journal.damaged == []
        assert list(runs) == list(range(1, len(runs) + 1))
        return sorted(run.name for run in runs.values())


def write_side_by_side(*writers):
    for name, writer in zip("ab", writers, strict=True):
        writer.tell(f"len(set(stage({name!r}, 20)))")
    assert [writer.hear() for writer in writers] == ["20", "20"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_killed_holder_is_replaced_at_once_on_its_host_and_later_on_another(on, tmp_path, kind):
    holder, near, far = on("login1", kind), on("login1", kind), on("login2", kind)
    assert [each.takes_it() for each in (holder, near, far)] == [True, False, False]
    holder.kill()
    assert [each.takes_it() for each in (far, near)] == [False, True]
    near.kill()
    age_claims(tmp_path, 100)
    assert not far.takes_it()
    age_claims(tmp_path, 21)
    assert far.takes_it()


@pytest.mark.parametrize("kind", ["Lustre", "GPFS"])
def test_a_stopped_holder_keeps_it_on_its_host_and_learns_when_another_has_it(on, tmp_path, kind):
    holder, near, far = on("login1", kind), on("login1", kind), on("login2", kind)
    assert holder.takes_it()
    age_claims(tmp_path, 121)
    assert (holder.ask("lock.renew()"), far.takes_it()) == ("True", False)
    holder.process.send_signal(signal.SIGSTOP)
    age_claims(tmp_path, 121)
    assert [near.takes_it(), far.takes_it()] == [False, True]
    holder.process.send_signal(signal.SIGCONT)
    assert holder.ask("lock.renew(), lock.release()") == "(False, None)"
    assert (far.ask("lock.renew()"), near.takes_it()) == ("True", False)


@pytest.mark.parametrize("kind", ["NFS without lockd", "GPFS"])
def test_two_writers_lose_no_line_after_the_holder_is_killed(on, tmp_path, kind):
    holder, *writers = on("login1", kind), on("login1", kind), on("login2", kind)
    assert (holder.ask("stage('first', 1)"), holder.ask("book.change(hold)")) == ("[1]", "holding")
    for writer in writers:
        assert not writer.takes_it()
    holder.kill()
    write_side_by_side(*writers)
    assert names_in(tmp_path) == [*"a" * 20, *"b" * 20, "first"]


def test_a_writer_that_was_stopped_and_replaced_writes_nothing(on, tmp_path):
    holder, *writers = (on(f"login{number}", "GPFS") for number in (1, 2, 3))
    assert (holder.ask("stage('first', 1)"), holder.ask("book.change(hold)")) == ("[1]", "holding")
    holder.process.send_signal(signal.SIGSTOP)
    assert names_in(tmp_path) == ["first"]  # a reader does not wait for it
    writers[0].ask("setattr(journal, '_LOCK_PATIENCE', 0)")
    assert writers[0].ask("stage('early', 1)") == "Another process keeps it locked"
    writers[0].ask("setattr(journal, '_LOCK_PATIENCE', 60)")
    age_claims(tmp_path, 121)
    write_side_by_side(*writers)
    holder.process.send_signal(signal.SIGCONT)
    assert holder.ask("") == "Another host has taken over its lock"
    assert names_in(tmp_path) == [*"a" * 20, *"b" * 20, "first"]


def test_it_and_the_plain_flock_of_the_release_exclude_each_other(tmp_path):
    with (tmp_path / "lock").open("w") as released:
        with locks.take(tmp_path / "lock"), pytest.raises(BlockingIOError):
            fcntl.flock(released, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(released, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert locks.take(tmp_path / "lock") is None
    assert [path.name for path in tmp_path.iterdir()] == ["lock"]


def fail_with(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def test_at_a_full_quota_it_is_given_without_a_claim_which_comes_later(on, tmp_path, monkeypatch):
    far = on("login2", "Lustre")
    assert far.takes_it()
    with monkeypatch.context() as full:
        full.setattr(fcntl, "flock", fail_with(errno.ENOSYS))
        full.setattr(Path, "mkdir", fail_with(errno.EDQUOT))
        assert locks.take(tmp_path / "runs") is None
        far.ask("lock.release()")
        with pytest.raises(OSError, match="quota"):  # nothing would keep two writers apart
            Journal(tmp_path / "runs").stage([REQUEST])
        lock = locks.take(tmp_path / "runs")
        assert lock.renew() and not lock.has_claim
    with lock:
        assert lock.renew() and not far.takes_it()


def test_a_line_is_damaged_only_once_nobody_writes_it(tmp_path, monkeypatch):
    journal, reader = Journal(tmp_path / "runs"), Journal(tmp_path / "runs")
    journal.stage([REQUEST])
    with locks.take(journal.path), journal.path.open("a") as file:
        print('{"format":1,"sta', end="", file=file, flush=True)
        with reader.reading() as runs:
            assert (list(runs), reader.damaged) == ([1], [])
    monkeypatch.setattr(os, "open", fail_with(errno.EROFS))
    with reader.reading() as runs:
        assert (list(runs), reader.damaged) == ([1], [2])


def test_a_server_that_has_lost_a_cluster_no_longer_writes_its_record(tmp_path, monkeypatch):
    store = Store(tmp_path)
    with store.lock("a"):
        store.save("a", "ours")
        (claim,) = tmp_path.rglob("*.claim/*")
        claim.unlink()
        monkeypatch.setattr(locks, "RENEW_SECONDS", -1)
        with pytest.raises(OSError, match="taken it over"):
            store.save("a", "late")
    assert (store.folder("a") / "record.json").read_text() == "ours"
