"""Finds the commit that a scheduled build's benchmarks are timed against: that of the last one that was measured."""

from collections.abc import Iterator
from typing import Literal

from ci_bot.bot import Bot
from ci_bot.forge import HostedForge
from ci_bot.gate.evidence import latest_results
from ci_bot.gate.history import HistoryEntry

#: This many scheduled runs in a row may have failed before they planned anything.
MAX_RUNS_WITHOUT_A_PLAN = 10

#: What came of one benchmark. One that is `measured` may have failed for being slower.
_Outcome = Literal["measured", "lacked its base", "unmeasured"]


def last_measured_commit(bot: Bot, forge: HostedForge, context: str) -> str | None:
    """A night that was not measured hands its own base on, so no slowdown slips through between two nights."""
    nights = _planned_nights(bot, forge, context)
    if (night := next(nights, None)) is None:
        return None
    commit, entry = night
    base, outcomes = entry.pinned.base, _outcomes(bot, commit, context, entry)
    if outcomes == {"measured"} or (base is None and "measured" in outcomes):
        return commit
    # Nobody can waive a night, so a base that cannot be built any more is given up at the second try.
    if "lacked its base" in outcomes and (before := next(nights, None)) and before[1].pinned.base == base:
        return commit if "lacked its base" in _outcomes(bot, before[0], context, before[1]) else base
    return base


def _planned_nights(bot: Bot, forge: HostedForge, context: str) -> Iterator[tuple[str, HistoryEntry]]:
    for run in forge.earlier_schedules(bot.run_id)[: MAX_RUNS_WITHOUT_A_PLAN + 1]:
        if entry := bot.reader.history(run.commit, context).entry_of(run.id):
            yield run.commit, entry


def _outcomes(bot: Bot, commit: str, context: str, entry: HistoryEntry) -> set[_Outcome]:
    """An advisory benchmark may be broken for months. So it counts only if there is no other, and only if it ran."""
    benchmarks = [job for job in bot.statuses.required_jobs(commit, context, entry).jobs if job.is_bench]
    records = latest_results(bot.reader.records([entry.run_id]))
    counting = [job for job in benchmarks if not job.is_advisory] or [
        job for job in benchmarks if job.fingerprint in records
    ]
    states = {job.fingerprint: record.state for job in counting if (record := records.get(job.fingerprint))}
    failed = [fingerprint for fingerprint, state in states.items() if state == "failed"]
    results = bot.forge.results(entry.run_id, failed) if failed else []
    timings = {result.fingerprint: result.timing for result in results if result.timing and not result.fault}

    def outcome(fingerprint: str) -> _Outcome:
        if states.get(fingerprint) == "passed":
            return "measured"
        if fingerprint not in timings:
            return "unmeasured"
        return "lacked its base" if timings[fingerprint].lacks_base_outputs else "measured"

    return {"measured" if job.is_as_on_base else outcome(job.fingerprint) for job in counting}
