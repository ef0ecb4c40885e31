"""LSF behind the interface."""

import asyncio
import re
import time
from collections.abc import Mapping, Sequence

from ...model.settings import Settings
from ..commands import Commands
from ..environment import Variables
from ..shared.options import whole
from ..shared.site import Offer
from ..shared.states import Listed
from ..shared.system import QueueSystem, patterns
from . import parse
from .directives import LsfGrammar

_DEFAULTS = {"partition": "LSB_DEFAULTQUEUE", "account": "LSB_DEFAULTPROJECT"}


class Lsf(QueueSystem):
    """Jobs are submitted with bsub."""

    kind, grammar = "lsf", LsfGrammar()
    variables = Variables(
        steering=(
            *("LSB_*", "BSUB_*", "LS_JOBPID", "LS_SUBCWD", "LS_EXEC*", "LSFUSER"),
            *("LSF_EAUTH_*", "LSF_JOB_*", "LSF_PM_*", "CUDA_VISIBLE_DEVICES?*"),
        ),
        finding=(
            *("LSF_ENVDIR", "LSF_BINDIR", "LSF_LIBDIR", "LSF_SERVERDIR"),
            *("LSB_DEFAULT_USERGROUP", "LSB_DEFAULT_JOBGROUP"),
        ),
        job_id="LSB_JOBID",
        submitting={"LSB_NTRIES": "1"},  # or at the cap on pending jobs, bsub tries for ever
    )
    job_id, cores_variable = "$LSB_JOBID", "LSB_MCPU_HOSTS"
    # The variable has each host, and after it the number of its tasks.
    other_nodes = (
        "echo $LSB_MCPU_HOSTS | awk '{for (i = 3; i < NF; i += 2) print $i}'",
        'blaunch -z "$node" -no-shell',  # or it reads the words again, as ssh does
    )
    cancels, releases = "bkill", "bresume"
    listing_lag = 60  # bjobs may be answered from a copy of the queue: see MBD_REFRESH_TIME
    mend_silence = "Try `bqueues`. If that fails too, tell the site's staff."

    submitted = re.compile(r"Job <([0-9]{1,12})> is submitted")
    out_of_reach = patterns(
        "lsf is down|cannot connect to lsf|not responding|failed in an lsf library call",
        "lsf is processing your request|lim is down|cannot locate master lim",
        "communication time ?out|timeout on connect|connection refused|sending/receiving",
    )
    gone = patterns("already finished|no matching job|operation is in progress")
    submit_limit = patterns("pending .*threshold")
    refusals = {  # noqa: RUF012
        "RUNLIMIT": ("walltime", ""),
        "MEMLIMIT|rusage.*mem": ("memory", ""),
        "too (many|few) (tasks|processors)|TASKLIMIT": ("cores", ""),
        "gpu": ("gpus", ""),
        "bad resource requirement|illegal option|bad argument": ("directives", ""),
        "project": ("account", ""),
        "reservation": ("reservation", ""),
        "queue": ("partition", ""),
    }
    waits = {  # noqa: RUF012
        "new job is waiting": ("wait", "It has only just been submitted."),
        "queue is inactivated": ("site", "Its queue starts no job for now."),
        "run window is closed": ("site", "Its queue's hours are over before it would end."),
        "has reached|limit defined on|job dependency": ("wait", "It waits for another job to end."),
        "not satisfied|not enough|slot limit": ("wait", "It waits for a node with room for it."),
    }

    def submit_words(self, tag: str) -> Sequence[str]:
        return ["bsub", "-J", tag, "-o", "/dev/null", "-rn"]

    def cancel_all_words(self, commands: Commands, tag: str) -> list[str]:
        return [commands.path("bkill"), "-J", tag, "0"]  # 0 is each job that the options select

    def inherited_fields(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {field: variables[name] for field, name in _DEFAULTS.items() if variables.get(name)}

    def own_cores(self, text: str) -> int | None:
        """Those on its first host, where a job's script runs."""
        return whole("".join(text.split()[1:2]))

    async def _show(self, commands: Commands, *arguments: str) -> list[Listed]:
        asked_at = time.time()
        output = await commands.run(
            "bjobs", "-o", parse.FIELDS, "-json", *arguments, harmless=parse.NO_JOB
        )
        if "{" not in output.stdout and parse.NO_JOB.search(output.stdout + output.stderr):
            return []
        return await asyncio.to_thread(parse.jobs, output.stdout, asked_at)

    async def list_jobs(self, commands: Commands, scope: str) -> list[Listed]:
        """With those that have ended in the last hour or so, which is all the history needed."""
        return await self._show(commands, "-a", "-J", "dask-*")

    async def list_own_job(self, commands: Commands, job_id: str) -> list[Listed]:
        return await self._show(commands, job_id) if job_id.isdecimal() else []

    async def read_site(self, commands: Commands, settings: Settings) -> Offer:
        user = await commands.host.user()
        queues, groups, hosts, gpus = await asyncio.gather(
            commands.run("bqueues", "-l", "-u", user.name),
            commands.ask("bmgroup", "-r", "-w"),
            commands.ask("lshosts", "-w"),
            commands.ask("bhosts", "-gpu", "-w"),
        )
        if settings.gpu_resource:  # then bhosts does not know which nodes have GPUs
            hosts = gpus = ""
        nodes = await asyncio.to_thread(parse.nodes, hosts, gpus)
        found = await asyncio.to_thread(parse.queues, queues.stdout, groups, nodes)
        return Offer(found, unknown={} if hosts else {"nodes": "LSF does not tell what they have."})


SYSTEM = Lsf()
