"""What each route of the API asks of the catalog or the manager. `openapi.py` describes them."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING, get_args

from ..model.errors import Conflict, NotFound
from ..runtime.protocol.server import Reload
from .base import Handler, Routes, bad_argument

if TYPE_CHECKING:
    from ..model.runs import ChangedRuns, Run

_STOP_PATIENCE = 15  # a run has 5 s to end by itself before it is killed

api = Routes()


@api.route("GET site")
async def get_site(request: Handler) -> object:
    return await request.catalog.site(refresh=request.flag("refresh", False))


@api.route("POST check")
async def check_spec(request: Handler) -> object:
    ask_slurm, warm = request.flag("ask_slurm", True), request.flag("warm", False)
    check = await request.catalog.check(request.json_body(), ask_slurm=ask_slurm)
    if warm and check.resolved:
        await request.manager.warm(check.resolved)
    return check


@api.route("PUT profiles/{profile}")
async def save_profile(request: Handler, name: str) -> object:
    return await request.manager.profiles.save(name, request.json_body())


@api.route("DELETE profiles/{profile}", 204)
async def delete_profile(request: Handler, name: str) -> None:
    await request.manager.profiles.delete(name)


@api.route("POST jobqueue/export")
async def export_code(request: Handler) -> object:
    return await request.catalog.export(request.json_body())


@api.route("POST jobqueue/import")
async def import_code(request: Handler) -> object:
    return await request.catalog.read_code(request.json_body())


@api.route("GET openapi.json")
async def get_openapi(request: Handler) -> object:
    def build() -> object:
        from .openapi import document  # here, since few servers are ever asked for it

        return document(request.base_url)

    return await asyncio.to_thread(build)


@api.route("GET clusters/?", loads_parts=False)
async def list_clusters(request: Handler) -> object:
    """Every JupyterLab tab polls it, also for users who never make a cluster."""
    await request.loader.load_for_stored_clusters()
    return await request.manager.list() if request.loader.parts else []


@api.route("POST clusters/?", 201)
async def create_cluster(request: Handler) -> object:
    return await request.manager.create(request.json_body())


@api.route("GET clusters/{name}")
async def get_cluster(request: Handler, name: str) -> object:
    return await request.manager.get(name)


@api.route("PATCH clusters/{name}")
async def update_cluster(request: Handler, name: str) -> object:
    return await request.manager.update(name, request.json_body())


@api.route("DELETE clusters/{name}", 204)
async def delete_cluster(request: Handler, name: str) -> None:
    await request.manager.delete(name)


@api.route("POST clusters/{name}/start", 202)
async def start_cluster(request: Handler, name: str) -> object:
    body = request.json_body() if request.has_body else None
    return await request.manager.start(name, {} if body is None else body)


@api.route("POST clusters/{name}/stop", 202)
async def stop_cluster(request: Handler, name: str) -> object:
    return await request.manager.stop(name)


@api.route("POST clusters/{name}/reload")
async def reload_cluster(request: Handler, name: str) -> object:
    await request.manager.call(name, Reload())
    return await request.manager.get(name)


@api.route("POST clusters/{name}/jobs/{job_id}/release", 202)
async def release_job(request: Handler, name: str, job_id: str) -> object:
    return await request.manager.release(name, job_id)


@api.route("POST clusters/{name}/release", 202)
async def release_cluster(request: Handler, name: str) -> object:
    return await request.manager.release_idle(name)


@api.route("POST clusters/{name}/kernels/{kernel}/interrupt")
async def interrupt_kernel(request: Handler, name: str, kernel: str) -> object:
    return await request.manager.signal_kernel(name, kernel, restart=False)


@api.route("POST clusters/{name}/kernels/{kernel}/restart")
async def restart_kernel(request: Handler, name: str, kernel: str) -> object:
    return await request.manager.signal_kernel(name, kernel, restart=True)


@api.route("POST clusters/{name}/background/{queue}/cancel", 202)
async def cancel_cells(request: Handler, name: str, queue: str) -> object:
    return await request.manager.cancel_cells(name, queue)


@api.route("GET clusters/{name}/logs/{job_id}")
async def get_log(request: Handler, name: str, job_id: str) -> object:
    return await request.manager.log(name, job_id, request.whole("offset"))


@api.route("GET clusters/{name}/runs/?")
async def list_runs(request: Handler, name: str) -> object:
    from ..model.runs import DEFAULT_PAGE, MAX_PAGE, RunState

    offset, limit = request.whole("offset") or 0, request.whole("limit")
    size = min(DEFAULT_PAGE if limit is None else limit, MAX_PAGE)
    given, known = request.get_query_argument("state", ""), get_args(RunState)
    states = given.split(",") if given else known
    if not set(states) <= set(known):
        raise bad_argument("state", f"It must be one of {', '.join(known)}.")
    asked = offset, size, states, request.get_query_argument("sweep", None)
    return await request.manager.with_runs(name, lambda book, record: book.page(record, *asked))


@api.route("POST clusters/{name}/runs/?", 201)
async def stage_runs(request: Handler, name: str) -> object:
    body = await asyncio.to_thread(request.json_body)
    sweep = request.get_query_argument("sweep", None)
    runs = await request.manager.with_runs(name, lambda b, record: b.stage(record, body, sweep))
    return runs if isinstance(body, list) else runs[0]


@api.route("GET clusters/{name}/runs/{run_id}")
async def get_run(request: Handler, name: str, run_id: str) -> Run:
    return await request.manager.with_runs(name, lambda book, record: book.get(record, run_id))


async def _stop(request: Handler, name: str, ids: list[str]) -> ChangedRuns:
    """Returns once the runs have ended, where that takes no more than a moment."""
    stopped = await request.manager.with_runs(name, lambda book, _: book.stop(ids))
    give_up = time.monotonic() + _STOP_PATIENCE
    while True:
        changed = await request.manager.with_runs(name, lambda b, r: b.progress(r, stopped))
        if not changed.running or time.monotonic() > give_up:
            return changed
        await asyncio.sleep(0.1)


async def _delete(request: Handler, name: str, ids: list[str]) -> ChangedRuns:
    await _stop(request, name, ids)
    return await request.manager.with_runs(name, lambda book, _: book.delete(ids))


async def _selected(request: Handler, name: str) -> list[str]:
    body = await asyncio.to_thread(request.json_body)
    return await request.manager.with_runs(name, lambda book, _: book.select(body))


@api.route("POST clusters/{name}/runs/{run_id}/stop", 202)
async def stop_run(request: Handler, name: str, run_id: str) -> Run:
    await _stop(request, name, [(await get_run(request, name, run_id)).id])
    return await get_run(request, name, run_id)


@api.route("DELETE clusters/{name}/runs/{run_id}", 204)
async def delete_run(request: Handler, name: str, run_id: str) -> None:
    if (await _delete(request, name, [(await get_run(request, name, run_id)).id])).running:
        raise Conflict(f"Run {run_id} is told to stop, but has not ended yet. Try again.")


@api.route("POST clusters/{name}/stop-runs", 202)
async def stop_runs(request: Handler, name: str) -> object:
    return await _stop(request, name, await _selected(request, name))


@api.route("POST clusters/{name}/delete-runs")
async def delete_runs(request: Handler, name: str) -> object:
    return await _delete(request, name, await _selected(request, name))


@api.route("GET clusters/{name}/runs/{run_id}/log")
async def get_run_log(request: Handler, name: str, run_id: str) -> object:
    offset, rank = request.whole("offset"), request.whole("rank") or 0
    return await request.manager.with_runs(name, lambda book, _: book.log(run_id, offset, rank))


@api.route("POST clusters/{name}/runs/{run_id}/again", 201)
async def stage_run_again(request: Handler, name: str, run_id: str) -> object:
    return await request.manager.with_runs(name, lambda book, record: book.again(record, run_id))


@api.route("GET clusters/{name}/runs/{run_id}/metrics")
async def get_run_metrics(request: Handler, name: str, run_id: str) -> object:
    return await request.manager.with_runs(name, lambda book, record: book.metrics(record, run_id))


@api.route("POST clusters/{name}/sweep", 201)
async def stage_sweep(request: Handler, name: str) -> object:
    body = request.json_body()
    return await request.manager.with_runs(name, lambda book, record: book.sweep(record, body))


@api.route("POST clusters/{name}/sweep/count")
async def count_sweep(request: Handler, name: str) -> object:
    body = request.json_body()
    return await request.manager.with_runs(name, lambda book, _: book.count(body))


@api.route("GET clusters/{name}/compare")
async def compare_runs(request: Handler, name: str) -> object:
    sort, reverse = request.get_query_argument("sort", None), request.flag("reverse", False)
    return await request.manager.with_runs(name, lambda b, r: b.compare(r, sort, reverse))


@api.route("GET POST PUT PATCH DELETE .*", loads_parts=False)
async def any_other(request: Handler) -> None:
    """Answers 404 as JSON, where Jupyter would send a page."""
    raise NotFound(f"There is no route {request.request.path[:200]}.")
