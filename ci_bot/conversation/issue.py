"""The tracking issue: one issue that follows a scheduled build from its first failure to its next pass."""

from ci_bot.forge import HostedForge
from ci_bot.render.comment import render_issue
from ci_bot.render.marker import CommentMarker, read_marker, with_marker
from ci_bot.render.report import CommitReport


def track_schedule(forge: HostedForge, report: CommitReport, run_id: int) -> None:
    """Opens, updates or closes the issue after the scheduled run `run_id` has ended.

    If someone re-runs an older scheduled run, its result says nothing about the newer ones, and changes nothing here.
    """
    status = report.snapshots[0].status
    if status.state == "pending":
        return
    marked = [(issue, marker) for issue in forge.own_open_issues() if (marker := read_marker(issue.body))]
    issue, marker = next((pair for pair in marked if pair[1].tracks == status.context), (None, None))
    if marker and marker.by.isdecimal() and int(marker.by) > run_id:
        return
    if status.state == "success":
        if issue and marker:
            forge.update_issue(issue, with_marker(marker, render_issue(report, None, [], 0)), close=True)
        return
    passed = forge.last_passed_schedule(run_id)
    if passed and passed.id > run_id:
        return
    last_pass = next(iter(marker.commits), None) if marker else passed.commit if passed else None
    commits, total = forge.commits_between(last_pass, report.commit) if last_pass else ([], 0)
    marker = CommentMarker(by=str(run_id), tracks=status.context, commits=(last_pass,) if last_pass else ())
    body = with_marker(marker, render_issue(report, last_pass, commits, total))
    if issue:
        forge.update_issue(issue, body)
    else:
        forge.open_issue(f"The scheduled build {status.context} is failing", body)
