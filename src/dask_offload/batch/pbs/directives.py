"""PBS's `#PBS` lines."""

import re
from collections.abc import Iterator

from ...model.errors import Problem
from ...model.settings import Settings
from ...model.spec import Resolved
from ..shared import options as shared
from ..shared.options import Grammar, Option, Reading, option

_SELECT = "select="


def resource_names(settings: Settings) -> tuple[str, str, str]:
    """Of memory, GPUs and their type."""
    return (
        settings.memory_resource or "mem",
        settings.gpu_resource or "ngpus",
        settings.gpu_type_resource or "gpu_type",
    )


class PbsGrammar(Grammar):
    """A job is one `select` statement, with a chunk for each node."""

    prefix, command = "#PBS", "qsub"
    named = {"-q": "partition", "-A": "account"}  # noqa: RUF012
    refused = {  # noqa: RUF012
        "-N": shared.NAMES_JOBS,
        "-J": shared.ONE_BY_ONE,
        "-r": shared.REPLACED,
        "-u": "the job could not be watched or cancelled",
        "-C": shared.RUNS_WORKERS,
        **dict.fromkeys(("-o", "-e", "-k", "-R"), shared.KEEPS_LOGS),
        **dict.fromkeys(("-I", "-X", "-G", "-z"), shared.MUST_RETURN),
    }

    def split(self, word: str) -> list[str]:
        """Each option is one letter."""
        if word[1] in "fhzGIVX":
            return [word if len(word) == 2 else ""]
        return [word[:2], word[2:]] if word[2:] else [word]

    def sort(self, given: Option, reading: Reading, settings: Settings) -> None:
        if given.flag == "-W" and re.search(r"\b(block|pwd)\b", given.value):
            raise ValueError(shared.MUST_RETURN)
        if given.flag == "-l":
            for item in re.split(r"\s*,\s*", given.value):
                self._sort_resource(item, reading, settings)
        elif given.flag not in ("-j", "-V", "-S"):  # what each job has anyway
            reading.rest.append(given)

    def _sort_resource(self, item: str, reading: Reading, settings: Settings) -> None:
        name, _, value = item.partition("=")
        if not (value and name.strip()) or " " in item:
            raise ValueError("it needs NAME=VALUE, with commas between several")
        if name == "walltime":
            reading.walltime(shared.seconds_in(value))
        elif name in ("select", "nodes"):
            if "+" in value:
                raise ValueError("all nodes of a job are alike. Use pools for several kinds")
            parts = value.split(":")
            if "=" not in parts[0]:
                reading.count("nodes", parts.pop(0))
            if others := [part for part in parts if not self._is_field(part, reading, settings)]:
                if not all(re.fullmatch(r"[\w-]+=.+", part) for part in others):
                    raise ValueError("each part needs NAME=VALUE")
                reading.rest.append(option("-l", _SELECT + ":".join(others)))
        elif not self._is_field(item, reading, settings):
            reading.rest.append(option("-l", item))

    def _is_field(self, item: str, reading: Reading, settings: Settings) -> bool:
        memory, gpus, gpu_type = resource_names(settings)
        name, _, value = item.partition("=")
        if name in ("ncpus", "ppn", gpus):
            reading.count("gpus" if name == gpus else "cores", value)
        elif name == memory:
            reading.memory(shared.bytes_in(value), option("-l", item), settings, per_core=False)
        elif name == gpu_type:
            reading.set("gpu_type", value)
        else:
            return False
        return True

    def problems(self, job: Resolved) -> Iterator[Problem]:
        yield from super().problems(job)
        if "@" in (job.partition or ""):
            cause = "A job on another server could not be watched or cancelled."
            yield Problem("partition", f"{cause} Set PBS_DEFAULT before Jupyter starts.")

    def resources(self, job: Resolved, settings: Settings, extra: list[Option]) -> list[Option]:
        memory, gpus, gpu_type = resource_names(settings)
        mebibytes = shared.mebibytes(job, settings, per_core=False)
        wanted = {
            "ncpus": job.cores,
            memory: mebibytes and f"{mebibytes}mb",
            gpus: job.gpus and shared.gpu_count(job, settings),
            gpu_type: job.gpu_type,
        }
        own = [each for each in extra if each.value.startswith((_SELECT, f"{memory}="))]
        more = (each.value.removeprefix(_SELECT) for each in own if _SELECT in each.value)
        chunk = [*(f"{name}={value}" for name, value in wanted.items() if value), *more]
        is_placed = job.nodes == 1 or any(each.value.startswith("place=") for each in extra)
        return [
            option("-l", f"{_SELECT}{job.nodes}:{':'.join(chunk)}"),
            *([] if is_placed else [option("-l", "place=scatter")]),
            *([option("-l", f"walltime={shared.clock(job.walltime)}")] if job.walltime else []),
            *(each for each in extra if each not in own),
        ]
