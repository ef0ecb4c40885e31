"""LSF's `#BSUB` lines."""

import math
import re

from ...model.settings import Settings
from ...model.spec import Resolved
from ...model.units import MINUTE
from ..shared import options as shared
from ..shared.options import Grammar, Option, Reading, option

#: Options that begin with the letter of another, and are not that one with its value.
_LONGER = re.compile(r"-(nnodes|network|notify|oo|outdir|eo|env|ext|extsched|eptl|We\+?|Wep|Jd)")
_ONE_HOST = re.compile(r"span\[\s*hosts\s*=\s*1\s*\]")


class LsfGrammar(Grammar):
    """A core is one of LSF's tasks. Sizes get a unit, since the site's is not known."""

    prefix, command = "#BSUB", "bsub"
    named = {"-q": "partition", "-P": "account", "-U": "reservation"}  # noqa: RUF012
    refused = {  # noqa: RUF012
        "-J": shared.NAMES_JOBS,
        "-cwd": shared.SETS_FOLDER,
        "-clusters": "the job could not be watched or cancelled",
        **dict.fromkeys(("-r", "-Q"), shared.REPLACED),
        **dict.fromkeys(("-o", "-oo", "-e", "-eo"), shared.KEEPS_LOGS),
        **dict.fromkeys(("-i", "-is", "-pack", "-Zs", "-json", "-yaml"), shared.RUNS_WORKERS),
        **dict.fromkeys(("-K", "-I", "-Ip", "-Is", "-IS", "-ISp", "-ISs"), shared.MUST_RETURN),
        **dict.fromkeys(("-IX", "-XF", "-tty", "-h", "-V"), shared.MUST_RETURN),
    }

    def split(self, word: str) -> list[str]:
        is_joined = word[1] in "noeqJMPRUW" and word[2:] and not _LONGER.fullmatch(word)
        return [word[:2], word[2:]] if is_joined else [word]

    def sort(self, given: Option, reading: Reading, settings: Settings) -> None:
        if given.flag == "-n":
            reading.count("cores", given.value)
        elif given.flag == "-W":
            reading.walltime(shared.seconds_in(given.value, MINUTE))
        elif given.flag == "-gpu":
            self._sort_gpus(given.value, reading)
        elif given.flag == "-R":
            if "span[" in (rest := _ONE_HOST.sub("", given.value).strip()):
                raise ValueError("how cores are spread follows from the fields nodes and cores")
            reading.rest += [option("-R", rest)] if rest else []
        elif given.flag != "-rn":  # which each job has anyway
            reading.rest.append(given)

    def _sort_gpus(self, value: str, reading: Reading) -> None:
        parts = dict(part.strip().partition("=")[::2] for part in value.split(":"))
        if "num" in parts or not parts.keys() - {"-", ""}:
            reading.count("gpus", parts.pop("num", "1").removesuffix("/host"))
        if "gmodel" in parts:
            reading.set("gpu_type", parts.pop("gmodel"))
        if others := [f"{name}={text}" for name, text in parts.items() if name not in ("-", "")]:
            reading.rest.append(option("-gpu", ":".join(others)))

    def _gpus(self, job: Resolved, settings: Settings, more: list[str]) -> list[Option]:
        """With -gpu, unless the site counts them or their types as resources of its own."""
        own, number = [], shared.gpu_count(job, settings)
        if job.gpu_type and settings.gpu_type_resource:
            name = job.gpu_type if job.gpu_type.isidentifier() else f"'{job.gpu_type}'"  # no minus
            own.append(option("-R", f"select[{settings.gpu_type_resource}=={name}]"))
        elif job.gpu_type:
            more = [f"gmodel={job.gpu_type}", *more]
        if job.gpus and settings.gpu_resource:
            own.append(option("-R", f"rusage[{settings.gpu_resource}={number}]"))
        elif job.gpus:
            more = [f"num={job.gpus}{'/host' * (settings.gpus_per == 'core')}", *more]
        return [*own, option("-gpu", ":".join(more))] if more else own

    def resources(self, job: Resolved, settings: Settings, extra: list[Option]) -> list[Option]:
        own = [option("-n", job.nodes * job.cores)]
        if job.nodes * job.cores > 1:
            own.append(
                option("-R", f"span[ptile={job.cores}]" if job.nodes > 1 else "span[hosts=1]")
            )
        if mebibytes := shared.mebibytes(job, settings, per_core=False):
            name = settings.memory_resource or "mem"
            if not any(each.flag == "-M" for each in extra):
                # Where LSF enforces it without cgroups, it is for the sum over all nodes.
                times = 1 if shared.is_per_core(settings, usually=False) else job.nodes
                own.append(option("-M", f"{mebibytes * times}MB"))
            if not any(re.search(rf"rusage\[[^]]*\b{name}\s*=", each.value) for each in extra):
                unit = "MB" if name in ("mem", "swp", "tmp") else ""  # no other takes one
                own.append(option("-R", f"rusage[{name}={mebibytes}{unit}]"))
        if job.walltime:
            hours, minutes = divmod(math.ceil(job.walltime / MINUTE), 60)
            own.append(option("-W", f"{hours:02}:{minutes:02}"))
        gpus = self._gpus(job, settings, [each.value for each in extra if each.flag == "-gpu"])
        return [*own, *gpus, *(each for each in extra if each.flag != "-gpu")]
