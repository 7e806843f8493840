"""What a pipeline cost, and what reuse saved, from GitHub's job records."""

from dataclasses import dataclass

from ci_bot.render.report import CommitReport


@dataclass(frozen=True)
class TimeBill:
    """Seconds, summed over jobs."""

    queued: float
    gpu_held: float
    saved: float


def bill(board: CommitReport) -> TimeBill:
    on_gpu_runners = {line.item.fingerprint for line in board.lines if line.item.holds_gpu}
    own = [record for record in board.records if record.run_id == board.run_id and not record.is_unfinished]
    return TimeBill(
        queued=sum(max((record.started_at or record.completed_at) - record.created_at, 0) for record in own),
        gpu_held=sum(record.seconds for record in own if record.fingerprint in on_gpu_runners),
        saved=sum(line.record.seconds for line in board.lines if line.state == "reused" and line.record),
    )
