"""Whose failure it is, from evidence alone, and the line to type next. A mark never moves the gate."""

from dataclasses import dataclass
from typing import Literal

from ci_bot.commands.parse import MAX_WAIVER_CHARACTERS
from ci_bot.model.record import JobRecord
from ci_bot.model.result import MAX_FAILED_TESTS
from ci_bot.render.report import CommitReport
from ci_bot.render.report import JobRow

Kind = Literal[
    "new in this change", "also failing on the base", "flaky", "runner fault", "build failed", "base unknown"
]


@dataclass(frozen=True)
class FailureMark:
    kind: Kind
    #: The failed tests that fail on the base too, where they could be compared.
    shared_tests: frozenset[str] | None = None


def mark_failure(board: CommitReport, line: JobRow) -> FailureMark:
    if line.record and (excuse := _excuse(board, line, line.record)):
        return FailureMark(excuse)
    if any(record.state == "passed" for record in board.history.get(line.item.fingerprint, [])):
        return FailureMark("flaky")
    if line.item.id in board.standings[0].checklist.changes.added or (line.base and line.base.state == "passed"):
        return FailureMark("new in this change")
    base = board.result_of(line.base)
    if line.base is None or line.base.runner_lost or (base and base.fault) or _base_build_failed(board, line):
        return FailureMark("base unknown")
    if base and line.result and set(line.result.uncompiled) - set(base.uncompiled):
        return FailureMark("new in this change")
    if not (base and line.result and (base.failed_tests or line.result.failed_tests)):
        return FailureMark("also failing on the base")
    if not base.failed_tests:
        # The base failed before its tests, so it says nothing of them.
        return FailureMark("base unknown")
    own = {test.name for test in line.result.failed_tests}
    shared = frozenset(own.intersection(test.name for test in base.failed_tests))
    if own and own == shared:
        return FailureMark("also failing on the base" if len(own) < MAX_FAILED_TESTS else "base unknown", shared)
    return FailureMark("new in this change", shared)


def passed_after_failing(board: CommitReport, line: JobRow) -> bool:
    failures = [record for record in board.history.get(line.item.fingerprint, []) if record.state == "failed"]
    return line.state in ("passed", "reused") and any(not _excuse(board, line, record) for record in failures)


def _excuse(board: CommitReport, line: JobRow, failure: JobRecord) -> Kind | None:
    """Why a failure says nothing of the job's own code."""
    result = board.result_of(failure)
    if failure.runner_lost or (result and result.fault == "runner"):
        return "runner fault"
    builds = [
        record
        for other in board.lines
        if other.item.id == line.item.needs
        for record in board.history.get(other.item.fingerprint, [])
        if record.run_id == failure.run_id and record.attempt <= failure.attempt
    ]
    if builds and builds[-1].state != "passed":
        return "build failed"
    # The build passed, in this run or an earlier one, and its outputs were lost on the way.
    return "runner fault" if result and result.fault == "build failed" else None


def _base_build_failed(board: CommitReport, line: JobRow) -> bool:
    build = board.base_results.get(line.item.needs)
    return build is not None and build.state == "failed"


def next_line(board: CommitReport, kind: Kind, lines: list[JobRow]) -> str | None:
    """The comment that fits the mark, where one does."""
    if board.head is None or board.is_outdated or board.experiment:
        return None
    run = f"{board.prefix} run" + (f" --tier {lines[0].tier}" if lines[0].tier else "")
    commit = f" --commit {board.commit}" if board.is_fork else ""
    if kind in ("flaky", "runner fault"):
        # What has passed is reused, and what fail-fast cancelled must run too.
        return run + commit
    if kind == "also failing on the base" and not lines[0].tier:
        # As many whole ids as one waiver takes.
        jobs = "".join(f"{line.item.id}," for line in lines)[:MAX_WAIVER_CHARACTERS].rpartition(",")[0]
        return f'{board.prefix} skip --stage-list {jobs} --comment "fails on the base too"{commit}'
    # For the commit with the fix, which is not known yet.
    return run
