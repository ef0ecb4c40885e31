"""What the API says about a cell that was sent with `%%offload --background`."""

from typing import Literal

from pydantic import BaseModel

from .units import describe_duration


class BackgroundCell(BaseModel):
    """A notebook's cell that waits or runs in the background, or has lately ended."""

    id: str
    queue: str  # one notebook's cells on one pool, which are cancelled together
    kernel: str  # the id of its remote kernel, which may not have started yet
    notebook: str | None  # its path, where Jupyter has told the kernel
    notebook_in_jupyter: str | None  # that path from Jupyter's root, if it is below it
    kernel_id: str | None  # Jupyter's id of the notebook's own kernel
    cell_id: str | None  # the cell's id in the notebook
    number: int
    title: str
    #: With `ended`, it had no notebook, and how it went is not known.
    state: Literal["waiting", "running", "completed", "failed", "cancelled", "ended"]
    seconds: int  # for which it has run or, until it begins, waited
    behind: int | None  # the number of the cell that it waits for
    is_alone: bool  # its notebook's kernel has gone, and none has attached
    error: str | None

    @property
    def has_ended(self) -> bool:
        return self.state not in ("waiting", "running")

    @property
    def label(self) -> str:
        """Such as `[3] of train.ipynb`."""
        return f"[{self.number}] of {self.notebook_in_jupyter or self.notebook or 'a kernel'}"

    def describe(self) -> str:
        """Of one that has not ended."""
        time, ahead = describe_duration(self.seconds), self.behind
        if self.state == "running":
            doing = f"has run for {time}"
        else:
            doing = f"has waited {time} for {'its job' if ahead is None else f'cell [{ahead}]'}"
        alone = " Its notebook's kernel has ended. Run %offload attach there." * self.is_alone
        return f"{self.label}, `{self.title}`, {doing}.{alone}"
