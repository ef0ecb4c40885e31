"""A real Slurm site on loopback, with accounting, QoS and fake GPU devices.

    python tests/support/slurm_site.py run -- COMMAND...

runs one command against a fresh site. The nodes and partitions are in slurm_config/.
"""

import argparse
import contextlib
import os
import pwd
import re
import shutil
import signal
import socket
import string
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from support.daemons import Daemons
from support.ports import listening, reserved_ports
from support.sites.site import Site
from support.waiting import wait_for

NODES = ("cpu1", "cat1", "cat2", "mig1")
LISTENERS = ("controller", "accounting", *NODES)
MOST_GPUS_ON_A_NODE = 6
PACKAGES = {
    "mariadb-install-db": "mariadb-server-core",
    "mariadbd": "mariadb-server-core",
    "munged": "munge",
    "sacctmgr": "slurm-client",
    "slurmctld": "slurmctld",
    "slurmd": "slurmd",
    "slurmdbd": "slurmdbd",
}
ACCOUNTING = (
    "add cluster sandbox",
    "add qos cheetah MaxWall=30 MaxJobsPerUser=4 MaxSubmitJobsPerUser=8 Flags=DenyOnLimit",
    "add qos lion MaxWall=1-0",
    "add qos staff",
    "add account lab,other",
    "add user {user} Account=lab",
    "modify user {user} set DefaultAccount=lab QOS=normal,cheetah,lion DefaultQOS=normal",
)
# Tests may empty PATH to hide Slurm from the product. Debian keeps the daemons in /usr/sbin.
SEARCH_PATH = os.pathsep.join([*os.get_exec_path(), "/usr/bin", "/usr/sbin"])
# These steer Slurm's commands, and are set when the tests themselves run on a Slurm site.
INHERITED_SETTING = re.compile(r"(SLURMD?|SBATCH|SRUN|SQUEUE|SINFO|SCONTROL|SCANCEL)_")


class Job(NamedTuple):
    id: str
    name: str
    state: str
    reason: str


