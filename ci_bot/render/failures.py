"""Failed jobs, gathered where they failed alike: one broken file fails on every architecture."""

import re
import shlex
from dataclasses import dataclass

from ci_bot.model.result import JobResult
from ci_bot.render.report import CommitReport
from ci_bot.render.report import JobRow
from ci_bot.render.marks import FailureMark, mark_failure, next_line


@dataclass(frozen=True)
class FailureGroup:
    lines: list[JobRow]
    #: None for an experiment, which has nothing to be compared with.
    mark: FailureMark | None
    result: JobResult | None
    log_tail: str
    runners: list[str]
    next_line: str | None
    local_line: str


def failures(board: CommitReport) -> list[FailureGroup]:
    alike: dict[tuple[FailureMark | None, object], list[JobRow]] = {}
    for line in board.lines:
        if line.state == "failed":
            result = line.result
            # Logs differ in their times, and one of them will do.
            symptoms = result and (result.problems, tuple(test.name for test in result.failed_tests))
            mark = None if board.experiment else mark_failure(board, line)
            alike.setdefault((mark, (line.tier, symptoms)), []).append(line)
    gathered = [_failure(board, mark, lines) for (mark, _), lines in alike.items()]
    return sorted(gathered, key=lambda failure: bool(failure.mark and failure.mark.kind == "build failed"))


def _failure(board: CommitReport, mark: FailureMark | None, lines: list[JobRow]) -> FailureGroup:
    names = [(line.record and line.record.runner_name) or (line.result and line.result.runner_name) for line in lines]
    return FailureGroup(
        lines=lines,
        mark=mark,
        result=lines[0].result,
        log_tail=_log_tail(board, lines),
        runners=list(dict.fromkeys(name for name in names if name)),
        next_line=next_line(board, mark.kind, lines) if mark else None,
        local_line=_local_line(board, lines[0]),
    )


def _log_tail(board: CommitReport, lines: list[JobRow]) -> str:
    """Failed tests by name say more than the end of their log."""
    if result := lines[0].result:
        return "" if result.failed_tests else result.log_tail.rstrip()
    return next((board.logs[line.item.fingerprint] for line in lines if line.item.fingerprint in board.logs), "")


def _local_line(board: CommitReport, line: JobRow) -> str:
    """The command that repeats the job on the author's machine."""
    flags = ["--stage-list", line.item.id, *(["--tier", line.tier] if line.tier else [])]
    flags += re.findall(r'--(?:compiler|enable|disable) (?:"[^"]*"|\S+)|--skip-test', board.experiment)
    failed_to_compile = line.result and line.result.uncompiled
    if line.item.uses_gpu and failed_to_compile and "--skip-test" not in flags:
        # Then it needs no GPU to see the error again.
        flags.append("--skip-test")
    comment = " ".join([board.prefix, "run", *flags])
    return "ci-bot local " + (shlex.quote(comment) if '"' in comment else f'"{comment}"')


def files_that_failed(gathered: list[FailureGroup]) -> list[str]:
    return list(dict.fromkeys(source for failure in gathered if failure.result for source in failure.result.uncompiled))
