"""Wrappers around the real Slurm commands that note each call, as a site's wrappers might."""

import shutil


class SlurmSpy:
    def __init__(self, folder, **before):
        """`before` maps a command to shell lines that run first, with the real one in $REAL."""
        self._calls = folder / "slurm-calls"
        self._calls.touch()
        self.commands = {}
        self.folder = folder / "spies"
        self.folder.mkdir()
        for command in ("sbatch", "squeue", "scancel", "sinfo", "scontrol", "sacct", "sacctmgr"):
            wrapper = self.folder / command
            wrapper.write_text(
                f'#!/bin/sh\nREAL={shutil.which(command)}\necho "{command} $*" >>"{self._calls}"\n'
                f'{before.get(command, "")}\nexec $REAL "$@"\n'
            )
            wrapper.chmod(0o755)
            self.commands[command] = str(wrapper)

    def calls(self, command=""):
        return [line for line in self._calls.read_text().splitlines() if line.startswith(command)]

    def count(self, command=""):
        return len(self.calls(command))

    def submissions(self):
        return sum("--test-only" not in line for line in self.calls("sbatch"))
