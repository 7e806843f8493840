"""Adds up, from GitHub's job records, how much time a pipeline took and what reuse and the cache saved."""

from dataclasses import dataclass

from ci_bot.model.record import JobRecord
from ci_bot.render.report import CommitReport, JobRow


@dataclass(frozen=True)
class TimeBill:
    """The last line of the comment. Each figure is summed over the jobs, and the times are in seconds."""

    queued: float
    gpu_held: float
    saved: float
    #: How many compiles came from the compile cache, and how many had to run. The jobs report these themselves.
    hits: int
    misses: int


def bill(report: CommitReport) -> TimeBill:
    on_gpu_runners = {row.job.fingerprint for row in report.rows if _held_a_gpu(report, row)}
    own = [record for record in report.records if record.run_id == report.run_id and not record.is_unfinished]
    own = [record for record in own if not record.ran_as]
    reused = [row.record for row in report.rows if row.state == "reused" and row.record]
    for_a_runner = sum(max((record.started_at or record.completed_at) - record.created_at, 0) for record in own)
    results = list(filter(None, map(report.result_of, own)))
    return TimeBill(
        queued=for_a_runner + sum(_in_a_clusters_queue(report, record) for record in own),
        gpu_held=sum(_at_work(report, record) for record in own if record.fingerprint in on_gpu_runners),
        saved=sum(_at_work(report, record) for record in reused),
        hits=sum(max(result.cached, 0) for result in results),
        misses=sum(max(result.compiled, 0) for result in results),
    )


def _held_a_gpu(report: CommitReport, row: JobRow) -> bool:
    """A benchmark that had the base's bytes was sent to a runner without one."""
    return row.job.holds_gpu and not (row.job.is_bench and report.ran_no_test(row))


def _at_work(report: CommitReport, record: JobRecord) -> float:
    return record.seconds - _in_a_clusters_queue(report, record)


def _in_a_clusters_queue(report: CommitReport, record: JobRecord) -> float:
    """Only the job knows this. The code under test can change what a job says, so the record limits the figure."""
    result = report.result_of(record)
    return min(result.queued_seconds, record.seconds) if result and result.queued_seconds > 0 else 0
