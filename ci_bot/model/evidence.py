"""GitHub's own record of jobs, which is the only evidence that the gate takes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from ci_bot.model.job import FINGERPRINT_DIGITS, Job

#: Times here are seconds since the epoch.
Time = float
#: `waiting` is for a runner. `cancelled` stands for every end that is no result, skipped included.
RecordState = Literal["waiting", "running", "passed", "failed", "cancelled"]

MAX_NAME_CHARACTERS = 100
#: The name of the workflow's last job.
REPORT_JOB = "report"
_FINGERPRINT_AT_END = re.compile(rf" ([0-9a-f]{{{FINGERPRINT_DIGITS}}})$")


@dataclass(frozen=True)
class JobRecord:
    run_id: int
    id: int
    name: str
    state: RecordState
    attempt: int = 1
    created_at: Time = 0
    started_at: Time = 0
    completed_at: Time = 0
    #: Where its log is.
    url: str = ""
    runner_name: str = ""
    #: It ended in the middle of a step: the runner went away.
    runner_lost: bool = False

    @property
    def fingerprint(self) -> str:
        """Empty for the workflow's own jobs, and for a stage that was skipped whole."""
        match = _FINGERPRINT_AT_END.search(self.name)
        return match[1] if match else ""

    @property
    def is_result(self) -> bool:
        return bool(self.fingerprint) and self.state in ("passed", "failed")

    @property
    def is_unfinished(self) -> bool:
        return bool(self.fingerprint) and self.state in ("waiting", "running")

    @property
    def seconds(self) -> float:
        return max(self.completed_at - self.started_at, 0) if self.started_at else 0


@dataclass(frozen=True)
class Evidence:
    """The records of some runs, and which of those runs are still under way."""

    records: tuple[JobRecord, ...] = ()
    running: frozenset[int] = frozenset()
    #: Runs of other commits, in which "Re-run" is repeating a job that had passed.
    repeating: frozenset[int] = frozenset()
    #: The runs that GitHub no longer has, and the passes that do not count because of that.
    deleted: frozenset[int] = frozenset()
    overturned: tuple[JobRecord, ...] = ()
    #: The fingerprints of passed jobs that ran no test, as far as their own results could be had.
    ran_no_test: frozenset[str] = frozenset()


def latest_results(records: Iterable[JobRecord]) -> dict[str, JobRecord]:
    """The result that counts for each fingerprint: the last to complete."""
    in_order = sorted(
        (record for record in records if record.is_result), key=lambda record: (record.completed_at, record.id)
    )
    return {record.fingerprint: record for record in in_order}


def repeats_of_passes(records: Sequence[JobRecord]) -> list[JobRecord]:
    """The records of jobs that "Re-run" started again after they had passed in the same run. Copies are left out."""
    first_passes: dict[tuple[int, str], JobRecord] = {}
    for record in sorted(records, key=lambda record: record.attempt):
        if record.is_result and record.state == "passed":
            first_passes.setdefault((record.run_id, record.fingerprint), record)
    return [
        record
        for record in records
        if (first := first_passes.get((record.run_id, record.fingerprint)))
        and record.attempt > first.attempt
        and record.completed_at != first.completed_at
    ]


def are_repeats_finished(records: Sequence[JobRecord]) -> bool:
    return not any(record.is_unfinished for record in repeats_of_passes(records))


def count_results(records: Iterable[JobRecord]) -> int:
    return sum(record.is_result for record in records)


def are_finished(records: Sequence[JobRecord], attempt: int) -> bool:
    has_attempt = attempt == 1 or any(record.attempt >= attempt for record in records)
    return has_attempt and not any(record.is_unfinished for record in records)


def are_accounted_for(records: Sequence[JobRecord], attempt: int, started: int) -> bool:
    """The list is past both stages, or has each started job, or a failure or cancel that explains a missing stage."""
    if any(record.name == REPORT_JOB and record.attempt >= attempt for record in records):
        return True
    own = [record for record in records if record.fingerprint]
    return len({record.fingerprint for record in own}) >= started or any(record.state != "passed" for record in own)


def job_name(job: Job) -> str:
    """The name of a job on GitHub. A long id is shortened, never the fingerprint."""
    return f"{job.id[: MAX_NAME_CHARACTERS - FINGERPRINT_DIGITS - 1]} {job.fingerprint}"


def outputs_artifact(fingerprint: str) -> str:
    return f"ci-bot-outputs-{fingerprint}"


def result_artifact(fingerprint: str) -> str:
    return f"ci-bot-result-{fingerprint}"
