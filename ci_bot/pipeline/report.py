"""Gathers what the comment shows beyond the verdict. None of it may fail a command."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from ci_bot.errors import EnvironmentFault
from ci_bot.gate.verdict import StatusSnapshot
from ci_bot.bot import Bot
from ci_bot.forge import PullRequest
from ci_bot.pipeline.start import Pipeline
from ci_bot.gate.statuses import current_status
from ci_bot.gate.evidence import Evidence
from ci_bot.model.record import JobRecord
from ci_bot.gate.history import StatusHistory
from ci_bot.render.report import CommitReport

#: Each costs two requests.
MAX_RUNS_WITH_DETAILS = 4
MAX_LOGS = 1


def board_of(
    bot: Bot,
    commit: str,
    standings: Sequence[StatusSnapshot],
    pull: PullRequest | None,
    base_results: Mapping[str, JobRecord] | None = None,
) -> CommitReport:
    """The commit as its last pipeline left it."""
    last = standings[0].index.last("run")
    return CommitReport(
        commit=commit,
        standings=tuple(standings),
        prefix=bot.policy.prefix,
        run_id=last.run_id if last else bot.run_id,
        run_url=bot.forge.run_url(last.run_id if last else bot.run_id),
        head=pull.head if pull else None,
        is_fork=bool(pull and pull.is_fork),
        base_results=base_results or {},
    )


def pipeline_board(
    bot: Bot, pipeline: Pipeline, standings: Sequence[StatusSnapshot], pull: PullRequest | None, *, is_running: bool
) -> CommitReport:
    run_id, experiment = pipeline.entry.run_id, pipeline.experiment
    if experiment:
        evidence = Evidence(bot.ledger.records([run_id]), frozenset([run_id] if is_running else []))
        standings = [StatusSnapshot(current_status(bot, pipeline.commit), StatusHistory(), experiment.checklist, evidence)]
    board = board_of(bot, pipeline.commit, standings, pull, pipeline.base_results)
    if board.run_id != run_id:
        # A later run has taken over the commit, and it is that one's jobs that people want to see.
        return board
    return replace(board, started=frozenset(pipeline.started), experiment=experiment.line if experiment else "")


def with_details(bot: Bot, board: CommitReport) -> CommitReport:
    """Adds the jobs' own results: this run's first, then those of failures, then what the kernel diff needs."""
    lines = sorted(board.lines, key=lambda line: line.state != "failed")
    own = [line.record for line in lines if line.record and line.record.is_result]
    base = [line.base for line in lines if line.base and line.record and line.base.fingerprint != line.item.fingerprint]
    urgent = [record for record in own if record.run_id == board.run_id or record.state == "failed"]
    # A pass after a failure is flaky, unless that failure was the runner's.
    overcome = [record for line in lines if line.state == "passed" for record in board.history[line.item.fingerprint]]
    wanted: dict[int, list[str]] = {}
    for record in [
        *urgent,
        *(record for record in overcome if record.state == "failed"),
        *base,
        *(line.record for line in lines if line.record and line.base in base),
    ]:
        wanted.setdefault(record.run_id, []).append(record.fingerprint)
    results, artifacts = {}, {}
    for run_id in list(wanted)[:MAX_RUNS_WITH_DETAILS]:
        with suppress(EnvironmentFault):
            artifacts.update({(run_id, name): url for name, url in bot.forge.artifacts(run_id).items()})
            found = bot.forge.results(run_id, list(dict.fromkeys(wanted[run_id])))
            results.update({(run_id, result.fingerprint): result for result in found})
    untested = bot.ledger.ran_no_test([line.item for line in lines], own)
    return _with_logs(bot, replace(board, results=results, artifacts=artifacts, untested=untested))


def _with_logs(bot: Bot, board: CommitReport) -> CommitReport:
    """A job whose checkout or container failed never reached the bot, and only its log says why."""
    silent = [line.record for line in board.lines if line.state == "failed" and line.record and not line.result]
    logs = {}
    for record in [record for record in silent if record.run_id == board.run_id and not record.runner_lost][:MAX_LOGS]:
        with suppress(EnvironmentFault):
            logs[record.fingerprint] = bot.forge.log_tail(record)
    return replace(board, logs=logs)
