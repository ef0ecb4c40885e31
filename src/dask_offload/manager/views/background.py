"""Build the API's `BackgroundCell` from the scheduler's report."""

from pathlib import PurePath

from ...model.background import BackgroundCell
from ...runtime.protocol.background import CellReport


def _in_jupyter(notebook: str | None, root: PurePath) -> str | None:
    path = PurePath(notebook or "")
    return str(path.relative_to(root)) if path.is_relative_to(root) else None


def cell_view(cell: CellReport, now: float, root: PurePath) -> BackgroundCell:
    """`root` is Jupyter's."""
    return BackgroundCell.model_validate(
        {
            **vars(cell),
            "state": cell.outcome or ("running" if cell.began else "waiting"),
            "seconds": max(0, round((cell.ended or now) - (cell.began or cell.sent))),
            "notebook_in_jupyter": _in_jupyter(cell.notebook, root),
        }
    )
