"""How a caller follows jobs while they run."""

from ci_bot.model.job import Job
from ci_bot.model.result import JobResult


class JobListener:
    """Does nothing; override what you want to hear of. Its methods may be called from any thread."""

    def step(self, job: Job, text: str) -> None:
        """The job has moved on, as in "compiling" or "test"."""

    def output(self, job: Job, line: str) -> None:
        """A line of the job's log, without its line end. It comes from the code under test."""

    def finished(self, job: Job, result: JobResult) -> None:
        """The job has ended, and its folder is in place."""
