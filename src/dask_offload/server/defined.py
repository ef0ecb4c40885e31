"""Clusters that config defines. At each start of Jupyter, the user's are brought in line with it.

`defined.json` remembers each definition as it was last applied. That tells a change of the config
from a change by the user, and a cluster that is new from one that the user has deleted.
"""

import asyncio
import json
import shutil
from typing import Any

from ..catalog import Approved, Catalog
from ..files import make_private_folder, write_atomically
from ..manager import start_folder
from ..manager.context import ServerContext
from ..manager.manager import ClusterManager
from ..manager.record import Outcome
from ..model.errors import Conflict, NotFound, OffloadError, Problem
from ..model.settings import Definition
from ..model.spec import Spec
from ..model.status import Cluster
from ..model.validation import parse

_Fields = dict[str, Any]


class DefinedClusters:
    """Creates, updates and starts the clusters that config defines."""

    def __init__(self, context: ServerContext, catalog: Catalog, manager: ClusterManager) -> None:
        self._context, self._catalog, self._manager = context, catalog, manager
        self._path = context.store.state_directory / "defined.json"

    async def apply(self, beside_labextension: bool) -> None:
        """Apply every definition.

        `beside_labextension` says that dask-labextension is enabled too.
        """
        own = self._context.settings.clusters
        for name, definition in {**await self._catalog.labextension_clusters(), **own}.items():
            setting = f"DaskOffload.clusters.{name}" if name in own else "labextension.initial"
            try:
                cluster = await self._bring_in_line(name, definition)
                # dask-labextension starts a cluster of its own for each of `initial`.
                if cluster and definition.start and (name in own or not beside_labextension):
                    await self._start(cluster, may_hold_gpus=name in own)
            except (OffloadError, OSError) as error:
                self._catalog.report(Problem(setting, f"Cluster {name}: {error}"))

    async def _bring_in_line(self, name: str, definition: Definition) -> Cluster | None:
        """Create or update one cluster.

        None where the user has deleted it, or had one of that name first.
        """
        wanted = definition.model_dump(mode="json", exclude={"start"})
        applied = (await asyncio.to_thread(self._load)).get(name)
        try:
            cluster = await self._manager.get(name)
        except NotFound:
            if applied is not None or not await self._create(parse(Spec, {**wanted, "name": name})):
                return None
        else:
            if applied is None:
                return None
            if applied == wanted or cluster.state not in ("stopped", "failed"):
                return cluster
            now = cluster.spec.model_dump(mode="json")
            untouched = [f for f in wanted.keys() | applied if now.get(f) == applied.get(f)]
            await self._manager.update(name, {field: wanted.get(field) for field in untouched})
        await asyncio.to_thread(self._remember, name, wanted)
        return await self._manager.get(name)

    async def _start(self, cluster: Cluster, may_hold_gpus: bool) -> None:
        if cluster.state in ("starting", "running"):
            return
        pools = cluster.resolved.all_pools.values() if cluster.resolved else ()
        if any(pool.gpus and pool.scaling.minimum for pool in pools) and not may_hold_gpus:
            raise Conflict("It would hold GPUs with no work, so it waits for Start or connect().")
        await self._manager.start(cluster.name, {})

    async def _create(self, spec: Spec) -> bool:
        """Create a cluster in the stopped state, so that nothing runs or is submitted."""
        approved = await self._catalog.approve(spec, ask_slurm=False)
        return await asyncio.to_thread(self._save_if_free, spec, approved)

    def _save_if_free(self, spec: Spec, approved: Approved) -> bool:
        store, record = self._context.store, start_folder.new_record(self._context, spec, approved)
        shutil.rmtree(record.start.sockets)
        record.state = "stopped"
        record.start.outcome = Outcome(message="Defined in config, and not started yet.")
        if not (lock := store.lock(spec.name)):
            return False
        with lock:
            if is_free := spec.name.lower() not in map(str.lower, store.names()):
                store.save(spec.name, record.model_dump_json(indent=1))
            return is_free

    def _load(self) -> dict[str, _Fields]:
        try:
            stored = json.loads(self._path.read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError:
            stored = None
        match stored:
            case {"version": 1, "clusters": dict(applied)} if all(
                isinstance(fields, dict) for fields in applied.values()
            ):
                return applied
        raise Conflict(f"{self._path} cannot be read. Mend or remove it.")

    def _remember(self, name: str, fields: _Fields) -> None:
        make_private_folder(self._path.parent)
        stored = {"version": 1, "clusters": {**self._load(), name: fields}}
        write_atomically(self._path, json.dumps(stored, indent=2) + "\n")
