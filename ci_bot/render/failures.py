"""Groups the jobs that failed in the same way. One broken file fails on every architecture, and is shown once."""

import re
import shlex
from dataclasses import dataclass

from ci_bot.model.result import JobResult
from ci_bot.render.marks import FailureMark, mark_failure, next_line
from ci_bot.render.report import CommitReport, JobRow


@dataclass(frozen=True)
class FailureGroup:
    """Jobs that failed in the same way, and what the comment says about them."""

    rows: list[JobRow]
    #: It is None in an experiment, because there is no result to compare that with.
    mark: FailureMark | None
    result: JobResult | None
    log_tail: str
    runners: list[str]
    #: The comment to type next, and the command that repeats the failure on one's own machine.
    next_line: str | None
    local_line: str


def failures(report: CommitReport) -> list[FailureGroup]:
    alike: dict[tuple[FailureMark | None, object], list[JobRow]] = {}
    for row in report.rows:
        if row.state == "failed":
            result = row.result
            # The logs are not compared, because they always differ in their times.
            symptoms = result and (result.problems, tuple(test.name for test in result.failed_tests))
            mark = None if report.experiment else mark_failure(report, row)
            alike.setdefault((mark, (row.tier, row.job.is_advisory, symptoms)), []).append(row)
    gathered = [_failure(report, mark, rows) for (mark, _), rows in alike.items()]
    gathered.sort(key=lambda failure: bool(failure.mark and failure.mark.kind == "build failed"))
    # If the comment has to be cut, the failures that decide the gate are the ones to keep.
    return sorted(gathered, key=lambda failure: failure.rows[0].job.is_advisory)


def _failure(report: CommitReport, mark: FailureMark | None, rows: list[JobRow]) -> FailureGroup:
    names = [(row.record and row.record.runner_name) or (row.result and row.result.runner_name) for row in rows]
    names += [f"node {row.result.node}" for row in rows if row.result and row.result.node]
    return FailureGroup(
        rows=rows,
        mark=mark,
        result=rows[0].result,
        log_tail=_log_tail(report, rows),
        runners=list(dict.fromkeys(name for name in names if name)),
        next_line=next_line(report, mark.kind, rows) if mark else None,
        local_line="" if rows[0].job.builds_base else _local_line(report, rows[0]),
    )


def _log_tail(report: CommitReport, rows: list[JobRow]) -> str:
    """The end of the log. It is left out if the failed tests are known by name, as they say more."""
    if result := rows[0].result:
        return "" if result.failed_tests else result.log_tail.rstrip()
    return next((report.logs[row.job.fingerprint] for row in rows if row.job.fingerprint in report.logs), "")


def _local_line(report: CommitReport, row: JobRow) -> str:
    """The command that repeats the job on the author's machine."""
    flags = ["--stage-list", row.job.id, *(["--tier", row.tier] if row.tier else [])]
    flags += re.findall(r'--(?:compiler|enable|disable) (?:"[^"]*"|\S+)|--skip-test', report.experiment)
    failed_to_compile = row.result and row.result.uncompiled
    if row.job.uses_gpu and failed_to_compile and "--skip-test" not in flags:
        # Without the test, the author needs no GPU to see the compile error again.
        flags.append("--skip-test")
    comment = " ".join([report.prefix, "run", *flags])
    return "ci-bot local " + (shlex.quote(comment) if '"' in comment else f'"{comment}"')


def files_that_failed(gathered: list[FailureGroup]) -> list[str]:
    return list(dict.fromkeys(source for failure in gathered if failure.result for source in failure.result.uncompiled))
