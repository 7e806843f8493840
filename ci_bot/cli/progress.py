"""Shows the progress of running jobs on standard error."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ci_bot.cli.output import printable
from ci_bot.model.job import Job
from ci_bot.model.result import JobResult
from ci_bot.worker.listener import JobListener

if TYPE_CHECKING:
    from rich.progress import Progress


class LogPrinter(JobListener):
    """Prints every line of the jobs' logs. With `name_jobs`, each line starts with its job's id."""

    def __init__(self, *, name_jobs: bool = False) -> None:
        self._name_jobs = name_jobs
        self._lock = threading.Lock()

    def step(self, job: Job, text: str) -> None:
        # Text with a slash is a running count, such as "compiling 3/40", which would fill the log.
        if "/" not in text:
            self.output(job, f"[{text}]")

    def output(self, job: Job, line: str) -> None:
        with self._lock:
            print(printable(f"{job.id}: {line}" if self._name_jobs else line), file=sys.stderr, flush=True)


class _LiveRows(JobListener):
    """On a terminal, keeps a row up to date for each running job, and prints a line for each job that ends."""

    def __init__(self, progress: "Progress", jobs: Sequence[Job]) -> None:
        self._progress = progress
        self._rows = {job.id: progress.add_task(job.id, visible=False, start=False, step="") for job in jobs}

    def step(self, job: Job, text: str) -> None:
        self._progress.start_task(self._rows[job.id])
        self._progress.update(self._rows[job.id], visible=True, step=text)

    def finished(self, job: Job, result: JobResult) -> None:
        self._progress.update(self._rows[job.id], visible=False)
        colour = {"passed": "green", "failed": "red", "cancelled": "yellow"}[result.state]
        self._progress.console.print(f"[{colour}]{result.state:9}[/] {job.id}", highlight=False)


@contextmanager
def following(jobs: Sequence[Job]) -> Iterator[JobListener]:
    """Gives the listener that shows these jobs while they run.

    It prints the whole logs if the user asked for them. Otherwise it shows live rows on a terminal, and nothing in a
    pipe.
    """
    if any(job.options.detailed_log or "ptxas_verbose" in job.options.dump for job in jobs):
        yield LogPrinter(name_jobs=True)
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        columns = (
            SpinnerColumn(),
            TextColumn("{task.description}"),
            TimeElapsedColumn(),
            TextColumn("{task.fields[step]}"),
        )
        with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
            yield _LiveRows(progress, jobs)
    else:
        yield JobListener()
