"""Gathers what the comment shows into a `CommitReport`, which `render` then turns into Markdown.

The verdict is written before any of this is read. So a detail that cannot be fetched is left out, and fails nothing.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from ci_bot.binaries.demangle import demangle
from ci_bot.bot import Bot
from ci_bot.errors import EnvironmentFault
from ci_bot.forge import PullRequest
from ci_bot.gate.evidence import Evidence, latest_results
from ci_bot.gate.history import StatusHistory
from ci_bot.gate.verdict import StatusSnapshot
from ci_bot.model.job import BASE_SUFFIX
from ci_bot.model.record import JobRecord
from ci_bot.model.result import JobResult
from ci_bot.pipeline.start import Pipeline
from ci_bot.render.comment import MAX_KERNEL_ROWS
from ci_bot.render.launches import build_launches, recorded_builds
from ci_bot.render.report import CommitReport

#: Job results are fetched from at most this many runs. Each run costs two requests.
MAX_RUNS_WITH_DETAILS = 4
MAX_LOGS = 1
#: With more jobs, the comment links to the run and not to each job's files, as those links cost a request for 50 jobs.
MAX_JOBS_WITH_LINKS = 150


def commit_report(
    bot: Bot,
    commit: str,
    snapshots: Sequence[StatusSnapshot],
    pull: PullRequest | None,
    base_results: Mapping[str, JobRecord] | None = None,
) -> CommitReport:
    """A report of the commit as its last pipeline left it. It makes no request."""
    last = snapshots[0].history.last("run")
    run_id = last.run_id if last else bot.run_id
    return CommitReport(
        commit=commit,
        snapshots=tuple(snapshots),
        prefix=bot.policy.prefix,
        run_id=run_id,
        run_url=bot.forge.run_url(run_id),
        head=pull.head if pull else None,
        is_fork=bool(pull and pull.is_fork),
        base_results={**(base_results or {}), **_builds_of_the_base(snapshots)},
    )


def _builds_of_the_base(snapshots: Sequence[StatusSnapshot]) -> dict[str, JobRecord]:
    """What was built for a benchmark serves the kernel diff too, where the base has no run of its own."""
    return {
        job.id.removesuffix(BASE_SUFFIX): record
        for snapshot in snapshots
        for job in snapshot.required.jobs
        if job.builds_base and (record := latest_results(snapshot.evidence.records).get(job.fingerprint))
    }


def pipeline_report(
    bot: Bot, pipeline: Pipeline, snapshots: Sequence[StatusSnapshot], pull: PullRequest | None, *, is_running: bool
) -> CommitReport:
    """A report of one pipeline, which also knows the jobs that the pipeline started, and why."""
    run_id, experiment = pipeline.entry.run_id, pipeline.experiment
    if experiment:
        evidence = Evidence(bot.reader.records([run_id]), frozenset([run_id] if is_running else []))
        gate = bot.statuses.current_gate(pipeline.commit)
        snapshots = [StatusSnapshot(gate, StatusHistory(), experiment.jobs, evidence)]
    report = commit_report(bot, pipeline.commit, snapshots, pull, pipeline.base_results)
    if report.run_id != run_id:
        # A later pipeline has taken over the commit, and people want to see the jobs of that one.
        return report
    line = experiment.line if experiment else ""
    return replace(report, started=frozenset(pipeline.started), reasons=pipeline.reasons, experiment=line)


def with_details(bot: Bot, report: CommitReport) -> CommitReport:
    """Adds what the jobs said of themselves: their errors, their failed tests, their outputs, kernels and launches."""
    results: dict[tuple[int, str], JobResult] = {}
    artifacts: dict[tuple[int, str], str] = {}
    links_each_job = len(report.rows) <= MAX_JOBS_WITH_LINKS
    for run_id, fingerprints in list(_results_to_fetch(report).items())[:MAX_RUNS_WITH_DETAILS]:
        with suppress(EnvironmentFault):
            if links_each_job:
                artifacts |= {(run_id, name): url for name, url in bot.forge.artifacts(run_id).items()}
            results |= {(run_id, result.fingerprint): result for result in bot.forge.results(run_id, fingerprints)}
    rows = sorted(report.rows, key=lambda row: row.state != "failed")
    untested = bot.reader.ran_no_test([row.job for row in rows], [row.record for row in rows if row.record])
    report = replace(report, results=results, artifacts=artifacts, links_each_job=links_each_job, untested=untested)
    kernels = report.compare_kernels()
    launches = build_launches(replace(report, kernels=kernels))
    shown = [name for build in launches[:MAX_KERNEL_ROWS] for name in build.names_shown]
    names = demangle([*(row.name for row in kernels.rows[:MAX_KERNEL_ROWS]), *shown])
    launches = [build.with_names(names) for build in launches]
    return replace(report, logs=_logs(bot, report), kernels=kernels.with_names(names), launches=launches)


def _results_to_fetch(report: CommitReport) -> dict[int, list[str]]:
    """By run, the fingerprints whose job results the comment can use. Both are in order, the most wanted first."""
    rows = sorted(report.rows, key=lambda row: row.state != "failed")
    shown = [row.record for row in rows if row.record and row.record.is_result]
    new_or_failed = [record for record in shown if record.run_id == report.run_id or record.state == "failed"]
    # A pass after a failure is called flaky, unless the job result of that failure blames the runner.
    earlier = [record for row in rows if row.state == "passed" for record in report.records_of(row.job)]
    overcome = [record for record in earlier if record.state == "failed"]
    # The kernel diff needs this commit's result and the base's, for each job whose fingerprint has changed.
    on_base = [row.base for row in rows if row.base and row.record and row.base.fingerprint != row.job.fingerprint]
    compared = [row.record for row in rows if row.record and row.base in on_base]
    # A test that failed in one shard may have failed in any shard of the base.
    moved = [record for row in rows if row.state == "failed" for record in row.base_shards.failed if record != row.base]
    # Launches add up over all the tests of a build, and its jobs have the registers of each architecture.
    builds = recorded_builds(report)
    for_launches = [
        *(row for each in builds for row in each.recorded),
        *(row for each in builds for row in each.builds),
    ]
    recorded = [row.record for row in for_launches if row.record and row.record.is_result]
    timed = [row.record for row in rows if row.job.is_bench and row.record and row.record.is_result]
    wanted: dict[int, list[str]] = {}
    for record in [*new_or_failed, *timed, *overcome, *on_base, *moved, *compared, *recorded]:
        wanted.setdefault(record.run_id, []).append(record.own_fingerprint)
    return {run_id: list(dict.fromkeys(fingerprints)) for run_id, fingerprints in wanted.items()}


def _logs(bot: Bot, report: CommitReport) -> dict[str, str]:
    """A job whose checkout or container failed never reached the bot, so only its log says what went wrong."""
    silent = [row.record for row in report.rows if row.state == "failed" and row.record and not row.result]
    logs = {}
    for record in [record for record in silent if record.run_id == report.run_id and not record.runner_lost][:MAX_LOGS]:
        with suppress(EnvironmentFault):
            logs[record.fingerprint] = bot.forge.log_tail(record)
    return logs
