"""What can be asked for here, and whether a spec fits it.

Runs in the Jupyter server.
"""

from .catalog import Approved, Catalog

__all__ = ["Approved", "Catalog"]
