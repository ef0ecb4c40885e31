"""Sites whose commands stand in for those of PBS and LSF, which cannot be installed.

Each command hands its arguments to a daemon, which really runs the jobs' scripts.
"""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

from ..daemons import Daemons
from ..waiting import wait_for
from .site import Job, Site

CLIENT = """\
#!{python} -IS
import json, os, socket, sys
name = os.path.basename(sys.argv[0])
script = sys.stdin.read() if name in ("qsub", "bsub") else ""
with socket.socket(socket.AF_UNIX) as daemon:
    daemon.connect("{folder}/socket")
    daemon.sendall(json.dumps([name, sys.argv[1:], script, dict(os.environ)]).encode() + b"\\n")
    code, out, err = json.load(daemon.makefile())
sys.stdout.write(out), sys.stderr.write(err), sys.exit(code)
"""


class StandIn(Site):
    """Two nodes of 8 cores, the second with GPUs, and the queues main, gpu and retired."""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.folder = folder = Path(tempfile.mkdtemp(prefix=f"{self.kind}-", dir="/tmp"))
            daemons = Daemons(folder)
            stack.callback(daemons.close)
            (folder / "commands").mkdir()
            client = CLIENT.format(python=sys.executable, folder=folder)
            for name, text in {
                **dict.fromkeys((*self.commands, "dump"), client),
                **self.own,
            }.items():
                (folder / "commands" / name).write_text(text)
                (folder / "commands" / name).chmod(0o755)
            self.env = {"PATH": f"{folder / 'commands'}:{os.environ['PATH']}"}
            words = [sys.executable, "-m", f"support.sites.{self.kind}", str(folder)]
            daemons.start("daemon", words, {"PYTHONPATH": str(Path(__file__).parents[2])})
            wait_for(lambda: daemons.check() or (folder / "ready").exists(), "the stand-in")
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def jobs(self):
        return [Job(*job) for job in json.loads(self.run("dump"))]


class Pbs(StandIn):
    kind, name, submit, lister = "pbs", "PBS", "qsub", "qselect"
    bad_directive = "-l nope=1"
    commands = ("qsub", "qstat", "qselect", "qdel", "pbsnodes")
    # A task gets the job's own variables, and none that its script has set.
    own = {  # noqa: RUF012
        "pbsdsh": '#!/bin/sh\n[ "$1 $3" = "-n --" ] || exit 2\nshift 3; cd /\n'
        'env -i PATH=/usr/bin:/bin PBS_JOBID="$PBS_JOBID" "$@"; exit 0\n'
    }

    def cancel(self, *ids):
        self.run("qdel", *ids)

    def submit_other(self, name):
        return self.run("qsub", "-h", "-N", name).partition(".")[0]


class Lsf(StandIn):
    kind, name, submit, lister = "lsf", "LSF", "bsub", "bjobs"
    bad_directive = '-R "nope["'
    commands = ("bsub", "bjobs", "bkill", "bqueues", "bhosts", "bmgroup", "lshosts")
    own = {  # noqa: RUF012
        "blaunch": '#!/bin/sh\n[ "$1 $2 $3" = "-z gpu1 -no-shell" ] || exit 255\n'
        'shift 3; exec "$@"\n'
    }

    def cancel(self, *ids):
        self.run("bkill", *ids)

    def submit_other(self, name):
        return self.run("bsub", "-H", "-J", name).partition("<")[2].partition(">")[0]
