"""What the tests ask of each batch system's site."""

import contextlib
import os
import shlex
import subprocess
from typing import NamedTuple

from ..waiting import wait_for


class Job(NamedTuple):
    id: str
    name: str


class Site:
    """A context manager. Any number can run side by side.

    Each has `env`, which points a process at it, `jobs()`, `cancel(*ids)`, and `submit_other(name)`
    for a held job that no cluster owns. `submit` and `lister` name two of its commands.
    """

    gpus = 2  # of the type t4, on one node

    def run(self, *command):
        """Run a command against this site and return its output. It must succeed."""
        words = [str(word) for word in command]
        done = subprocess.run(
            words,
            env=self._environment(),
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        if done.returncode:
            output = done.stdout + done.stderr
            raise RuntimeError(f"{shlex.join(words)} exited with {done.returncode}: {output}")
        return done.stdout

    def _environment(self):
        return os.environ | self.env

    def clear(self):
        def cleared():
            if jobs := self.jobs():
                with contextlib.suppress(RuntimeError):  # one has ended meanwhile
                    self.cancel(*(job.id for job in jobs))
            return not jobs

        wait_for(cleared, "an empty queue")
