"""How dask-jobqueue's classes for PBS, LSF and Grid Engine differ from its class for Slurm."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ...model.errors import Problem
from ...model.spec import Kind
from ...model.units import GIB, MIB
from ..layers import Dialect

PREFIXES = {"slurm": "#SBATCH", "pbs": "#PBS", "lsf": "#BSUB", "sge": "#$"}
OWN_KEYS = {
    "pbs": {"resource_spec"},
    "lsf": {"ncpus", "mem", "lsf_units", "use_stdin"},
    "sge": {"resource_spec"},
}
#: The arguments that it pastes into its header, where they have that system's own meaning.
_PASTED = {
    "pbs": {"resource_spec": "-l {}", "walltime": "-l walltime={}"},
    "lsf": {"ncpus": "-n {}", "walltime": "-W {}"},
    "sge": {"resource_spec": "-l {}", "walltime": "-l h_rt={}"},
}


def take_header(given: dict[str, Any], dialect: Dialect) -> tuple[list[str], list[Problem]]:
    """The lines that those arguments make, and their faults. `walltime` leaves `given`."""
    lines, problems = [], []
    for key, form in _PASTED.get(dialect.kind, {}).items():
        if key in given:
            line = form.format(
                " ".join(str(given.pop(key) if key == "walltime" else given[key]).split())
            )
            refusals = dialect.read([line], last_wins=True).refusals
            problems += [Problem(key, refusal) for refusal in refusals]
            lines += [] if refusals else [line]
    if dialect.kind == "lsf" and "mem" in given:
        given["memory"] = given["mem"]  # in bytes, and what LSF is asked for
    return lines, problems


def rounding(kind: Kind, given: Mapping[str, Any]) -> Callable[[float], int] | None:
    """From the bytes of `memory` to those that the system is asked for."""
    power = "kmg".find(str(given.get("lsf_units", "m"))[:1].lower()) + 1 or 2

    def rounded(size: float) -> int:
        if kind == "lsf":  # it divides by thousands, and LSF multiplies by 1024
            size = math.ceil(size / 1000**power) * 1024**power
        step = GIB if kind == "pbs" and size >= 10 * GIB else MIB
        return math.ceil(size / step) * step

    return None if kind == "slurm" else rounded


def differences(
    given: Mapping[str, Any], fields: Mapping[str, Any], lines: list[str], dialect: Dialect
) -> Iterator[Problem]:
    """What a job asks for here, and not there. A setting on the matter shows that it is known."""
    kind, settings = dialect.kind, dialect.settings
    if not (kind in ("lsf", "sge") or "resource_spec" in given):
        return
    reading = dialect.read(lines, last_wins=True)
    asked = {*reading.fields, *(share.field for share in reading.shares)}
    is_known = kind == "lsf" or "parallel_environment" in settings.model_fields_set
    if fields.get("cores", 1) > 1 and "cores" not in asked and not is_known:
        how = f", with -pe {settings.parallel_environment}" * (kind == "sge")
        yield Problem("cores", f"There the job does not ask for these cores. Here it does{how}.")
    if "memory" not in fields or "memory" in asked or settings.memory_resource:
        return
    if kind != "lsf":
        cause = "There the job does not ask for this memory. Here it does"
        yield Problem("memory", f"{cause}, as c.DaskOffload.memory_resource says.")
    elif not any("rusage[mem" in line for line in reading.rest):
        cause = "There it is only a limit. Here the job also reserves it"
        yield Problem("mem" if "mem" in given else "memory", f"{cause}, with rusage[mem=...].")
