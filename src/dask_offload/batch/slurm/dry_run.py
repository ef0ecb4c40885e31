"""Ask `sbatch --test-only` about a job."""

import contextlib
import re
from datetime import datetime, timezone

from ...model.errors import Problem
from ..errors import BatchError, BatchRefused, BatchUnreachable
from ..site import DryRun
from .commands import Slurm
from .explain import explain_refusal, is_submit_limit


def parse_start(stderr: str) -> datetime | None:
    """The estimated start that `sbatch --test-only` printed, if any."""
    match = re.search(r"Job \d+ to start at (\S+)", stderr)
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if match and match[1].isdigit():
            return datetime.fromtimestamp(int(match[1]), timezone.utc)
        if match:
            return datetime.fromisoformat(match[1]).astimezone(timezone.utc)
    return None


def _refused(said: str, script: str) -> DryRun:
    # Only a dry run holds this against a job.
    if "invalid time specified" in said.lower() and "--reservation=" in script:
        message = "The reservation has not begun, so jobs wait until it does."
        return DryRun(warnings=[Problem("reservation", message)])
    if "test-only" in said:  # a site's wrapper does not support it
        return DryRun()
    if is_submit_limit(said):
        message = "You have as many jobs queued as Slurm allows. New ones wait until some end."
        return DryRun(warnings=[Problem("scaling", message)])
    return DryRun(problems=[explain_refusal(said)])


async def try_script(slurm: Slurm, script: str) -> DryRun:
    arguments = ("--test-only", "--job-name=dask-offload-check", "--output=/dev/null")
    try:
        output = await slurm.run("sbatch", *arguments, stdin=script)
    except BatchUnreachable as error:
        return DryRun(out_of_reach=f"Slurm does not answer: {error}")
    except BatchRefused as error:
        return _refused(str(error), script)
    except BatchError as error:
        return DryRun(problems=[explain_refusal(str(error))])
    return DryRun(start=parse_start(output.stderr))
