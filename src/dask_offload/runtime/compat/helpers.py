"""Functions and classes from distributed's undocumented modules, for any process."""

# mypy: implicit-reexport
# ruff: noqa: F401

from distributed.protocol.pickle import dumps
from distributed.protocol.serialize import dask_serialize, deserialize_bytes, serialize_bytelist
from distributed.system import MEMORY_LIMIT
from distributed.threadpoolexecutor import ThreadPoolExecutor
from distributed.utils import Log, Logs, LoopRunner, get_ip, sync
from distributed.versions import get_versions
