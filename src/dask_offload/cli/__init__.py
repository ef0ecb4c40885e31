"""`dask offload`.

Every `dask` command imports this package. So the modules that declare the commands load only
click and the standard library, and each command imports what does its work once it runs.
"""

from . import cluster_commands, run_commands, site_commands
from .group import offload

__all__ = ["offload"]

for _command in (*cluster_commands.COMMANDS, *run_commands.COMMANDS, *site_commands.COMMANDS):
    offload.add_command(_command)
