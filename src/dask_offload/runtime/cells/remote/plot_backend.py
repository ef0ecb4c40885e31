"""The Matplotlib backend of a remote kernel with no IPython: Agg, shown in the notebook."""

from matplotlib.backends.backend_agg import FigureCanvasAgg as FigureCanvas

from .plain_display import show

__all__ = ["FigureCanvas", "show"]
