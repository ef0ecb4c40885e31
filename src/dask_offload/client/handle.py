"""What the server does for a cluster, by its name. Runs in the user's kernel or script.

It holds no state of the cluster's, so it stays right across restarts. `cluster.py` adds what needs
the scheduler.
"""

from __future__ import annotations

import html
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ..model import status
from ..model.errors import Invalid, OffloadError
from ..model.pools import field_of, known_pool
from ..model.runs import DEFAULT_PAGE, Run, RunPage
from ..model.spec import MAIN, Resolved, Spec
from ..model.trials import with_literals
from ..model.units import MIB, parse_memory
from . import card, rest
from .output import say
from .runs import Table, comparison, stage
from .tracebacks import all_without_our_frames

_POLL_SECONDS = 0.02
# How Dask's `Adaptive` paces itself. Here the cluster reacts at once, and `release_after` waits.
_PACING = {"wait_count", "target_duration", "worker_key"}


@all_without_our_frames
class Handle:
    """The part of `Cluster` that asks only the server."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._has_reloaded = False
        self._began_here = False  # so leaving a `with` block stops it
        self._said: set[str] = set()

    def _call(self, method: str, *path: str, body: object = None) -> status.Cluster:
        answer = rest.request(method, "clusters", self.name, *path, body=body)
        return status.Cluster.model_validate(answer)

    def info(self) -> status.Cluster:
        """All that the REST API says of the cluster, at one moment."""
        return self._call("GET")

    @property
    def state(self) -> status.ClusterState:
        return self.info().state

    @property
    def message(self) -> str:
        return self.info().message

    @property
    def workers(self) -> int:
        return self.info().workers

    @property
    def jobs(self) -> list[status.Job]:
        return self.info().jobs

    @property
    def spec(self) -> Spec:
        return self.info().spec

    @property
    def dashboard_link(self) -> str | None:
        """A path on Jupyter, or a URL on a private server. None unless the scheduler is there."""
        try:
            url = self.info().dashboard_url
        except OffloadError:
            return None  # showing a Client reads this, and must work without a server
        return url and f"{rest.private_origin() or ''}{url}status"

    def _resolved(self, pool: str | None = None) -> Resolved:
        info = self.info()
        if info.resolved is None:
            raise OffloadError(info.message)
        return info.resolved.of_pool(known_pool(pool, info.resolved.pools, self.name))

    def _as_jobs(
        self, workers: int | None, jobs: int | None, names: str, pool: str | None
    ) -> int | None:
        if workers is None:
            return jobs
        if jobs is not None:
            raise OffloadError(f"Give {names}, not both.")
        if isinstance(workers, bool) or not hasattr(workers, "__index__") or workers < 0:
            raise OffloadError(f"{workers!r} is not a number of workers. Give 0 or more.")
        return math.ceil(workers / self._resolved(pool).all_workers)

    def _jobs_with(
        self, jobs: int | None, cores: int | None, memory: str | None, pool: str | None
    ) -> list[float]:
        """The jobs that each of these amounts comes to, leaving out those that are None."""
        amounts: list[float] = [] if jobs is None else [jobs]
        if cores is not None:
            job = self._resolved(pool)
            amounts.append(cores / (job.nodes * job.cores))
        if memory is not None:
            job = self._resolved(pool)
            if not (each := job.nodes * (job.memory or 0)):
                raise OffloadError(f"The spec of {self.name} has no memory to count by. Give jobs.")
            try:
                size = parse_memory(memory) if isinstance(memory, str) else memory // MIB * MIB
            except ValueError as error:
                raise OffloadError(str(error)) from None
            amounts.append(size / each)
        return amounts

    def _at_least(
        self, jobs: int | None, cores: int | None, memory: str | None, pool: str | None
    ) -> int | None:
        if cores is None and memory is None:
            return jobs
        return math.ceil(max(self._jobs_with(jobs, cores, memory, pool)))

    def scale(
        self,
        n: int | None = None,
        jobs: int | None = None,
        memory: str | None = None,
        cores: int | None = None,
        *,
        pool: str | None = None,
    ) -> None:
        """Keep a fixed number of `jobs`, or enough for `n` workers, `memory` and `cores`.

        They are of the main pool, unless `pool` names another.
        """
        wanted = self._at_least(self._as_jobs(n, jobs, "n or jobs", pool), cores, memory, pool)
        self._set_scaling(pool, mode="fixed", jobs=wanted)

    def _set_scaling(self, pool: str | None, **scaling: object) -> None:
        self._call("PATCH", body={field_of(MAIN if pool is None else pool, "scaling"): scaling})

    def adapt(
        self,
        *,
        minimum: int | None = None,
        maximum: int | None = None,
        minimum_jobs: int | None = None,
        maximum_jobs: int | None = None,
        minimum_cores: int | None = None,
        maximum_cores: int | None = None,
        minimum_memory: str | None = None,
        maximum_memory: str | None = None,
        pool: str | None = None,
        interval: object = None,
        **pacing: object,
    ) -> None:
        """Ask for jobs while there is work. `minimum` and `maximum` count workers.

        Without a maximum, the present one stays. `interval`, `wait_count` and `target_duration`
        are ignored: the cluster reacts at once.
        """
        if unknown := sorted(pacing.keys() - _PACING):
            raise TypeError(f"adapt() got an unexpected keyword argument {unknown[0]!r}")
        least = self._as_jobs(minimum, minimum_jobs, "minimum or minimum_jobs", pool)
        least = self._at_least(least, minimum_cores, minimum_memory, pool) or 0
        most = self._as_jobs(maximum, maximum_jobs, "maximum or maximum_jobs", pool)
        if maximum_cores is not None or maximum_memory is not None:
            most = math.floor(min(self._jobs_with(most, maximum_cores, maximum_memory, pool)))
        if most is None:
            most = max(1, least, self._resolved(pool).scaling.maximum)
        self._set_scaling(pool, mode="adaptive", minimum=least, maximum=most)

    def job_script(self, pool: str | None = None) -> str:
        """The script that a job of this spec runs, in the main pool or in that one."""
        check = status.Check.model_validate(
            rest.request("POST", "check", body=self.spec.model_dump())
        )
        if check.script is None:
            raise Invalid.of(*check.problems)
        one = check.pools.get(known_pool(pool, check.pools, self.name))
        return (one and one.script) or check.script

    def start(self) -> None:
        """Start it if it is stopped, without waiting for it."""
        self._call("POST", "start")

    def stop(self) -> None:
        """Stop it, and wait until its jobs are gone. Its record stays."""
        self._stop_within(math.inf)

    def _stop_within(self, seconds: float) -> None:
        give_up = time.monotonic() + seconds
        self._call("POST", "stop")
        self._began_here = False
        info = wait_until(self, lambda info: has_settled(info) or time.monotonic() > give_up)
        if info.state == "stopping" and not info.stale:
            raise TimeoutError(f"{self.name} is still stopping after {seconds:g} s, and goes on.")
        if info.state == "stopping":
            raise OffloadError(info.message, status=503)

    def release(self) -> None:
        """Save what the idle jobs hold, and give them back now. It waits until they are gone.

        One that holds something which cannot be saved is kept, and a note says why.
        """
        going = {job.id for job in self._call("POST", "release").jobs if job.state == "draining"}

        def is_settled(info: status.Cluster) -> bool:
            return info.stale or not any(j.id in going and j.state == "draining" for j in info.jobs)

        for job in wait_until(self, is_settled).jobs:
            if job.held:
                say(f"Job {job.id}: {job.explanation}")

    def reload(self) -> None:
        """Load the modules that were edited since the cluster imported them. Jobs stay."""
        self._call("POST", "reload")
        self._has_reloaded = True  # the scheduler tells its clients too, but a moment later

    def run(self, command: Sequence[object], **fields: object) -> Run:
        """Stage a run, by default in this process's folder, and start the cluster if need be.

        `fields` are those of a run, such as `params` and `resume`. It does not wait.
        """
        if isinstance(command, str):
            raise OffloadError('Give the command as a list of words: ["python", "train.py"].')
        body = {"command": list(map(str, command)), "cwd": str(Path.cwd()), **fields}
        if isinstance(params := fields.get("params"), dict):
            body |= with_literals(params)
        run = Run.model_validate(stage(self.name, body))
        for warning in run.warnings if run.resume or run.snapshot else ():
            if warning not in self._said:  # once, though a loop stages a sweep
                self._said.add(warning)
                say(warning)
        self.start()
        return run

    def runs(self, limit: int = DEFAULT_PAGE) -> list[Run]:
        """The newest runs, newest first."""
        page = rest.request("GET", "clusters", self.name, "runs", query={"limit": limit})
        return RunPage.model_validate(page).runs

    def compare(self, sort: str | None = None, reverse: bool = False) -> Table:
        """A dict for each run, with its params and metrics, ascending by the column `sort`.

        A notebook shows the list as a table, and `pandas.DataFrame` takes it.
        """
        return Table.of(comparison(self.name, sort, reverse))

    def delete(self) -> None:
        """Stop it and forget it."""
        rest.request("DELETE", "clusters", self.name)

    def logs(self, job: str | int | None = None) -> str:
        """The end of one job's log or of `"scheduler"`'s. By default, of all that are listed."""
        if job is not None:
            text: str = rest.request("GET", "clusters", self.name, "logs", str(job))["text"]
            return text
        names = ["scheduler", *(each.id for each in self.jobs)]
        return "\n".join(f"==> {name} <==\n{self.logs(name)}" for name in names)

    def __repr__(self) -> str:
        try:
            return card.as_text(self.info())
        except OffloadError as error:
            return f"{self.name}: {error}"

    def _repr_html_(self) -> str:
        try:
            return card.as_html(self.info(), rest.private_origin() or "")
        except OffloadError as error:
            return f"<p>{html.escape(f'{self.name}: {error}')}</p>"


def has_settled(info: status.Cluster) -> bool:
    """Whether it is not stopping, or waiting for its stop is useless as Slurm does not answer."""
    return info.state != "stopping" or info.stale


def wait_until(cluster: Handle, condition: Callable[[status.Cluster], bool]) -> status.Cluster:
    """Ask the server until the cluster meets the condition, and return that answer."""
    pause = _POLL_SECONDS
    while not condition(info := cluster.info()):
        time.sleep(pause)
        pause = min(pause * 1.04, 1)
    return info
