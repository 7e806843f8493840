"""The live comment, the job summary and the tracking issue: a board in Markdown, within GitHub's size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ci_bot.gate import verdict as gate
from ci_bot.gate.deleted_runs import lost_passes
from ci_bot.model.record import outputs_artifact
from ci_bot.render.bill import bill
from ci_bot.render.report import CommitReport
from ci_bot.render.report import JobRow
from ci_bot.render.engine import render
from ci_bot.render.failures import failures, files_that_failed
from ci_bot.render.grid import grid, label
from ci_bot.render.kernels import FIGURES, board_kernels

#: GitHub takes 65,536 characters. Bytes are never fewer, and the rest is for the marker and an issue's commits.
MAX_BYTES = 56_000
MAX_COMMITS_IN_AN_ISSUE = 20


@dataclass(frozen=True)
class CommentLimits:
    """How many of each thing the comment shows."""

    failures: int
    #: Problems and failed tests of one failure.
    details: int
    log_lines: int
    #: Rows of the lesser tables and lists.
    rows: int
    #: Ids in one list.
    ids: int
    files: int
    grid_rows: int
    linked_states: tuple[str, ...]


_ALL_STATES = ("passed", "reused", "failed", "running", "cancelled", "lost")
#: Tried in turn. The last fits whatever the board holds.
_ROOMS = (
    CommentLimits(40, 100, 30, 40, 768, 2000, 768, _ALL_STATES),
    CommentLimits(20, 20, 15, 15, 256, 2000, 768, ("failed",)),
    CommentLimits(10, 5, 8, 5, 20, 2000, 768, ("failed",)),
    CommentLimits(5, 3, 5, 3, 10, 2000, 768, ()),
    CommentLimits(3, 2, 3, 2, 5, 300, 100, ()),
    CommentLimits(1, 1, 1, 1, 2, 10, 10, ()),
)


def render_report(board: CommitReport) -> str:
    failed = failures(board)
    results = [(line, line.result) for line in board.lines if line.result]
    remarks: dict[str, list[str]] = {}
    for line, result in results:
        for remark in [*(f"Warning: {warning}" for warning in result.warnings), *result.notes]:
            remarks.setdefault(remark, []).append(line.item.id)
    waivers: dict[int, list[str]] = {}
    for job, entry in board.waivers.items():
        waivers.setdefault(entry.run_id, []).append(job)
    first = board.standings[0]
    index = first.index
    values = {
        "board": board,
        "grid": grid(board),
        "label": partial(label, board),
        "skip": gate.skip_in_force(index),
        "waivers": [(index.entry_of(run_id), jobs) for run_id, jobs in waivers.items()],
        "changes": first.checklist.changes,
        "awaits_approval": board.head == board.commit and not gate.drop_is_approved(index),
        "lost_passes": [item.id for item in lost_passes(first.checklist.items, first.evidence)],
        "matrix_warnings": first.checklist.warnings,
        "failures": failed,
        "files": files_that_failed(failed),
        "remarks": list(remarks.items()),
        "kernels": board_kernels(board, _ROOMS[0].rows),
        "figures": FIGURES.values(),
        "times": sorted(
            (time for _, result in results for time in result.compile_times), key=lambda time: -time.seconds
        ),
        "downloads": [(line.item.id, url) for line in board.lines if (url := _outputs_url(board, line))],
        "bill": bill(board),
    }
    texts = (render("board", room=room, **values) for room in _ROOMS)
    return next(text for text in texts if len(text.encode()) <= MAX_BYTES)


def _outputs_url(board: CommitReport, line: JobRow) -> str | None:
    return board.artifacts.get((line.record.run_id, outputs_artifact(line.item.fingerprint))) if line.record else None


def render_issue(board: CommitReport, last_pass: str | None, commits: Sequence[tuple[str, str]], total: int | None) -> str:
    shown = commits[:MAX_COMMITS_IN_AN_ISSUE]
    return render("issue", board=board, text=render_report(board), last_pass=last_pass, commits=shown, total=total)
