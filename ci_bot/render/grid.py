"""Lays the jobs out as a table, with a row for each target and a column for each architecture."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ci_bot.render.marks import passed_after_failing
from ci_bot.render.report import CommitReport, JobRow, RowState

_WHOLE_LIST = "whole list"
#: A cell of several shards shows the first of these states that one of them is in. So it is green only if all are.
_LABELS: dict[RowState, str] = {
    "failed": "❌ failed",
    "lost": "⛔ lost",
    "cancelled": "⛔ cancelled",
    "running": "⏳ running",
    "not_run": "not run",
    "waived": "⏭ waived",
    "as_on_base": "as on the base",
    "passed": "✅ passed",
    "reused": "✅ reused",
}


@dataclass(frozen=True)
class GridCell:
    """One job, or all the shards of one."""

    label: str
    #: The job whose state the cell shows, and whose log it links to.
    row: JobRow


@dataclass(frozen=True)
class JobGrid:
    """The table at the top of the comment."""

    columns: list[str]
    #: By the name of the table's row, and then by column.
    cells: dict[str, dict[str, GridCell]]


def grid(report: CommitReport) -> JobGrid:
    shards: dict[str, list[JobRow]] = {}
    for row in report.rows:
        shards.setdefault(row.job.whole_id, []).append(row)
    cells: dict[str, dict[str, GridCell]] = {}
    for rows in shards.values():
        job = rows[0].job
        name, column = " ".join([job.target, *job.axis_values]), job.arch or _WHOLE_LIST
        name += " (base)" if job.builds_base else ""
        if column in cells.get(name, {}):
            # A tier can have a job of its own for the same target and architecture as a required job.
            name = f"{name} ({rows[0].tier})"
        cells.setdefault(name, {})[column] = _cell(report, rows)
    columns = {column for by_column in cells.values() for column in by_column}
    return JobGrid(sorted(columns, key=lambda column: (int(re.sub(r"\D", "", column) or 9999), column)), cells)


def _cell(report: CommitReport, rows: Sequence[JobRow]) -> GridCell:
    row = next(row for state in _LABELS for row in rows if row.state == state)
    has_passed = row.state in ("passed", "reused")
    text = "✅ built, not tested" if has_passed and row.job.untested else _LABELS[row.state]
    if has_passed and all(map(report.ran_no_test, rows)):
        text = "✅ same bytes as the base" if row.job.is_bench else "✅ not tested"
    if row.job.is_advisory and row.state == "failed":
        text = "⚠️ failed"
    alike = sum(has_passed or other.state == row.state for other in rows)
    remarks = {
        f"{len(rows)} shards" if alike == len(rows) else f"{alike} of {len(rows)} shards": len(rows) > 1,
        "advisory": row.job.is_advisory and not row.job.builds_base,
        "flaky": any(passed_after_failing(report, other) for other in rows),
    }
    shown = ", ".join(remark for remark, holds in remarks.items() if holds)
    return GridCell(f"{text} ({shown})" if shown else text, row)
