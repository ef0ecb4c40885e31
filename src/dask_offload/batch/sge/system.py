"""Grid Engine behind the interface."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...model.errors import Problem
from ...model.settings import Settings
from ...model.spec import Resolved
from ..commands import Commands
from ..environment import Variables
from ..jobs import Sighting
from ..shared import states
from ..shared.job_start import BASH
from ..shared.site import Offer
from ..shared.states import Listed
from ..shared.system import QueueSystem, patterns
from ..site import DryRun
from . import parse
from .directives import GridEngineGrammar, resource_names

_MOST_EXPLAINED = 20
_OF_A_JOB = ("JOB_ID", "JOB_NAME", "JOB_SCRIPT", "NSLOTS", "NHOSTS", "NQUEUES", "PE", "PE_HOSTFILE")
_SET = "Set c.DaskOffload.{} to the site's own name for it."


class GridEngine(QueueSystem):
    """Jobs are submitted with qsub."""

    kind, grammar = "sge", GridEngineGrammar()
    variables = Variables(
        steering=("SGE_*", *_OF_A_JOB, "QUEUE", "REQNAME", "REQUEST", "RESTARTED"),
        finding=("SGE_ROOT", "SGE_CELL", "SGE_CLUSTER_NAME", "SGE_QMASTER_PORT", "SGE_EXECD_PORT"),
        job_id="JOB_ID",
        fixed={"TZ": "UTC"},
    )
    job_id, cores_variable = "$JOB_ID", "NSLOTS"
    cancels, releases, verifies = "qdel", "qrls", ("-w", "v")
    mend_silence = "Try `qstat`, which needs SGE_ROOT. If that fails too, tell the site's staff."

    submitted = re.compile(r"(?m)^(?:Your job )?([0-9]{1,12})(?: \(.*)?\s*$")
    out_of_reach = patterns(
        "commlib error|unable to (send message to|contact) qmaster|failed receiving gdi",
        "SGE_ROOT|cell directory",
    )
    gone = patterns("does not exist|do not exist|(already in|for) deletion|has deleted job")
    submit_limit = patterns(r"only \d+ jobs are allowed")
    refusals = {  # noqa: RUF012
        "parallel environment": ("cores", _SET.format("parallel_environment")),
        'unknown resource "gpu"': ("gpus", _SET.format("gpu_resource")),
        'unknown resource "gpu_type"': ("gpu_type", _SET.format("gpu_type_resource")),
        "unknown resource|invalid option": ("directives", ""),
        "unknown queue": ("partition", ""),
        "project": ("account", ""),
        "advance reservation": ("reservation", ""),
        "no submit host": ("kind", "Set c.DaskOffload.submit_host to one that may submit jobs."),
    }
    waits = {  # noqa: RUF012
        "exceeds limit|job limit|max_u_jobs": ("wait", "It waits for one of your jobs to end."),
        "offers|is full|overloaded": ("wait", "It waits for a node with room for it."),
        "disabled|not available": ("site", "Queues that it could use are out of service."),
    }

    def submit_words(self, tag: str) -> Sequence[str]:
        quiet = ("-o", "/dev/null", "-j", "y", "-r", "n")
        return ["qsub", "-terse", "-N", tag, "-S", BASH, "-b", "n", *quiet]

    def cancel_all_words(self, commands: Commands, tag: str) -> list[str]:
        return [commands.path("qdel"), tag]

    def setup(self, settings: Settings) -> list[str]:
        """Grid Engine names a job's GPUs, if at all, in a variable of its own: `gpu0 gpu1`."""
        given = f"${{SGE_HGR_{resource_names(settings)[1]}:-${{SGE_GPU-}}}}"
        numbers = "sed -E 's/(^| )[A-Za-z_]+([0-9])/\\1\\2/g; s/ +/,/g'"
        return [
            f'[ -n "${{CUDA_VISIBLE_DEVICES+set}}" ] || [ -z "{given}" ] ||',
            f'  export CUDA_VISIBLE_DEVICES="$(echo {given} | {numbers})"',
        ]

    async def list_jobs(self, commands: Commands, scope: str) -> list[Listed]:
        user = await commands.host.user()
        output = await commands.run("qstat", "-xml", "-r", "-s", "a", "-u", user.name)
        jobs = await asyncio.to_thread(parse.jobs, output.stdout)
        waiting = {
            job.id: seen
            for job in jobs
            if (seen := job.seen) and seen.phase == "pending" and seen.reason != states.HELD
            if job.name.startswith("dask-")
        }
        if not waiting:
            return jobs
        ids = ",".join(list(waiting)[:_MOST_EXPLAINED])
        told = parse.wait_reasons(await commands.ask("qstat", "-j", ids))
        explained = {i: replace(waiting[i], reason=told[i]) for i in told.keys() & waiting.keys()}
        return [replace(job, seen=explained.get(job.id, job.seen)) for job in jobs]

    async def history(self, commands: Commands, tag: str, ids: Sequence[str]) -> list[Listed]:
        """A job reaches the accounts some seconds after its end, and is closing until then."""
        output = await commands.run("qacct", "-j", tag, harmless=patterns("not found|no jobs run"))
        return [*(Listed(i, tag, Sighting("closing")) for i in ids), *parse.history(output.stdout)]

    async def read_site(self, commands: Commands, settings: Settings) -> Offer:
        user, (_, gpu, gpu_type) = await commands.host.user(), resource_names(settings)
        shown = ("-U", user.name, "-F", f"h_rt,mem_total,{gpu},{gpu_type}")
        queues, complexes, projects, parallel = await asyncio.gather(
            commands.run("qstat", "-f", "-r", "-xml", "-s", "r", "-u", "*", *shown),
            commands.ask("qconf", "-sc"),
            commands.ask("qconf", "-sprjl"),
            commands.ask("qconf", "-sp", settings.parallel_environment),
        )
        by_slot = parse.is_counted_by_slot(complexes, gpu)

        def objections(job: Resolved) -> Iterator[Problem]:
            if job.cores > 1 and job.gpus and by_slot and settings.gpus_per == "job":
                cause = f"This site counts {gpu} for each core, so the job would take too many."
                yield Problem("gpus", f'{cause} Set c.DaskOffload.gpus_per = "core".')
            is_spread = re.search(r"(?m)^allocation_rule +(?!\$pe_slots)\S", parallel)
            if job.cores > 1 and is_spread and not any("-pe " in d for d in job.directives):
                cause = f"{settings.parallel_environment} spreads a job's cores over nodes."
                yield Problem(
                    "cores", f"{cause} Set c.DaskOffload.parallel_environment to another."
                )

        found = await asyncio.to_thread(parse.queues, queues.stdout, gpu, gpu_type, by_slot)
        return Offer(found, re.findall(r"(?m)^\S+$", projects), objections=objections)

    def verdict(self, refusal: str) -> DryRun:
        """It also finds no queue for a request that only a running node can meet."""
        if "no suitable queue" not in refusal:
            return DryRun() if self.is_submit_limit(refusal) else super().verdict(refusal)
        lines = re.findall(r"Job \d+ (.*)", refusal)
        said = "; ".join([line for line in lines if "hard queue list" not in line][:3])
        message = f"Grid Engine finds no queue for it, so it may never start: {said}."
        return DryRun(warnings=[Problem("partition", message)])


SYSTEM = GridEngine()
