"""The one issue that follows a failing scheduled build, from its first failure to its next pass."""

from ci_bot.forge import HostedForge
from ci_bot.render.report import CommitReport
from ci_bot.render.comment import render_issue
from ci_bot.render.marker import CommentMarker, read_marker, with_marker


def track_schedule(hub: HostedForge, board: CommitReport, run_id: int) -> None:
    """`run_id` is the scheduled run that has ended. The re-run of an older one says nothing about the newer ones."""
    status = board.standings[0].status
    if status.state == "pending":
        return
    marked = [(issue, read_marker(issue.body)) for issue in hub.own_open_issues()]
    issue, marker = next(((i, m) for i, m in marked if m and m.tracks == status.context), (None, None))
    if marker and marker.by.isdecimal() and int(marker.by) > run_id:
        return
    if status.state == "success":
        if issue and marker:
            hub.update_issue(issue, with_marker(marker, render_issue(board, None, [], 0)), close=True)
        return
    passed = hub.last_passed_schedule(run_id)
    if passed and passed.id > run_id:
        return
    last_pass = next(iter(marker.commits), None) if marker else passed.commit if passed else None
    commits, total = hub.commits_between(last_pass, board.commit) if last_pass else ([], 0)
    marker = CommentMarker(by=str(run_id), tracks=status.context, commits=(last_pass,) if last_pass else ())
    body = with_marker(marker, render_issue(board, last_pass, commits, total))
    if issue:
        hub.update_issue(issue, body)
    else:
        hub.open_issue(f"The scheduled build {status.context} is failing", body)
