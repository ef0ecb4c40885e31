"""`c.DaskOffload.*` as Jupyter lists it. Types and defaults are in `model/settings.py`."""

import ast
import contextlib
import json
from typing import Any

from traitlets import Any as AnyTrait
from traitlets.config import Configurable


class _Setting(AnyTrait):
    """Takes any value, since a trait that refused one would keep the extension from loading."""

    def __init__(self, description: str) -> None:
        super().__init__(None, help=description)
        self.tag(config=True)

    def from_string(self, text: str) -> Any:
        for read in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError):
                return read(text)
        return text


class SettingTraits(Configurable):
    """Declares each setting to Jupyter, with the help that `--help-all` prints."""

    profiles = _Setting("Presets by name, each part of a spec.")
    clusters = _Setting("Clusters that each user finds ready, by name. 'start': True starts one.")
    slurm_defaults = _Setting("Spec defaults for Slurm clusters.")
    pbs_defaults = _Setting("Spec defaults for PBS clusters.")
    lsf_defaults = _Setting("Spec defaults for LSF clusters.")
    sge_defaults = _Setting("Spec defaults for Grid Engine clusters.")
    local_defaults = _Setting("Spec defaults for Local clusters.")
    max_jobs = _Setting("The most jobs that one cluster may ask for.")
    max_clusters = _Setting("The most clusters that one user may have running at once.")
    memory_option = _Setting("The sbatch option that asks for memory. Dask keeps its limit anyway.")
    gpu_option = _Setting("The sbatch option that asks for GPUs.")
    memory_resource = _Setting(
        "PBS, LSF, Grid Engine: the resource that asks for memory, or 'none'. Default: mem, and "
        "mem_free on Grid Engine."
    )
    memory_per = _Setting(
        "PBS, LSF, Grid Engine: what that resource counts for. Default: job, and core on Grid "
        "Engine."
    )
    gpu_resource = _Setting(
        "The resource that counts GPUs. Default: ngpus on PBS, gpu on Grid Engine, and on LSF none "
        "but its own option."
    )
    gpus_per = _Setting("What that resource counts for. For each core, it is a fraction.")
    gpu_type_resource = _Setting(
        "The resource that names a GPU's model. Default: gpu_type, and on LSF none but gmodel."
    )
    parallel_environment = _Setting("Grid Engine: the one that gives a job cores of one node.")
    omit_options = _Setting("Options to leave out of job scripts, such as '--nodes' or '-M'.")
    commands = _Setting("Paths of batch commands that are not on PATH, by command.")
    submit_host = _Setting(
        "The host on which batch commands run, through the user's ssh. Default: this one."
    )
    slurm_timeout = _Setting(
        "Seconds to wait for any batch system's command before it counts as out of reach."
    )
    drop_variables = _Setting(
        "More variables of Jupyter's to keep from jobs. '*' matches any text."
    )
    keep_variables = _Setting("Variables to pass on that would be dropped. '*' matches any text.")
    shell = _Setting("What runs job scripts, such as '/bin/bash -l'.")
    launch_prefix = _Setting(
        "Words put before Python in a batch job: srun, or a container runtime."
    )
    state_directory = _Setting(
        "Where records, keys and logs are kept. Jobs must be able to write there. Default: "
        "dask-offload in Jupyter's data folder."
    )
    log_directory = _Setting("Where logs go, one folder a cluster. Default: beside the record.")
    metric_pattern = _Setting(
        "A regular expression for more metrics in runs' output. It has the groups name and value, "
        "or one named for each metric."
    )
    store_directory = _Setting(
        "Where results and remote variables are saved. Jobs and notebooks must see it. Default: "
        "under $SCRATCH where both do, else beside the records."
    )
    store_limit = _Setting("How much one user's store may hold. Default: 50 GiB, or 2 GiB at home.")
    scheduler_ports = _Setting(
        "The first and last port that a scheduler may listen on. Default: any."
    )
    tls = _Setting("Mutual TLS. Without it, anyone on the network can run code as the user.")
