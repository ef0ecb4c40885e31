"""A cluster's record, made without a server."""

from dask_offload.manager.record import Record, Start
from dask_offload.model.interpreter import Interpreter
from dask_offload.model.spec import Resolved, Spec


def new_record(scaling, state="running", name="a", tag="dask-a-0", **start):
    return Record(
        state=state,
        spec=Spec(name=name, kind="slurm", scaling=scaling),
        resolved=Resolved(
            name=name, kind="slurm", cores=1, workers_per_job=1, walltime=1800, scaling=scaling
        ),
        start=Start(
            host="here",
            holder="",
            sockets="",
            logs="",
            cores=1,
            gpus=0,
            tag=tag,
            interpreter=Interpreter(command=["python"]),
            **start,
        ),
    )
