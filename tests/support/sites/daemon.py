"""What the stand-ins for PBS and LSF share: a queue that runs scripts, behind a Unix socket."""

import contextlib
import json
import os
import pwd
import shlex
import socketserver
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

USER = pwd.getpwuid(os.getuid()).pw_name
NODES, GPUS = ("cpu1", "gpu1"), 2
_SECONDS_BETWEEN_SIGNALS = 2


class Failure(Exception):
    """A command's exit code, its stderr, and any stdout."""


@dataclass
class Job:
    name: str
    script: str
    queue: str
    cores: int  # of each node
    nodes: int
    gpus: int
    walltime: int
    is_held: bool
    shell: str = "/bin/sh"
    env: dict = field(default_factory=dict)
    id: int = 0
    process: subprocess.Popen | None = None
    devices: list = field(default_factory=list)
    started: float | None = None
    ended: float | None = None
    code: int | None = None  # negative for a signal
    ended_by: str | None = None  # "user" or "walltime"
    signals: list = field(default_factory=list)  # those to come, each with its time

    @property
    def hosts(self):
        return NODES[-1:] if self.gpus and self.nodes == 1 else NODES[: self.nodes]


def read_options(words, flags, valued):
    """Pairs of option and value, and the operands. Any other option is a KeyError."""
    pairs, words = [], list(words)
    while words and words[0].startswith("-"):
        option = words.pop(0)
        if option not in (*flags, *valued) or (option in valued and not words):
            raise KeyError(option)
        pairs.append((option, words.pop(0) if option in valued else None))
    return pairs, words


def header(script, prefix):
    """The words of the directives, which end at the first command."""
    words = []
    for line in script.splitlines():
        if line.startswith(prefix):
            words += shlex.split(line.removeprefix(prefix))
        elif line.strip() and not line.startswith("#"):
            break
    return words


class Daemon:
    """A subclass has a method for each command, `launch`, and the `signals` for each ending."""

    def __init__(self):
        self.folder, self.jobs = Path(sys.argv[1]), {}

    def add(self, job):
        job.id = 100 + len(self.jobs)
        self.jobs[str(job.id)] = job
        return job.id

    @property
    def live(self):
        return [job for job in self.jobs.values() if not job.ended]

    @property
    def free_gpus(self):
        return sorted({*range(GPUS)}.difference(*(job.devices for job in self.live)))

    def dump(self, *_):
        return json.dumps([(str(job.id), job.name) for job in self.live])

    def end(self, job, why):
        job.ended_by = job.ended_by or why
        if not job.process:
            job.ended = time.time()
        elif not job.signals:
            steps = enumerate(self.signals[why])
            job.signals = [(time.time() + n * _SECONDS_BETWEEN_SIGNALS, s) for n, s in steps]

    def _start(self, job):
        script = self.folder / f"{job.id}.script"
        script.write_text(job.script)
        script.chmod(0o700)
        job.devices, job.started = self.free_gpus[: job.gpus], time.time()
        env = {"PATH": f"{self.folder}/commands:/usr/bin:/bin", "HOME": str(self.folder)}
        # From the highest down, so that a job which assumes device 0 is found out.
        if devices := ",".join(str(GPUS - 1 - each) for each in job.devices):
            job.env["CUDA_VISIBLE_DEVICES"] = devices
        words, own = self.launch(job, script)
        nowhere = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        env |= job.env | own
        job.process = subprocess.Popen(
            words, env=env, start_new_session=True, umask=0o77, **nowhere
        )

    def _signal(self, job, number):
        """The newest first, so that a run hears of it before its launcher does."""
        for process in reversed(list(psutil.process_iter())):
            with contextlib.suppress(OSError, psutil.Error):
                if self.belongs_to(job, process):
                    process.send_signal(number)

    def belongs_to(self, job, process):
        return os.getsid(process.pid) == job.process.pid

    def tick(self):
        for job in self.live:
            if not job.process:
                if not job.is_held and job.gpus <= len(self.free_gpus):
                    self._start(job)
            elif job.process.poll() is not None:
                job.code, job.ended = job.process.returncode, time.time()
                self._signal(job, 9)
            elif job.signals and job.signals[0][0] <= time.time():
                self._signal(job, job.signals.pop(0)[1])
            elif time.time() > job.started + job.walltime:
                self.end(job, "walltime")

    def answer(self, name, words, script, env):
        try:
            return 0, getattr(self, name)(words, script, env), ""
        except KeyError as error:
            return 2, "", f"{name}: illegal option -- {error.args[0]}\n"
        except Failure as failure:
            code, err, *out = failure.args
            return code, "".join(out), f"{err}\n"

    def serve(self):
        daemon = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                answer = daemon.answer(*json.loads(self.rfile.readline()))
                self.wfile.write(json.dumps(answer).encode())

        socketserver.UnixStreamServer.request_queue_size = 64
        server = socketserver.UnixStreamServer(str(self.folder / "socket"), Handler)
        server.service_actions = self.tick
        (self.folder / "ready").touch()
        server.serve_forever(poll_interval=0.2)
