"""Adds up, from GitHub's job records, how much time a pipeline took and how much reuse saved."""

from dataclasses import dataclass

from ci_bot.render.report import CommitReport


@dataclass(frozen=True)
class TimeBill:
    """The last line of the comment. Each figure is in seconds, summed over the jobs."""

    queued: float
    gpu_held: float
    saved: float


def bill(report: CommitReport) -> TimeBill:
    on_gpu_runners = {row.job.fingerprint for row in report.rows if row.job.holds_gpu}
    own = [record for record in report.records if record.run_id == report.run_id and not record.is_unfinished]
    return TimeBill(
        queued=sum(max((record.started_at or record.completed_at) - record.created_at, 0) for record in own),
        gpu_held=sum(record.seconds for record in own if record.fingerprint in on_gpu_runners),
        saved=sum(row.record.seconds for row in report.rows if row.state == "reused" and row.record),
    )
