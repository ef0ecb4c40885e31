"""Stands in for OpenPBS, after its pages qsub(1B), qselect(1B), qstat(1B) and pbsdsh(1B)."""

import re
import signal
import textwrap
import time

from .daemon import GPUS, NODES, USER, Daemon, Failure, Job, header, read_options

QUEUES = {
    "main": {"resources_max.ngpus": 0, "resources_max.walltime": "02:00:00"},
    "gpu": {"resources_max.walltime": "00:30:00", "max_queued": "[u:PBS_GENERIC=5]"},
    "retired": {"enabled": "False"},
}
IN_A_CHUNK = {"ncpus", "mem", "ngpus", "gpu_type", "mpiprocs"}


def show(heading, attributes):
    """A long line goes on after a tab, wherever it is cut."""
    lines = (f"    {name} = {value}" for name, value in attributes.items() if value is not None)
    cut = ("\n\t".join(textwrap.wrap(line, 78, drop_whitespace=False)) for line in lines)
    return "\n".join([heading, *cut, "", ""])


def clock(seconds):
    return time.strftime("%H:%M:%S", time.gmtime(seconds))


class Pbs(Daemon):
    signals = dict.fromkeys(("user", "walltime"), (signal.SIGTERM, signal.SIGKILL))

    def qsub(self, words, script, env):
        valued = ("-A", "-j", "-l", "-m", "-M", "-N", "-o", "-P", "-q", "-r", "-S", "-W")
        pairs, operands = read_options([*header(script, "#PBS"), *words], ("-f", "-h"), valued)
        given = dict(pairs)
        wide = dict(value.split("=", 1) for option, value in pairs if option == "-l")
        count, *parts = wide.get("select", "1").split(":")
        chunk = dict(part.split("=") for part in parts)
        if unknown := [
            *(wide.keys() - {"select", "walltime", "place"}),
            *(chunk.keys() - IN_A_CHUNK),
        ]:
            raise Failure(188, f"qsub: Unknown resource: {unknown[0]}")
        if operands or not re.fullmatch(r"\d+[kmg]?b", chunk.get("mem", "1b"), re.I):
            raise Failure(188, "qsub: Illegal attribute or resource value Resource_List.select")
        if (queue := given.get("-q", "main")) not in QUEUES:
            raise Failure(170, "qsub: Unknown queue")
        hours, minutes, seconds = map(int, wide.get("walltime", "1:0:0").split(":"))
        size = (int(chunk.get("ncpus", 1)), int(count), int(chunk.get("ngpus", 0)))
        walltime = 3600 * hours + 60 * minutes + seconds
        job = Job(
            given["-N"], script, queue, *size, walltime, "-h" in given, given.get("-S", "false")
        )
        return f"{self.add(job)}.pbs1\n"

    def launch(self, job, script):
        """The script is a child of the job's shell, which starts in the home folder."""
        nodes = self.folder / f"{job.id}.nodes"
        nodes.write_text("".join(f"{host}\n" for host in job.hosts))
        own = {"PBS_JOBID": f"{job.id}.pbs1", "PBS_NODEFILE": str(nodes), "PBS_JOBNAME": job.name}
        own |= dict.fromkeys(("NCPUS", "OMP_NUM_THREADS"), str(job.cores))
        return [job.shell, "-c", '"$0"; exit', str(script)], own

    def qselect(self, words, script, env):
        given = dict(read_options(words, (), ("-u", "-N"))[0])
        named = (job for job in self.live if job.name == given["-N"] and given["-u"] == USER)
        return "".join(f"{job.id}.pbs1\n" for job in named)

    def _each(self, command, ids, act, with_finished=False):
        out, errors = [], []
        for name in ids:
            job = self.jobs.get(name.partition(".")[0])
            if not job:
                errors.append(f"{command}: Unknown Job Id {name}.pbs1")
            elif job.ended and not with_finished:
                errors.append(f"{command}: {name}.pbs1 Job has finished, use -x or -H")
            else:
                out.append(act(job) or "")
        if errors:
            raise Failure(35, "\n".join(errors), *out)
        return "".join(out)

    def qdel(self, words, script, env):
        return self._each("qdel", read_options(words, (), ())[1], lambda job: self.end(job, "user"))

    def _describe(self, job, env):
        state = "F" if job.ended else "R" if job.process else "H" if job.is_held else "Q"
        status = job.code if job.code is None or job.code >= 0 else 256 - job.code
        # Times are shown in the zone of whoever asks, which here is five hours ahead.
        shift = 0 if env.get("TZ") == "UTC" else 5 * 3600
        wait = (
            "Not Running: Insufficient amount of resource: ngpus (R: 2 A: 0 T: 2) and a long tail"
        )
        return show(
            f"Job Id: {job.id}.pbs1",
            {
                "Job_Name": job.name,
                "Job_Owner": f"{USER}@login1",
                "job_state": state,
                "queue": job.queue,
                "exec_host": job.started and "+".join(f"{h}/0*{job.cores}" for h in job.hosts),
                "Resource_List.walltime": clock(job.walltime),
                "stime": job.started and time.asctime(time.gmtime(job.started + shift)),
                "substate": job.ended and (91 if job.ended_by == "user" else 92),
                "comment": wait if state == "Q" and job.gpus > len(self.free_gpus) else None,
                "Exit_status": -29 if job.ended and job.ended_by == "walltime" else status,
            },
        )

    def qstat(self, words, script, env):
        pairs, ids = read_options(words, ("-f", "-x", "-Q", "-B"), ())
        given = dict(pairs)
        if "-B" in given:
            return show("Server: pbs1", {"server_state": "Active", "default_queue": "main"})
        if "-Q" in given:
            usual = {"queue_type": "Execution", "enabled": "True", "started": "True"}
            return "".join(show(f"Queue: {name}", usual | own) for name, own in QUEUES.items())
        return self._each("qstat", ids, lambda job: self._describe(job, env), "-x" in given)

    def pbsnodes(self, words, script, env):
        read_options(words, ("-a", "-v"), ())
        size = {"state": "free", "resources_available.mem": "67108864kb"}
        size["resources_available.ncpus"] = 8
        gpus = {
            "resources_available.gpu_type": "t4",
            "resources_available.ngpus": GPUS,
            "resources_assigned.ngpus": GPUS - len(self.free_gpus),
        }
        return show(NODES[0], size) + show(NODES[1], size | gpus)


if __name__ == "__main__":
    Pbs().serve()