class SlurmSite(Site):
    """A context manager. Any number of sites can run side by side, as any user."""

    def __enter__(self):
        _require_packages()
        self.user = pwd.getpwuid(os.getuid()).pw_name
        with contextlib.ExitStack() as stack:
            ports = stack.enter_context(reserved_ports(len(LISTENERS)))
            self._ports = dict(zip(LISTENERS, ports, strict=True))
            # Not TMPDIR: it can be too long for the path of a Unix socket.
            self.folder = Path(tempfile.mkdtemp(prefix="slurm-", dir="/tmp"))
            self.env = {"SLURM_CONF": str(self.folder / "slurm.conf")}
            self._daemons = Daemons(self.folder)
            stack.callback(self._daemons.close)
            try:
                self._configure()
                self._start_accounting()
                self._start_cluster()
            except (AssertionError, RuntimeError, subprocess.TimeoutExpired) as error:
                logs = self._daemons.logs()
                raise RuntimeError(f"The test Slurm did not start: {error}\n{logs}") from None
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def jobs(self):
        """The jobs in the queue, those still COMPLETING included, oldest first."""
        lines = self.run("squeue", "--noheader", "--all", "--sort=i", "--format=%i|%T|%r|%j")
        rows = (line.split("|", 3) for line in lines.splitlines())
        return [Job(job_id, name, state, reason) for job_id, state, reason, name in rows]

    def show_job(self, job_id):
        """The fields of `scontrol show job`. Slurm forgets a job 30 s after its end."""
        record = self.run("scontrol", "--oneliner", "show", "job", job_id)
        _, *parts = re.split(r"(?:^|\s+)([A-Z][\w/:]*)=", record.strip())
        return dict(zip(parts[::2], parts[1::2], strict=True))

    def clear(self):
        """Cancel every job, bring back every node, and wait until the queue is empty."""

        def cleared():
            # Looking again each time also catches a submission that was still on its way.
            if jobs := self.jobs():
                self.run("scancel", "--quiet", f"--user={self.user}")
            for node in self._nodes("down,drain,fail"):
                self.run("scontrol", "update", f"NodeName={node}", "State=RESUME")
            return not jobs and self._all_idle()

        wait_for(cleared, "an empty queue and idle nodes", timeout=120)

    @contextlib.contextmanager
    def frozen(self):
        """Hang the controller. It works through what it was sent once it is thawed."""
        controller = self._daemons.processes["slurmctld"]
        controller.suspend()
        try:
            yield
        finally:
            controller.resume()

    def preempt(self, job_id):
        """Have Slurm preempt this running job, with any other of its partition on its node.

        As on most sites, a job is requeued unless it says --no-requeue; then it ends as
        PREEMPTED. The rival job and its partition exist only during this call.
        """
        job = self.show_job(job_id)
        assert job["JobState"] == "RUNNING", f"Job {job_id} is {job['JobState']}, not RUNNING"
        home, urgent = f"PartitionName={job['Partition']}", "PartitionName=urgent"

        def evicted():
            return self.show_job(job_id)["JobState"] not in ("RUNNING", "COMPLETING")

        with contextlib.ExitStack() as undo:
            self.run("scontrol", "update", home, "PreemptMode=REQUEUE")
            undo.callback(self.run, "scontrol", "update", home, "PreemptMode=OFF")
            self.run("scontrol", "create", urgent, f"Nodes={job['NodeList']}", "PriorityTier=2")
            undo.callback(self.run, "scontrol", "delete", urgent)
            self.run("sbatch", "--partition=urgent", "--exclusive", "--mem=1", "--wrap=true")
            wait_for(evicted, f"the preemption of job {job_id}")
            self.run("scancel", "--quiet", "--partition=urgent")
            wait_for(lambda: not self.run("squeue", "-h", "-p", "urgent"), "the rival to leave")

    def _environment(self):
        own = {name: text for name, text in os.environ.items() if not INHERITED_SETTING.match(name)}
        return {**own, **self.env, "PATH": SEARCH_PATH}

    def _nodes(self, states):
        listing = self.run("sinfo", "--noheader", "--Node", f"--states={states}", "--format=%N")
        return set(listing.split())

    def _all_idle(self):
        # A suffix such as "*", not responding, fails this. A test's reservation does not.
        states = set(self.run("sinfo", "--noheader", "--Node", "--format=%t").split())
        return states - {"resv", "maint"} == {"idle"}

    def _configure(self):
        values = {f"{name}_port": port for name, port in self._ports.items()}
        values.update(folder=self.folder, user=self.user, host=socket.gethostname().split(".")[0])
        for template in Path(__file__).with_name("slurm_config").iterdir():
            text = string.Template(template.read_text()).substitute(values)
            self._write(template.name, text.encode())
        self._write("munge.key", os.urandom(128))
        for name in ("state", "dev", *(f"spool-{node}" for node in NODES)):
            (self.folder / name).mkdir()
        # A job gets CUDA_VISIBLE_DEVICES only if its GPUs' files are devices. Any device will do.
        for index in range(MOST_GPUS_ON_A_NODE):
            (self.folder / f"dev/gpu{index}").symlink_to(os.devnull)

    def _write(self, name, content):
        (self.folder / name).touch(mode=0o600)  # munged and slurmdbd refuse any other mode
        (self.folder / name).write_bytes(content)

    def _launch(self, name, program, *arguments):
        command = [shutil.which(program, path=SEARCH_PATH), *arguments]
        env = {**self._environment(), "MYSQL_UNIX_PORT": str(self.folder / "mariadb.sock")}
        self._daemons.start(name, command, env)

    def _await(self, condition, what):
        """Wait through refusals while a daemon comes up, but not for one that has died."""

        def ready():
            self._daemons.check()
            try:
                return condition()
            except RuntimeError as refusal:
                self._write("last-refusal.log", str(refusal).encode())
                return False

        wait_for(ready, what, timeout=120)

    def _sacctmgr(self, line):
        return self.run("sacctmgr", "--immediate", *line.format(user=self.user).split())

    def _start_accounting(self):
        folder = self.folder
        munge_files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munge = ["--foreground", "--force", f"--socket={folder}/munge.sock", *munge_files]
        self._launch("munged", "munged", *munge)

        database = [
            "--no-defaults",
            f"--datadir={folder}/mariadb",
            f"--tmpdir={folder}",  # servers that share /tmp delete each other's temporary tables
            "--innodb-log-file-size=8M",
            "--innodb-flush-log-at-trx-commit=0",
            "--innodb-use-native-aio=0",
            "--debug-no-sync",
        ]
        open_root = "--auth-root-authentication-method=normal"
        # No --user here: with it, the script changes the owner of a folder of the system's MariaDB.
        self.run("mariadb-install-db", *database, open_root, "--skip-name-resolve")
        private = ["--skip-networking", f"--socket={folder}/mariadb.sock"]
        self._launch("mariadbd", "mariadbd", *database, *private, f"--user={self.user}")
        self._await((folder / "munge.sock").exists, "munged")
        log = folder / "mariadbd.log"
        self._await(lambda: "ready for connections" in log.read_text(), "MariaDB")

        self._launch("slurmdbd", "slurmdbd", "-D")
        self._await(lambda: listening(self._ports["accounting"]), "slurmdbd")
        for line in ACCOUNTING:
            self._sacctmgr(line)

    def _start_cluster(self):
        self._launch("slurmctld", "slurmctld", "-D")
        self._await(lambda: listening(self._ports["controller"]), "slurmctld")
        for node in NODES:
            self._launch(node, "slurmd", "-D", "-N", node)
        self._await(self._all_idle, "idle nodes")
        # The database knows of GPUs only once the controller has registered.
        self._sacctmgr("modify qos lion set MaxTRESPerUser=gres/gpu=1")


def _require_packages():
    missing = {
        package
        for program, package in PACKAGES.items()
        if not shutil.which(program, path=SEARCH_PATH)
    }
    if missing:
        raise RuntimeError(
            f"The test Slurm needs the Debian packages {', '.join(sorted(missing))}. "
            "Install them with scripts/install-system-packages."
        )


def main():
    parser = argparse.ArgumentParser(description="Run a command against a fresh test Slurm.")
    parser.add_argument("action", choices=["run"])
    parser.add_argument("command", nargs="+", help="put -- before it")
    command = parser.parse_args().command
    if not shutil.which(command[0]):
        parser.error(f"{command[0]}: command not found")
    return run_in(SlurmSite(), command)


def run_in(site, command):
    """Start a site, and end it once the command has. Returns that command's exit code."""
    with site, subprocess.Popen(command, env=os.environ | site.env) as child:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: child.send_signal(number))
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


if __name__ == "__main__":
    sys.exit(main())
