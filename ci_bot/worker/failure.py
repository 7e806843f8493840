"""How a step fails its job, and whether the machine is to blame."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ci_bot.errors import BotError, EnvironmentFault
from ci_bot.model.image import Problem
from ci_bot.model.result import Fault, JobResult

_FULL_BYTES = 1 << 20
# A program that ran out of room deletes its temporary files, so some room is back by the time it has ended.
_NEARLY_FULL_BYTES = 1 << 30
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class JobFailed(Exception):
    """A step raises this to fail its job. `fault` is set if the code under test is not the cause."""

    def __init__(self, *problems: Problem, fault: Fault | None = None, log_tail: str = "") -> None:
        super().__init__(*problems)
        self.problems = problems
        self.fault = fault
        self.log_tail = log_tail

    def along_with(self, problems: Iterable[Problem]) -> "JobFailed":
        return JobFailed(*self.problems, *problems, fault=self.fault, log_tail=self.log_tail)

    def caused_by_runner(self, cause: str) -> "JobFailed":
        """Returns the same failure as the runner's fault, with `cause` as its first problem."""
        return JobFailed(Problem(cause), *self.problems, fault="runner", log_tail=self.log_tail)


class ClusterJobInterrupted(KeyboardInterrupt):
    """An interrupt of a job that had joined a cluster's queue. Its result has the wait, which the bill needs."""

    def __init__(self, result: JobResult) -> None:
        super().__init__()
        # The rest of the result is left out, because its secrets have not been masked.
        self.result = JobResult(result.job_id, result.fingerprint, "cancelled", queued_seconds=result.queued_seconds)


def as_failure(error: JobFailed | BotError | OSError, *, after_a_script: bool) -> JobFailed:
    """Turns an error that a step raised into the job's failure, and decides whether it is the runner's fault.

    A script can leave files that the bot cannot read. So most errors from the operating system are blamed on the runner
    only if the job has not run a script yet.
    """
    if isinstance(error, JobFailed):
        return error
    if isinstance(error, BotError):
        return JobFailed(Problem(str(error)), fault="runner" if isinstance(error, EnvironmentFault) else None)
    path = os.fsdecode(error.filename or "")
    if error.errno in _NO_ROOM:
        return JobFailed(Problem(f"the disk is full: {error.strerror}. Free some space.", path), fault="runner")
    is_the_machine = error.errno in (errno.EIO, errno.EROFS) or not after_a_script
    return JobFailed(Problem(f"{error.strerror or error}.", path), fault="runner" if is_the_machine else None)


def blame_disk_if_full(failure: JobFailed, folders: Iterable[Path]) -> JobFailed:
    """Makes the failure the runner's fault if one of the folders is on a full disk.

    "No space left on device" in the log is not enough by itself. With that message, a nearly full disk counts too.
    """
    if failure.fault:
        return failure
    said = failure.log_tail + "".join(problem.message for problem in failure.problems)
    least = _NEARLY_FULL_BYTES if os.strerror(errno.ENOSPC) in said else _FULL_BYTES
    for folder in folders:
        with suppress(OSError):
            disk = os.statvfs(folder)
            free = disk.f_bavail * disk.f_frsize
            # Some file systems report a total of 0 blocks, and many a total of 0 files. That does not mean full.
            if (disk.f_blocks and free < least) or (disk.f_files and not disk.f_favail):
                return failure.caused_by_runner(
                    f"the disk is full: {folder} has {free >> 20} MiB left. Free some space on the runner."
                )
    return failure
