"""Gives each failure a *mark*, such as "flaky" or "new in this change", and suggests the comment to type next.

A mark comes from job records and job results alone. It is advice for the reader, and never changes the gate.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ci_bot.commands.parse import MAX_WAIVER_CHARACTERS
from ci_bot.model.record import JobRecord
from ci_bot.model.result import JobResult
from ci_bot.render.comparison import as_one_result, compare_tests, has_new_error, says_no_more_than
from ci_bot.render.report import CommitReport, JobRow

MarkKind = Literal[
    "new in this change",
    "also failing on the base",
    "flaky",
    "runner fault",
    "build failed",
    "base unknown",
    "slower than the base",
    "not compared",
    "could not be timed",
    "the base's build failed",
]

_REASONS_TO_WAIVE: dict[MarkKind, str] = {
    "also failing on the base": "fails on the base too",
    "slower than the base": "the slowdown is meant",
    "not compared": "cannot be compared with the base",
}


@dataclass(frozen=True)
class FailureMark:
    """What is probably to blame for a failure."""

    kind: MarkKind
    #: By name, how each failed test compares with the base. It is empty if the two could not be compared.
    tests: Mapping[str, str] = field(default_factory=dict, hash=False)


def mark_failure(report: CommitReport, row: JobRow) -> FailureMark:
    if row.record and (excuse := _excuse(report, row, row.record)):
        return FailureMark(excuse)
    if any(record.state == "passed" for record in report.records_of(row.job)):
        return FailureMark("flaky")
    if row.job.builds_base:
        return FailureMark("the base's build failed")
    if timing := row.result and row.result.timing:
        return FailureMark("slower than the base" if timing.is_slower else "not compared")
    if row.job.is_bench:
        return FailureMark("could not be timed")
    if row.job.whole_id in report.snapshots[0].required.changes.added:
        return FailureMark("new in this change")
    if row.job.id not in report.base_results:
        return _against_all_shards(report, row)
    mark = _against_the_same_job(report, row)
    if mark.kind == "new in this change" and row.job.shards > 1:
        # googletest moves tests from shard to shard when one is added, so the base's failure may be in another.
        moved = _against_all_shards(report, row)
        return moved if moved.kind == "also failing on the base" else mark
    return mark


def _against_the_same_job(report: CommitReport, row: JobRow) -> FailureMark:
    if row.base and row.base.state == "passed":
        return FailureMark("new in this change")
    base = report.result_of(row.base)
    if row.base is None or row.base.runner_lost or (base and base.fault) or _base_build_failed(report, row):
        return FailureMark("base unknown")
    if not (base and row.result):
        # A job with the base's fingerprint sees nothing of the change.
        return FailureMark(
            "also failing on the base" if row.base.fingerprint == row.job.fingerprint else "base unknown"
        )
    return _compare_failures(row.result, base)


def _against_all_shards(report: CommitReport, row: JobRow) -> FailureMark:
    """Any shard of the base may have had this job's tests, so the failure is compared with all of theirs together."""
    shards = row.base_shards
    if shards.is_complete and not shards.failed:
        return FailureMark("new in this change")
    results = [report.result_of(record) for record in shards.failed if not record.runner_lost]
    known = [result for result in results if result and not result.fault]
    if not (known and row.result):
        return FailureMark("base unknown")
    mark = _compare_failures(row.result, as_one_result(known))
    # A shard that has no result, or that never named its failed tests, may have had the very failure that looks new.
    is_all_known = shards.is_complete and len(known) == len(shards.failed)
    is_all_named = all(result.failed_tests for result in known) or not mark.tests
    if mark.kind == "new in this change" and not (is_all_known and is_all_named):
        return FailureMark("base unknown")
    return mark


def _compare_failures(own: JobResult, base: JobResult) -> FailureMark:
    if has_new_error(own, base):
        return FailureMark("new in this change")
    if own.failed_tests and not base.failed_tests:
        # The base failed before its tests, so it does not tell whether they would pass there.
        return FailureMark("base unknown")
    tests = compare_tests(own.failed_tests, base.failed_tests)
    if set(tests.values()) - {"on the base too"} or (base.failed_tests and not tests):
        return FailureMark("new in this change", tests)
    return FailureMark("also failing on the base" if says_no_more_than(own, base) else "base unknown", tests)


def passed_after_failing(report: CommitReport, row: JobRow) -> bool:
    failures = [record for record in report.records_of(row.job) if record.state == "failed"]
    return row.state in ("passed", "reused") and any(not _excuse(report, row, record) for record in failures)


def _excuse(report: CommitReport, row: JobRow, failure: JobRecord) -> MarkKind | None:
    """The mark of a failure that was not caused by the job's own code, or else None."""
    result = report.result_of(failure)
    if failure.runner_lost or (result and result.fault == "runner"):
        return "runner fault"
    if _lacked_its_base(result) and not _base_has_failed_by_itself(report):
        return "runner fault"
    builds = [
        record
        for other in report.rows
        if other.job.id == row.job.needs
        for record in report.records_of(other.job)
        if record.run_id == failure.run_id and record.attempt <= failure.attempt
    ]
    if builds and builds[-1].state != "passed":
        return "build failed"
    # The build passed, in this run or an earlier one, and its outputs were lost on the way.
    return "runner fault" if result and result.fault == "build failed" else None


def _lacked_its_base(result: JobResult | None) -> bool:
    return bool(result and result.timing and result.timing.lacks_base_outputs)


def _base_has_failed_by_itself(report: CommitReport) -> bool:
    failed = (row for row in report.rows if row.job.builds_base and row.state == "failed")
    return any(row.record and not _excuse(report, row, row.record) for row in failed)


def _base_build_failed(report: CommitReport, row: JobRow) -> bool:
    build = report.base_results.get(row.job.needs)
    return build is not None and build.state == "failed"


def next_line(report: CommitReport, kind: MarkKind, rows: list[JobRow]) -> str | None:
    """The comment to type after a failure with this mark, if there is a useful one."""
    if report.head is None or report.is_outdated or report.experiment:
        return None
    run = f"{report.prefix} run" + (f" --tier {rows[0].tier}" if rows[0].tier else "")
    commit = f" --commit {report.commit}" if report.is_fork else ""
    if rows[0].job.builds_base and kind == "runner fault":
        # A benchmark without a limit has passed uncompared, and would be reused.
        passed = [row.job.id for row in report.rows if row.state == "passed" and _lacked_its_base(row.result)]
        return run + (f" --stage-list {','.join(passed[:10])} --disable-reuse-test" if passed else "") + commit
    if kind in ("flaky", "runner fault"):
        # No filter is needed: the jobs that have passed are reused, and those that fail-fast cancelled must run too.
        return run + commit
    if kind == "the base's build failed":
        return None
    if kind in _REASONS_TO_WAIVE and not (rows[0].tier or rows[0].job.is_advisory):
        # The list is cut to as many whole ids as one waiver takes.
        jobs = "".join(f"{row.job.id}," for row in rows)[:MAX_WAIVER_CHARACTERS].rpartition(",")[0]
        return f'{report.prefix} skip --stage-list {jobs} --comment "{_REASONS_TO_WAIVE[kind]}"{commit}'
    # This line is for the commit with the fix, which does not exist yet, so it cannot have `--commit`.
    return run
