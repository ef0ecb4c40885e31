"""The program of a private server, which `client/private_server.py` starts."""

import os
import sys
from pathlib import Path

from ..batch.kinds import batch_systems
from ..locations import IN_A_JOB_CODE
from ..model.errors import OffloadError


def main() -> None:
    """Refuse inside a job. Otherwise serve, in a process that is nobody's child."""
    for system in batch_systems():
        if job := system.own_job(os.environ).id:
            print(f"{system.name} job {job}")
            sys.exit(IN_A_JOB_CODE)
    if os.fork():  # an editor ends its kernel with all that descends from it
        return
    from .serve import serve_privately

    try:
        serve_privately(Path.home())
    except OffloadError as error:
        sys.exit(error.message)


if __name__ == "__main__":
    main()
