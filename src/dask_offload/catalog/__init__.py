"""What can be asked for here, and whether a spec fits it. Runs in the Jupyter server."""

from .catalog import Catalog
from .review import Approved

__all__ = ["Approved", "Catalog"]
