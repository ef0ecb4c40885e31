"""The sbatch options that ask for one job of a cluster.

Runs in the Jupyter server.
"""

import math

from ...model.settings import Settings
from ...model.spec import Resolved
from ...model.units import MIB
from .directives import MEMORY_OPTIONS, Directive, long_name, parse_directives
from .values import format_time


def _memory(resolved: Resolved, settings: Settings) -> list[Directive]:
    option = settings.memory_option
    if resolved.memory is None or option == "none":
        return []
    if option == "mem-per-gpu" and not resolved.gpus:
        option = "mem-per-cpu"
    shares = {"mem": 1, "mem-per-cpu": resolved.cores, "mem-per-gpu": resolved.gpus}[option]
    return [Directive(option, f"{math.ceil(resolved.memory / MIB / shares)}M")]


def _generic_resources(resolved: Resolved, settings: Settings, gres: list[str]) -> list[Directive]:
    """The options for GPUs and other generic resources. sbatch keeps only the last --gres, so the
    GPUs share one with the user's other resources.
    """
    gpus = f"{resolved.gpu_type}:{resolved.gpus}" if resolved.gpu_type else str(resolved.gpus)
    own = []
    if resolved.gpus and settings.gpu_option == "gres":
        gres = [f"gpu:{gpus}", *gres]
    elif resolved.gpus:
        own = [Directive(settings.gpu_option, gpus)]
    return [*own, Directive("gres", ",".join(gres))] if gres else own


def job_directives(resolved: Resolved, settings: Settings) -> list[Directive]:
    """The sbatch options for one job, less those that the site's settings omit."""
    extra = [found for line in resolved.directives for found in parse_directives(line)]
    own_memory = any(directive.name in MEMORY_OPTIONS for directive in extra)
    named = {
        "time": format_time(resolved.walltime) if resolved.walltime else None,
        "partition": resolved.partition,
        "qos": resolved.qos,
        "account": resolved.account,
        "constraint": resolved.constraint,
        "reservation": resolved.reservation,
    }
    gres = [directive.value for directive in extra if directive.name == "gres" and directive.value]
    directives = [
        Directive("nodes", "1"),
        Directive("ntasks", "1"),
        Directive("cpus-per-task", str(resolved.cores)),
        *([] if own_memory else _memory(resolved, settings)),
        *_generic_resources(resolved, settings, gres),
        *(Directive(name, value) for name, value in named.items() if value),
        *(directive for directive in extra if directive.name != "gres"),
    ]
    omitted = {long_name(option) for option in settings.omit_options}
    return [directive for directive in directives if directive.name not in omitted]


def sbatch_options(resolved: Resolved, settings: Settings) -> list[str]:
    """The text after each `#SBATCH `."""
    return [str(directive) for directive in job_directives(resolved, settings)]
