"""A real sshd on loopback, as a login node: it has a banner and an environment of its own."""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil

from .daemons import Daemons
from .ports import listening, reserved_ports
from .waiting import wait_for

SERVER = """\
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
AuthorizedKeysFile {folder}/user.pub
PidFile none
StrictModes no
UsePAM no
PermitUserRC no
PasswordAuthentication yes
Banner {folder}/banner
SetEnv HOME={folder}
ForceCommand {folder}/login
"""
# `login` lets the user's key in. For `guarded`, ssh has no key, as where a second factor is wanted.
CLIENT = """\
Host login
  IdentityFile {folder}/user
Host *
  HostName 127.0.0.1
  Port {port}
  IdentityFile {folder}/none
  IdentityAgent none
  UserKnownHostsFile {folder}/known_hosts
  GlobalKnownHostsFile /dev/null
"""
LOGIN = """\
#!/bin/sh
echo 'Welcome to login 42'; printf '\\033[0mYour quota is 99'; echo 'Be kind.' >&2
export FAR_ONLY=1 SBATCH_PARTITION=retired SQUEUE_USERS=nobody {variables}
sh -c "$SSH_ORIGINAL_COMMAND"
echo 7
"""


class Sshd:
    """A context manager. Its `env` makes `ssh` read `config`, and no file of the real user's."""

    def __init__(self, **variables):
        self._variables = " ".join(f"{n}={shlex.quote(str(v))}" for n, v in variables.items())

    def __enter__(self):
        sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        assert sshd, "The tests need sshd. Install it with scripts/install-system-packages."
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # its service would have made it
        with contextlib.ExitStack() as stack:
            (port,) = stack.enter_context(reserved_ports(1))
            self.folder = folder = Path(tempfile.mkdtemp(prefix="sshd-", dir="/tmp"))
            self._daemons = Daemons(folder)
            stack.callback(self._daemons.close)
            self._write_files(port)
            self._daemons.start("sshd", [sshd, "-De", "-f", str(folder / "sshd_config")], {})
            wait_for(lambda: self._daemons.check() or listening(port), "sshd")
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def _write_files(self, port):
        folder = self.folder
        for key in ("host", "user"):
            subprocess.run(
                ["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", folder / key], check=True
            )
        (folder / "bin").mkdir()
        self.config = folder / "config"
        self.env = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
        files = {
            "sshd_config": SERVER.format(folder=folder, port=port),
            "config": CLIENT.format(folder=folder, port=port),
            "known_hosts": f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}",
            "banner": "Authorized use only.\n",
            "login": LOGIN.format(variables=self._variables),
            "bin/ssh": f'#!/bin/sh\necho "$*" >>{folder}/arguments\n'
            f'exec {shutil.which("ssh")} -F {self.config} "$@"\n',
        }
        for name, text in files.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o700)

    def logins(self):
        return (self.folder / "sshd.log").read_text().count("Accepted publickey")

    def arguments(self):
        """All that ssh has been given on its command line."""
        return (self.folder / "arguments").read_text()

    def drop_connections(self):
        """What runs behind them goes on, as when a network fails."""
        for process in self._daemons.processes["sshd"].children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.name().startswith("sshd"):
                    process.kill()
