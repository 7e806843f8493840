"""Jobs as a grid of targets by architectures."""

import re
from dataclasses import dataclass

from ci_bot.render.report import CommitReport
from ci_bot.render.report import JobRow
from ci_bot.render.marks import passed_after_failing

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
    columns: list[str]
    #: By row's name and column.
    cells: dict[str, dict[str, JobRow]]


def grid(board: CommitReport) -> JobGrid:
    cells: dict[str, dict[str, JobRow]] = {}
    for line in board.lines:
        name, column = " ".join([line.item.target, *line.item.axis_values]), line.item.arch or _WHOLE_LIST
        # A tier's job can differ from the required one in the same place.
        row = f"{name} ({line.tier})" if column in cells.get(name, {}) else name
        cells.setdefault(row, {})[column] = line
    columns = {column for row in cells.values() for column in row}
    return JobGrid(sorted(columns, key=lambda column: (int(re.sub(r"\D", "", column) or 9999), column)), cells)


def label(board: CommitReport, line: JobRow) -> str:
    has_passed = line.state in ("passed", "reused")
    text = "✅ built, not tested" if has_passed and line.item.untested else _LABELS[line.state]
    if has_passed and board.ran_no_test(line):
        text = "✅ not tested"
    return f"{text} (flaky)" if passed_after_failing(board, line) else text
