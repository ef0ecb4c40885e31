"""A cluster's record as the API shows it. It reads only memory."""

import json
from collections import defaultdict

from ...locations import CURRENT, connection_in
from ...model.runs import RunCounts
from ...model.spec import Spec
from ...model.status import Cluster, Job, PoolStatus, RemoteKernel, Stored, Usage
from ...model.units import HOUR
from ...runtime.launch import CERTIFICATE_FILE, KEY_FILE, SCHEDULER_FILE
from ..context import ServerContext
from ..messages import headline, shortfalls, split_message, warnings
from ..prologue import without_failure
from ..record import Record
from ..store import Unreadable
from ..transitions import seconds_run
from .background import cell_view
from .job import job_view
from .overnight import overnight

_PLAIN = """\
import json
from distributed import Client, Security

folder = {folder}
with open(f"{{folder}}/{scheduler}") as file:
    address = json.load(file)["address"]
"""
_PLAIN_TLS = """\
certificate, key = f"{{folder}}/{certificate}", f"{{folder}}/{key}"
security = Security(
    require_encryption=True,
    tls_ca_file=certificate,
    tls_client_cert=certificate,
    tls_client_key=key,
)
client = Client(address, security=security)"""
_PLAIN_TCP = "client = Client(address)"


class Viewer:
    """Builds the API's `Cluster` from a record."""

    def __init__(self, context: ServerContext, base_url: str) -> None:
        self._context, self._base_url = context, base_url

    def _snippets(self, name: str) -> dict[str, str]:
        plain = (_PLAIN + (_PLAIN_TLS if self._context.settings.tls else _PLAIN_TCP)).format(
            folder=json.dumps(str(self._context.store.folder(name) / CURRENT), ensure_ascii=False),
            scheduler=SCHEDULER_FILE,
            certificate=CERTIFICATE_FILE,
            key=KEY_FILE,
        )
        snippet = f'from dask_offload import connect\nclient = connect("{name}")'
        return {"snippet": snippet, "plain_snippet": plain}

    def unreadable(self, record: Unreadable) -> Cluster:
        """Show a record that cannot be read as a failed cluster."""
        return Cluster(
            name=record.name,
            spec=Spec(name=record.name),
            resolved=None,
            state="failed",
            message=record.message,
            message_parts=split_message(record.message, [], None),
            attention="user",
            **self._snippets(record.name),
        )

    def cluster(
        self, record: Record, now: float, runs: RunCounts, owned: bool, troubles: list[str]
    ) -> Cluster:
        """`owned` says that this server runs it, and `troubles` are extra warnings."""
        name, start = record.spec.name, record.start
        report = start.report if record.state == "running" else None
        jobs = [job_view(record, job, now) for job in sorted(start.jobs, key=lambda j: not j.live)]
        message, attention = headline(record, jobs, runs, now)
        log_tail = without_failure(start.outcome.log_tail) if start.outcome else None
        stops_at = report.stops_at if report else None
        here = report and start.host == self._context.name
        root, resolved = self._context.working_directory, record.resolved
        return Cluster(
            name=name,
            spec=record.spec,
            resolved=record.resolved,
            state=record.state,
            message=message,
            message_parts=split_message(message, jobs, log_tail),
            attention=attention,
            warnings=[*troubles, *warnings(record, now)],
            log_tail=log_tail,
            workers=report.workers if report else 0,
            jobs=jobs,
            pools=_pools(record, jobs, now),
            tasks=report.tasks if report else 0,
            results=report.results if report else 0,
            kernels=[RemoteKernel(**vars(each)) for each in (report.kernels if report else ())],
            background=[cell_view(c, now, root) for c in (report.background if report else ())],
            overnight={
                pool: [*overnight(self._context, resolved, pool, "cell")]
                for pool in resolved.all_pools
            },
            stored=Stored(
                results=report.stored_results if report else 0,
                bytes=report.stored_bytes if report else 0,
            ),
            runs=runs,
            stale_modules=report.stale_modules if report else [],
            stale=start.stale is not None,
            holder=start.holder if record.active and not owned else None,
            stops_in_seconds=max(0, round(stops_at - now)) if stops_at else None,
            usage=_usage(record, now),
            connection=report
            and connection_in(report.address, self._context.store.start_folder(record)),
            **self._snippets(name),
            dashboard_url=f"{self._base_url}dask-offload/dashboard/{name}/" if here else None,
        )


def _pools(record: Record, jobs: list[Job], now: float) -> list[PoolStatus]:
    if not record.resolved.pools:
        return []
    troubles = shortfalls(record, now) if record.state == "running" else {}
    pools = []
    for name in record.resolved.all_pools:
        workers = sum(job.workers for job in jobs if job.pool == name)
        pool = PoolStatus(name=name, workers=workers, usage=_usage(record, now, name))
        pool.trouble, pool.attention = troubles.get(name, (None, "none"))
        pools.append(pool)
    return pools


def _usage(record: Record, now: float, only: str | None = None) -> Usage:
    """Of all pools, or of that one."""
    sums: defaultdict[str, float] = defaultdict(float)
    for name, pool in record.start.all_pools.items():
        if only in (None, name):
            jobs = [job for job in record.start.jobs if job.pool == name]
            seconds = pool.forgotten_seconds + sum(seconds_run(job, now) for job in jobs)
            busy = pool.forgotten_busy_seconds + sum(job.busy_seconds for job in jobs)
            for what, each in (("gpu", pool.gpus), ("core", pool.cores)):
                sums[f"{what}_hours"] += seconds * each
                sums[f"idle_{what}_hours"] += max(0, seconds - busy) * each
    return Usage(**{field: round(seconds / HOUR, 4) for field, seconds in sums.items()})
