"""Renders a report as Markdown that fits into a comment. The job summary and the tracking issue use the same text."""

from collections.abc import Sequence
from dataclasses import dataclass

from ci_bot.gate import verdict as gate
from ci_bot.gate.deleted_runs import lost_passes
from ci_bot.model.record import outputs_artifact
from ci_bot.render.bill import bill
from ci_bot.render.engine import render
from ci_bot.render.failures import failures, files_that_failed
from ci_bot.render.grid import grid
from ci_bot.render.kernels import FIGURES
from ci_bot.render.launches import MAX_KERNELS_SHOWN
from ci_bot.render.report import CommitReport, JobRow
from ci_bot.render.speed import speed_tables
from ci_bot.render.tolerated import tolerated_tests

#: GitHub takes 65,536 characters, and a text never has more characters than bytes. The room that is left over is for
#: the marker, and for an issue's list of commits.
MAX_BYTES = 56_000
MAX_COMMITS_IN_AN_ISSUE = 20
MAX_KERNEL_ROWS = 40


@dataclass(frozen=True)
class CommentLimits:
    """How many of each thing the comment shows."""

    failures: int
    #: The problems, and the failed tests, of one failure.
    details: int
    log_lines: int
    #: The rows of any table or list but the grid of jobs.
    rows: int
    #: The job ids in one list.
    ids: int
    files: int
    grid_rows: int
    #: A cell of the grid links to its log if the job is in one of these states.
    linked_states: tuple[str, ...]


_ALL_STATES = ("passed", "reused", "failed", "running", "cancelled", "lost")
#: These are tried in turn until the text fits. The last is so tight that any report fits.
_LIMITS = (
    CommentLimits(40, 100, 30, MAX_KERNEL_ROWS, 768, 2000, 768, _ALL_STATES),
    CommentLimits(20, 20, 15, 15, 256, 2000, 768, ("failed",)),
    CommentLimits(10, 5, 8, 5, 20, 2000, 768, ("failed",)),
    CommentLimits(5, 3, 5, 3, 10, 2000, 768, ()),
    CommentLimits(3, 2, 3, 2, 5, 300, 100, ()),
    CommentLimits(1, 1, 1, 1, 2, 10, 10, ()),
)


def render_report(report: CommitReport) -> str:
    failed = failures(report)
    results = [(row, row.result) for row in report.rows if row.result and not row.job.builds_base]
    remarks: dict[str, list[str]] = {}
    for row, result in results:
        for remark in [*(f"Warning: {warning}" for warning in result.warnings), *result.notes]:
            remarks.setdefault(remark, []).append(row.job.id)
    waivers: dict[int, list[str]] = {}
    for job, entry in report.waivers.items():
        waivers.setdefault(entry.run_id, []).append(job)
    first = report.snapshots[0]
    history = first.history
    values = {
        "report": report,
        "grid": grid(report),
        "skip": gate.skip_in_force(history),
        "waivers": [(history.entry_of(run_id), jobs) for run_id, jobs in waivers.items()],
        "changes": first.required.changes,
        "awaits_approval": report.head == report.commit and not gate.drop_is_approved(history),
        "lost_passes": [job.id for job in lost_passes(first.required.jobs, first.evidence)],
        "matrix_warnings": first.required.warnings,
        "failures": failed,
        "files": files_that_failed(failed),
        "tolerated": tolerated_tests(report),
        "remarks": list(remarks.items()),
        "kernels": report.kernels,
        "figures": FIGURES.values(),
        "most_kernels": MAX_KERNELS_SHOWN,
        "times": sorted(
            (time for _, result in results for time in result.compile_times), key=lambda time: -time.seconds
        ),
        "speed": speed_tables(report),
        "kernel_times": [(row.job.id, result.kernel_times) for row, result in results if result.kernel_times],
        "downloads": [(row.job.id, url) for row in report.rows if (url := _outputs_url(report, row))],
        "reasons": _jobs_by_reason(report),
        "bill": bill(report),
    }
    texts = (render("report", limits=limits, **values) for limits in _LIMITS)
    return next(text for text in texts if len(text.encode()) <= MAX_BYTES)


def _jobs_by_reason(report: CommitReport) -> list[tuple[tuple[bool, str], list[str]]]:
    """The ids of the jobs that share a reason. Those that were started come first."""
    groups: dict[tuple[bool, str], list[str]] = {}
    for job_id, reason in report.reasons.items():
        groups.setdefault((job_id in report.started, reason), []).append(job_id)
    return sorted(groups.items(), key=lambda group: not group[0][0])


def _outputs_url(report: CommitReport, row: JobRow) -> str | None:
    record = row.record
    return report.artifacts.get((record.run_id, outputs_artifact(record.own_fingerprint))) if record else None


def render_issue(
    report: CommitReport, last_pass: str | None, commits: Sequence[tuple[str, str]], total: int | None
) -> str:
    shown = commits[:MAX_COMMITS_IN_AN_ISSUE]
    return render("issue", report=report, text=render_report(report), last_pass=last_pass, commits=shown, total=total)
