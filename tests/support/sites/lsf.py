"""Stands in for LSF 10.1, after IBM's command reference."""

import fnmatch
import json
import re
import signal
import time

from .daemon import GPUS, NODES, Daemon, Failure, Job, header, read_options

QUEUE = """
QUEUE: {name}
  -- For tests.  {default}

PARAMETERS/STATISTICS
PRIO NICE STATUS          MAX JL/U JL/P JL/H NJOBS  PEND   RUN SSUSP USUSP  RSV PJOBS
 30    0  {state}:Active       -    -    -    -     0     0     0     0     0    0     0

DEFAULT LIMITS:
 RUNLIMIT
 15.0 min

MAXIMUM LIMITS:
 CPULIMIT                 RUNLIMIT
 9999.0 min of cpu1       {minutes}.0 min

USERS: all
HOSTS:  {hosts}
"""
QUEUES = {
    "main": ("This is the default queue.", "Open", 120, "all ~cards/"),
    "gpu": ("", "Open", 30, "cards/"),
    "retired": ("", "Closed", 30, "cpu1"),
}
REQUIREMENT = r"span\[(hosts=1|ptile=\d+)\]|rusage\[mem=\d+[KMG]B\]|select\[([^]'-]|'[^']+')+\]"
REASONS = {
    "user": "TERM_OWNER: job killed by owner",
    "walltime": "TERM_RUNLIMIT: job killed after reaching LSF run time limit",
}


class Lsf(Daemon):
    signals = {  # noqa: RUF012
        "user": (signal.SIGINT, signal.SIGTERM, signal.SIGKILL),
        "walltime": (signal.SIGUSR2, signal.SIGINT, signal.SIGTERM, signal.SIGKILL),
    }

    def belongs_to(self, job, process):
        """As with cgroups, also what has left the job's session."""
        return process.environ().get("LSB_JOBFILENAME") == f"{self.folder}/{job.id}.script"

    def bsub(self, words, script, env):
        valued = ("-J", "-M", "-n", "-o", "-P", "-q", "-R", "-U", "-W", "-gpu")
        pairs, _ = read_options([*header(script, "#BSUB"), *words], ("-rn", "-H", "-x"), valued)
        given, needs = dict(pairs), [value for option, value in pairs if option == "-R"]
        if bad := [need for need in needs if not re.fullmatch(REQUIREMENT, need)]:
            raise Failure(255, f"{bad[0]}: Bad resource requirement syntax. Job not submitted.")
        if (queue := given.get("-q", "main")) not in QUEUES:
            raise Failure(255, f"{queue}: No such queue. Job not submitted.")
        tasks, tile = int(given.get("-n", 1)), re.search(r"ptile=(\d+)", " ".join(needs))
        cores = int(tile[1]) if tile else tasks
        gpus = dict(part.split("=") for part in given.get("-gpu", "num=0").split(":"))
        hours, minutes = map(int, given.get("-W", "0:15").split(":"))
        size = (
            cores,
            tasks // cores,
            int(gpus["num"].removesuffix("/host")),
            3600 * hours + 60 * minutes,
        )
        job = Job(given["-J"], script, queue, *size, "-H" in given, env=env)
        return f"bsub info: 1 note\nJob <{self.add(job)}> is submitted to queue <{queue}>.\n"

    def launch(self, job, script):
        hosts = " ".join(f"{host} {job.cores}" for host in job.hosts)
        own = {"LSB_JOBID": str(job.id), "LSB_MCPU_HOSTS": f"{hosts} ", "LSB_JOBNAME": job.name}
        own["LSB_JOBFILENAME"] = str(script)
        return ["/bin/sh", "-c", '"$0"; exit', str(script)], own

    def _fields(self, job):
        state = "RUN" if job.process else "PSUSP" if job.is_held else "PEND"
        if job.ended:
            state = "DONE" if job.code == 0 and not job.ended_by else "EXIT"
        ran = int((job.ended or time.time()) - job.started) if job.started else 0
        wait = "Job's requirements for reserving resource (ngpus_physical) not satisfied: 1 host;"
        return {
            "jobid": job.id,
            "job_name": job.name,
            "stat": state,
            "first_host": job.hosts[0] if job.started else "",
            "run_time": f"{ran} second(s)",
            "runtimelimit": f"{job.walltime / 60:.1f}",
            "exit_code": (job.code if job.code > 0 else 128 - job.code) if job.code else "",
            "exit_reason": REASONS.get(job.ended_by, "") if job.ended else "",
            "pend_reason": wait if state == "PEND" else "",
        }

    def bjobs(self, words, script, env):
        pairs, ids = read_options(words, ("-a", "-json"), ("-o", "-J"))
        given = dict(pairs)
        jobs = [self.jobs[each] for each in ids] or (
            self.jobs.values() if "-a" in given else self.live
        )
        named = [
            self._fields(job) for job in jobs if fnmatch.fnmatch(job.name, given.get("-J", "*"))
        ]
        if not named:
            raise Failure(255, f"Job <{given['-J']}> is not found")
        records = [{name.upper(): str(job[name]) for name in given["-o"].split()} for job in named]
        return json.dumps({"COMMAND": "bjobs", "JOBS": len(records), "RECORDS": records}, indent=2)

    def bkill(self, words, script, env):
        pairs, ids = read_options(words, (), ("-J",))
        if ids == ["0"]:
            ids = [str(job.id) for job in self.live if dict(pairs).get("-J", job.name) == job.name]
        over = [each for each in ids if self.jobs[each].ended]
        for each in {*ids} - {*over}:
            self.end(self.jobs[each], "user")
        if over:
            raise Failure(
                255, "\n".join(f"Job <{each}>: Job has already finished" for each in over)
            )
        return "".join(f"Job <{each}> is being terminated\n" for each in ids)

    def bqueues(self, words, script, env):
        read_options(words, ("-l",), ("-u",))
        return ("-" * 79).join(
            QUEUE.format(name=name, default=default, state=state, minutes=minutes, hosts=hosts)
            for name, (default, state, minutes, hosts) in QUEUES.items()
        )

    def bmgroup(self, words, script, env):
        read_options(words, ("-r", "-w"), ())
        return f"GROUP_NAME    HOSTS     GROUP_ADMIN\ncards         {NODES[1]}  ( - )\n"

    def lshosts(self, words, script, env):
        read_options(words, ("-w",), ())
        rows = (f"{node}   X86_64  Opteron8  60.0     8    64G   3.9G    Yes ()" for node in NODES)
        return "\n".join(
            ["HOST_NAME  type  model  cpuf ncpus maxmem maxswp server RESOURCES", *rows]
        )

    def bhosts(self, words, script, env):
        read_options(words, ("-gpu", "-w"), ())
        lines = ["HOST_NAME   GPU_ID   MODEL   MUSED   MRSV  NJOBS    RUN   SUSP    RSV"]
        for n in range(GPUS):
            host, used = "" if n else NODES[1], int(n not in self.free_gpus)
            lines.append(
                f"{host:17}{n}      t4    273M     0M      {used}      {used}      0      0"
            )
        return "\n".join(lines)


if __name__ == "__main__":
    Lsf().serve()
