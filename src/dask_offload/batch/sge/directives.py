"""Grid Engine's `#$` lines."""

import re

from ...model.settings import Settings
from ...model.spec import Resolved
from ..shared import options as shared
from ..shared.options import Grammar, Option, Reading, option


def resource_names(settings: Settings) -> tuple[str, str, str]:
    """Of memory, GPUs and their type. h_vmem would cap addresses, of which CUDA takes many."""
    return (
        settings.memory_resource or "mem_free",
        settings.gpu_resource or "gpu",
        settings.gpu_type_resource or "gpu_type",
    )


def size(text: str) -> int | None:
    return shared.bytes_in(text, decimal="kmgt")


class GridEngineGrammar(Grammar):
    """Several cores are the slots of a parallel environment, and memory counts for each slot."""

    prefix, command = "#$", "qsub"
    unsafe = "\"\\`'#"
    gpu_type = re.compile(r"[\w*][\w.*|-]*", re.ASCII)  # it takes patterns
    named = {"-q": "partition", "-P": "account", "-ar": "reservation"}  # noqa: RUF012
    refused = {  # noqa: RUF012
        "-N": shared.NAMES_JOBS,
        "-r": shared.REPLACED,
        "-wd": shared.SETS_FOLDER,
        **dict.fromkeys(("-t", "-tc"), shared.ONE_BY_ONE),
        **dict.fromkeys(("-o", "-e"), shared.KEEPS_LOGS),
        **dict.fromkeys(("-b", "-i", "-C", "-@", "-clear", "-noshell"), shared.RUNS_WORKERS),
        **dict.fromkeys(("-sync", "-now", "-verify", "-help", "-w"), shared.MUST_RETURN),
    }

    def sort(self, given: Option, reading: Reading, settings: Settings) -> None:
        is_soft = [each.flag for each in reading.rest if each.flag in ("-soft", "-hard")][-1:]
        if given.flag == "-l" and is_soft != ["-soft"]:
            for item in filter(None, re.split(r"\s*,\s*|\s+", given.value)):
                self._sort_resource(item, reading, settings)
        elif given.flag == "-pe":
            if len(given.words) not in (1, 2):
                raise ValueError("it needs a name and a number of cores")
            for slots in given.words[1:]:
                reading.count("cores", slots)
            reading.rest.append(option("-pe", given.words[0]))
        elif given.flag not in ("-cwd", "-j", "-V", "-S", "-terse"):  # what each job has anyway
            reading.rest.append(given)

    def _sort_resource(self, item: str, reading: Reading, settings: Settings) -> None:
        memory, gpus, gpu_type = resource_names(settings)
        name, _, value = item.partition("=")
        if name == "h_rt":
            reading.walltime(shared.seconds_in(value))
        elif name == memory:
            reading.memory(size(value), option("-l", item), settings, per_core=True)
        elif name == gpus and settings.gpus_per == "job":
            reading.count("gpus", "1" if value.lower() in ("", "true") else value)
        elif name == gpus:
            raise ValueError("here it counts for each core. Use the field gpus")
        elif name == gpu_type:
            reading.set("gpu_type", value)
        else:
            reading.rest.append(option("-l", item))

    def resources(self, job: Resolved, settings: Settings, extra: list[Option]) -> list[Option]:
        memory, gpus, gpu_type = resource_names(settings)
        chosen = [each.value for each in extra if each.flag == "-pe"]
        has_memory = any(each.value.startswith(f"{memory}=") for each in extra)
        mebibytes = not has_memory and shared.mebibytes(job, settings, per_core=True)
        wanted = {
            "h_rt": job.walltime and shared.clock(job.walltime),
            memory: mebibytes and f"{mebibytes}M",
            gpus: job.gpus and shared.gpu_count(job, settings),
            gpu_type: job.gpu_type,
        }
        slots = option("-pe", chosen[-1] if chosen else settings.parallel_environment, job.cores)
        return [
            *([slots] if chosen or job.cores > 1 else []),
            *(option("-l", f"{name}={value}") for name, value in wanted.items() if value),
            *(each for each in extra if each.flag != "-pe"),
        ]
