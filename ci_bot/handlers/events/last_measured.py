"""Finds the commit that a scheduled build's benchmarks are timed against: that of the last one that was measured."""

from ci_bot.bot import Bot
from ci_bot.forge import HostedForge
from ci_bot.gate.evidence import latest_results
from ci_bot.gate.history import HistoryEntry

#: This many scheduled runs in a row may have failed before they planned anything.
MAX_RUNS_WITHOUT_A_PLAN = 10


def last_measured_commit(bot: Bot, forge: HostedForge, context: str) -> str | None:
    """A night that was not measured hands its own base on, so no slowdown slips through between two nights."""
    for run in forge.earlier_schedules(bot.run_id)[: MAX_RUNS_WITHOUT_A_PLAN + 1]:
        if entry := bot.reader.history(run.commit, context).entry_of(run.id):
            return run.commit if _was_measured(bot, run.commit, context, entry) else entry.pinned.base
    return None


def _was_measured(bot: Bot, commit: str, context: str, entry: HistoryEntry) -> bool:
    """Whether every benchmark of that run gave its times, on a sound runner. It may have failed for being slower."""
    jobs = bot.statuses.required_jobs(commit, context, entry).jobs
    wanted = [job.fingerprint for job in jobs if job.is_bench and not job.is_as_on_base]
    if not any(job.is_bench for job in jobs):
        return False
    records = latest_results(bot.reader.records([entry.run_id]))
    failed = [
        fingerprint for fingerprint in wanted if fingerprint in records and records[fingerprint].state == "failed"
    ]
    results = bot.forge.results(entry.run_id, failed) if failed else []
    timed = {result.fingerprint for result in results if result.timing and not result.fault}
    return records.keys() >= set(wanted) and timed >= set(failed)
