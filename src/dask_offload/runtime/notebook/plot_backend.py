"""The Matplotlib backend of an offloaded cell: Agg, with a `show` that reaches the notebook."""

from matplotlib.backends.backend_agg import FigureCanvasAgg as FigureCanvas

from .display import show

__all__ = ["FigureCanvas", "show"]
