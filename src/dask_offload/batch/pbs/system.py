"""PBS behind the interface."""

import asyncio
import re
from collections.abc import Mapping, Sequence

from ...model.settings import Settings
from ..commands import Commands
from ..environment import Variables
from ..shared.job_start import BASH
from ..shared.site import Offer
from ..shared.states import Listed
from ..shared.system import QueueSystem, patterns
from . import parse
from .directives import PbsGrammar

_CANCEL_ALL = 'ids=$("$0" -u "$(id -un)" -N "$2") && [ -n "$ids" ] && exec "$1" $ids'


class Pbs(QueueSystem):
    """Jobs are submitted with qsub."""

    kind, grammar = "pbs", PbsGrammar()
    variables = Variables(
        steering=("PBS_*", "NCPUS"),
        finding=("PBS_CONF_FILE", "PBS_DEFAULT", "PBS_SERVER", "PBS_EXEC"),
        job_id="PBS_JOBID",
        fixed={"TZ": "UTC"},
    )
    job_id, cores_variable = "${PBS_JOBID%%.*}", "NCPUS"
    # pbsdsh counts the lines of the file, which has one for each of a node's MPI processes.
    other_nodes = (
        "awk '!seen[$0]++ && NR > 1 {print NR - 1}' \"$PBS_NODEFILE\"",
        'pbsdsh -n "$node" --',
    )
    cancels, releases, moves_jobs = "qdel", "qrls", True
    mend_silence = "Try `qstat -B`. If that fails too, tell the site's staff."

    submitted = re.compile(r"(?m)^([0-9]{1,12})\.[A-Za-z]\S*\s*$")
    out_of_reach = patterns(
        "cannot connect to|connection (refused|timed out|reset)|communication failure",
        "end of file|premature end of message|no route to host|pbs_iff",
        "server shutting down|no free connections|connection table full",
    )
    # Not "invalid for state of job", which also refuses one whose node is being provisioned.
    gone = patterns("unknown job id|job has finished")
    submit_limit = patterns("would exceed .*limit(?! on resource)|maximum number of jobs")
    refusals = {  # noqa: RUF012
        "unknown resource.*gpu_type": ("gpu_type", "Set c.DaskOffload.gpu_type_resource."),
        "unknown resource.*ngpus": ("gpus", "Set c.DaskOffload.gpu_resource."),
        "unknown resource|illegal|usage:": ("directives", ""),
        "account|project|allocation": ("account", ""),
        "walltime": ("walltime", ""),
        "queue": ("partition", ""),
    }
    waits = {  # noqa: RUF012
        "can never run": ("user", "It can never start. Ask for less, or for another queue."),
        "limit": ("wait", "It waits for one of your jobs, or your group's, to end."),
        "insufficient amount|not enough|in use": ("wait", "It waits for a node with room."),
        "top job|strict sorted order|starving": (
            "wait",
            "Other jobs are ahead of it in the queue.",
        ),
        "dedicated time": ("site", "Maintenance begins before it would end."),
        "queue not started": ("site", "The site has stopped its queue, so no job starts."),
    }

    def submit_words(self, tag: str) -> Sequence[str]:
        # Without -f, qsub leaves a process behind that holds its output open.
        return ["qsub", "-f", "-N", tag, "-S", BASH, "-o", "/dev/null", "-j", "oe", "-r", "n"]

    def cancel_all_words(self, commands: Commands, tag: str) -> list[str]:
        return ["sh", "-c", _CANCEL_ALL, commands.path("qselect"), commands.path("qdel"), tag]

    def inherited_fields(self, variables: Mapping[str, str]) -> dict[str, str]:
        """dask-jobqueue reads this variable, and so sites tell their users to set it."""
        return {"account": account} if (account := variables.get("PBS_ACCOUNT")) else {}

    def scope(self, tag: str) -> str:
        """By name, since qstat's full form of all of a user's jobs can be megabytes."""
        return tag

    async def _show(self, commands: Commands, *arguments: str) -> list[Listed]:
        output = await commands.run("qstat", "-f", *arguments, harmless=self.gone)
        return await asyncio.to_thread(parse.jobs, output.stdout)

    async def list_jobs(self, commands: Commands, scope: str) -> list[Listed]:
        """qselect says which there are, since a site's qstat may answer from a cache."""
        user = await commands.host.user()
        ids = parse.numbers((await commands.run("qselect", "-u", user.name, "-N", scope)).stdout)
        shown = {job.id: job.seen for job in await self._show(commands, *ids)} if ids else {}
        return [Listed(job_id, scope, shown.get(job_id)) for job_id in ids]

    async def list_own_job(self, commands: Commands, job_id: str) -> list[Listed]:
        return await self._show(commands, job_id) if job_id.isdecimal() else []

    async def history(self, commands: Commands, tag: str, ids: Sequence[str]) -> list[Listed]:
        return await self._show(commands, "-x", *ids)

    async def read_site(self, commands: Commands, settings: Settings) -> Offer:
        user, queues, server, nodes = await asyncio.gather(
            commands.host.user(),
            commands.run("qstat", "-Q", "-f"),
            commands.ask("qstat", "-B", "-f"),
            commands.ask("pbsnodes", "-a", "-v"),
        )
        told = (queues.stdout, server, nodes, user.name, settings)
        found = await asyncio.to_thread(parse.queues, *told)
        return Offer(found, unknown={} if nodes else {"nodes": "pbsnodes does not list them."})


SYSTEM = Pbs()
