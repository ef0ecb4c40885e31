"""A pytest plugin that sorts the tests into quick and slow, and holds the quick ones to it.

A test is slow if it has the marker `slow`, or if it uses the `slurm` fixture, as the fixtures that
give a server do. Any other test fails once it calls Slurm, installs packages, listens on a socket,
or starts a cluster, kernel, server or browser.
"""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

SLOW_FIXTURE = "slurm"
SLOW_PROGRAMS = (
    *("sacct", "sacctmgr", "salloc", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun"),
    *("munged", "slurmctld", "slurmd", "slurmdbd"),
    *("apt-get", "chromium", "jupyter", "micromamba", "npm", "pip", "uv"),
)
SLOW_COMMAND = re.compile(
    r"run_module\('jupyter_server|playwright/driver|\b(boot|standby|daemons)\.py"
    r"|-m (jupyter\w*|ipykernel\w*|distributed\S*|pip|uv)\b"
    r"|\bdask (scheduler|worker|offload serve)\b"
)
ADVICE = "A quick test may not {}. Mark it with @pytest.mark.slow."


class _Guard:
    """Sees, through Python's audit events, what the test process itself starts."""

    def __init__(self):
        self.offences = None  # a list while a quick test runs
        self.scratch = None

    def audit(self, event, arguments):
        if self.offences is None:
            return
        if event == "socket.bind":
            self._refuse(f"listen on {arguments[1]}")
        elif event in ("subprocess.Popen", "os.posix_spawn"):
            words = [os.fsdecode(word) for word in arguments[1]]
            if self._is_slow(words):
                self._refuse(f"run {shlex.join(words)[:200]}")

    def _is_slow(self, words):
        program = Path(shutil.which(words[0]) or words[0])
        # A test may write a script of its own under such a name.
        if program.name in SLOW_PROGRAMS and not program.is_relative_to(self.scratch):
            return True
        # A whole script may mention what it never runs.
        return bool(SLOW_COMMAND.search(" ".join(word for word in words if "\n" not in word)))

    def _refuse(self, offence):
        self.offences.append(offence)
        pytest.fail(ADVICE.format(offence))

    def watch(self, item):
        if item.get_closest_marker("slow"):
            return (yield)
        self.offences = offences = []
        try:
            result = yield
        finally:
            self.offences = None
        if offences:  # the code under test has swallowed the failure
            pytest.fail(ADVICE.format(offences[0]))
        return result


_guard = _Guard()


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of `make test-quick`")
    sys.addaudithook(_guard.audit)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURE in item.fixturenames:
            item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    return (yield from _guard.watch(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    return (yield from _guard.watch(item))


@pytest.fixture(scope="session", autouse=True)
def _stand_ins(tmp_path_factory):
    """A folder of scripts, named like the slow programs, that note a call and fail."""
    _guard.scratch = tmp_path_factory.getbasetemp()
    folder = tmp_path_factory.mktemp("stand-ins")
    calls = shlex.quote(str(folder / "calls"))
    for name in SLOW_PROGRAMS:
        (folder / name).write_text(f'#!/bin/sh\necho "{name} $*" >>{calls}\nexit 1\n')
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture(autouse=True)
def _without_slow_programs(request, _stand_ins, monkeypatch):
    """Covers a quick test's child processes, and makes it the same with Slurm installed or not."""
    calls = _stand_ins / "calls"
    calls.unlink(missing_ok=True)
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setenv("PATH", str(_stand_ins), prepend=os.pathsep)
    yield
    if calls.exists():
        pytest.fail(ADVICE.format(f"run {calls.read_text().splitlines()[0]}"))
