"""How a batch system's command fails."""


class BatchError(Exception):
    """A system's command failed. The text is a sentence for the user."""


class BatchMissing(BatchError):
    """The command is not installed, or cannot be run."""


class BatchUnreachable(BatchError):
    """No answer came. What was asked may still happen."""

    def __init__(self, text: str, runs_until: float = 0) -> None:
        super().__init__(text)
        #: Where the command could not be killed, the `time.monotonic()` by which it has ended.
        self.runs_until = runs_until


class BatchRefused(BatchError):
    """It said no. The text is all that it printed, since a site's plugin speaks first."""
