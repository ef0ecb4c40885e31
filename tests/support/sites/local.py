"""This machine, as the tests of every system see a site. A job is its first process."""

import contextlib
import os
import secrets
import signal
import subprocess

import psutil

from .site import Job, Site


class Local(Site):
    kind, name, submit, lister = "local", "Local", None, None

    def __enter__(self):
        self.env, self._others = {"TEST_SITE": secrets.token_hex(8)}, []
        return self

    def __exit__(self, *_):
        for other in self._others:
            other.kill()
            other.wait()

    def jobs(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                env = process.environ()
                is_first = env.get("DASK_OFFLOAD_JOB") == str(process.pid) or "TEST_JOB" in env
                if is_first and self.env.items() <= env.items():
                    found.append(Job(str(process.pid), env.get("TEST_JOB", "")))
        return found

    def cancel(self, *ids):
        for each in ids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(each), signal.SIGTERM)

    def submit_other(self, name):
        env = os.environ | self.env | {"TEST_JOB": name}
        self._others.append(subprocess.Popen(["sleep", "600"], env=env))
        return str(self._others[-1].pid)
