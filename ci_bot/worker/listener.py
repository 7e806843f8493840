"""How a caller follows jobs while they run."""

from ci_bot.model.job import Job
from ci_bot.model.result import JobResult


class JobListener:
    """Is told what jobs are doing. These methods do nothing, so a subclass overrides those that it needs.

    They may be called from any thread.
    """

    def step(self, job: Job, text: str) -> None:
        """The job has begun something else. `text` says what, such as "compiling" or "test"."""

    def output(self, job: Job, line: str) -> None:
        """The job has logged a line, given without its line end. The code under test wrote it, so do not trust it."""

    def finished(self, job: Job, result: JobResult) -> None:
        """The job has ended, and its folder is in place."""
