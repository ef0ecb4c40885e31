"""Daemons that cannot outlive the process that asked for them.

They run in the foreground under a keeper process, which is this file run as a script. When the
keeper's standard input closes, because its owner is done or was killed, it ends every process
below it and removes their folder. A parent-death signal would not do: slurmstepd detaches from
slurmd, so jobs would run on.
"""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil

PR_SET_CHILD_SUBREAPER = 36


class Daemons:
    """Starts daemons by name, each logging to `folder/NAME.log`. Closing removes `folder`."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = {}
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", __file__, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            # Out of reach of Ctrl-C and of a kill of the owner's process group.
            start_new_session=True,
        )

    def start(self, name, command, env):
        request = {"command": command, "env": env, "log": str(self.folder / f"{name}.log")}
        print(json.dumps(request), file=self._keeper.stdin, flush=True)
        try:
            self.processes[name] = psutil.Process(int(self._keeper.stdout.readline()))
        except psutil.NoSuchProcess:
            raise RuntimeError(f"{name} exited") from None

    def check(self):
        for name, process in self.processes.items():
            if not process.is_running():
                raise RuntimeError(f"{name} exited")

    def logs(self, lines=15):
        return "\n".join(
            "\n".join([f"--- {log.name}", *log.read_text(errors="replace").splitlines()[-lines:]])
            for log in sorted(self.folder.glob("*.log"))
        )

    def close(self):
        self._keeper.communicate(timeout=60)


def _reap(*_):
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _spawn(command, env, log):
    files = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600),
        (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    # Python ignores these two signals, and jobs would inherit that.
    defaults = [signal.SIGPIPE, signal.SIGXFSZ]
    return os.posix_spawn(command[0], command, env, file_actions=files, setsigdef=defaults)


def _keep(folder):
    # Orphans below this process become its children, not init's, so none can slip away.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGCHLD, _reap)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    os.chdir(folder)
    try:
        for line in sys.stdin:
            print(_spawn(**json.loads(line)), flush=True)
    finally:
        # Their state is about to be deleted, so there is nothing to shut down gently for.
        while processes := psutil.Process().children(recursive=True):
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            time.sleep(0.02)
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _keep(sys.argv[1])
