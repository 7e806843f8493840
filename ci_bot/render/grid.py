"""Lays the jobs out as a table, with a row for each target and a column for each architecture."""

import re
from dataclasses import dataclass

from ci_bot.render.marks import passed_after_failing
from ci_bot.render.report import CommitReport, JobRow

_WHOLE_LIST = "whole list"
_LABELS = {
    "passed": "✅ passed",
    "reused": "✅ reused",
    "failed": "❌ failed",
    "waived": "⏭ waived",
    "running": "⏳ running",
    "cancelled": "⛔ cancelled",
    "lost": "⛔ lost",
    "not_run": "not run",
}


@dataclass(frozen=True)
class JobGrid:
    """The table at the top of the comment."""

    columns: list[str]
    #: By the name of the table's row, and then by column.
    cells: dict[str, dict[str, JobRow]]


def grid(report: CommitReport) -> JobGrid:
    cells: dict[str, dict[str, JobRow]] = {}
    for row in report.rows:
        name, column = " ".join([row.job.target, *row.job.axis_values]), row.job.arch or _WHOLE_LIST
        if column in cells.get(name, {}):
            # A tier can have a job of its own for the same target and architecture as a required job.
            name = f"{name} ({row.tier})"
        cells.setdefault(name, {})[column] = row
    columns = {column for by_column in cells.values() for column in by_column}
    return JobGrid(sorted(columns, key=lambda column: (int(re.sub(r"\D", "", column) or 9999), column)), cells)


def label(report: CommitReport, row: JobRow) -> str:
    has_passed = row.state in ("passed", "reused")
    text = "✅ built, not tested" if has_passed and row.job.untested else _LABELS[row.state]
    if has_passed and report.ran_no_test(row):
        text = "✅ not tested"
    return f"{text} (flaky)" if passed_after_failing(report, row) else text
