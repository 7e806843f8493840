"""A run that ended in any way but success may have left a gate unsettled, or a command unanswered."""

from ci_bot.commands.lines import command_lines
from ci_bot.gate.verdict import StatusSnapshot
from ci_bot.pipeline.report import board_of
from ci_bot.bot import Bot
from ci_bot.forge import HostedForge
from ci_bot.forge import WorkflowRun
from ci_bot.pipeline.facts import Lane
from ci_bot.pipeline.start import Pipeline
from ci_bot.pipeline.facts import base_results
from ci_bot.handlers.reconcile.locate import find_entries, likely_commits
from ci_bot.handlers.events.pipeline_end import conclude
from ci_bot.handlers.events.rerun import settle_waiting_statuses
from ci_bot.gate.statuses import write_error
from ci_bot.conversation.pull_request import Thread
from ci_bot.conversation.issue import track_schedule
from ci_bot.model.required import RequiredJobs
from ci_bot.gate.evidence import Evidence
from ci_bot.gate.history import HistoryEntry
from ci_bot.gate.history import StatusHistory
from ci_bot.policy import OFF
from ci_bot.render.replies import render_lost

_LOST_REPORT = "The run ended without its report, so this was put together afterwards."


def finish(bot: Bot, hub: HostedForge, run: WorkflowRun) -> str | None:
    deeds = [_finish_its_own(bot, hub, run)]
    if run.attempt > 1:
        deeds += [f"settled {commit[:12]}" for commit in settle_waiting_statuses(bot, hub, run.id, run.pull)]
    return ", ".join(filter(None, deeds)) or None


def _finish_its_own(bot: Bot, hub: HostedForge, run: WorkflowRun) -> str | None:
    pull = hub.pull(run.pull) if run.pull else None
    thread = Thread(bot, pull.number) if pull else None
    if thread and thread.has_refused(run.id):
        return None
    commit, entries = find_entries(
        bot, likely_commits(hub, run, pull, thread) if pull and thread else [run.commit], run.id
    )
    if entries:
        return _conclude(bot, hub, run, thread, commit, entries)
    return _answer(bot, run, thread) if thread else _fail_unplanned(bot, hub, run)


def _fail_unplanned(bot: Bot, hub: HostedForge, run: WorkflowRun) -> str | None:
    """A merge queue waits for its gate, and nobody looks at a schedule's."""
    contexts = {"merge_group": bot.policy.gate, "schedule": bot.context(bot.policy.events.schedule)}
    if run.event not in contexts or (run.event == "schedule" and bot.policy.events.schedule == OFF):
        return None
    context = contexts[run.event]
    status = bot.ledger.index(run.commit, context).current
    if status is None:
        status = write_error(bot, run.commit, context, "The run ended before it could start any job", run.id)
    elif status.linked_run != run.id or run.event != "schedule":
        return None
    if run.event == "schedule":
        track_schedule(
            hub, board_of(bot, run.commit, [StatusSnapshot(status, StatusHistory(), RequiredJobs(), Evidence())], None), run.id
        )
    return f"failed {context} on {run.commit[:12]}"


def _is_unanswered(run: WorkflowRun, thread: Thread) -> bool:
    return run.comment_id is not None and not thread.has_answered(run.comment_id)


def _conclude(
    bot: Bot, hub: HostedForge, run: WorkflowRun, thread: Thread | None, commit: str, entries: dict[str, HistoryEntry]
) -> str | None:
    unreported = [entry for entry in entries.values() if entry.started and entry.reported < run.attempt]
    is_untold = thread is not None and (_is_unanswered(run, thread) or thread.shows_running(run.id))
    if not (unreported or is_untold):
        return None
    bot.ledger.forget_runs(but=bot.run_id)
    bot.ledger.await_jobs(next(iter(entries.values())), run.attempt, is_its_report=False)
    # A second attempt of `plan` starts no job, and so leaves nothing to report.
    if not (is_untold or any(map(bot.ledger.awaits_report, unreported))):
        return None
    board = conclude(bot, _pipeline_of(bot, commit, entries), run.attempt, _LOST_REPORT).board
    if board and run.event == "schedule":
        track_schedule(hub, board, run.id)
    return f"settled {commit[:12]}"


def _answer(bot: Bot, run: WorkflowRun, thread: Thread) -> str | None:
    """For a run that wrote no status: its plan never ran, or it was an experiment."""
    if (_is_unanswered(run, thread) or run.id in thread.experiments) and not thread.has_spoken_of(run.id):
        prefix = bot.policy.prefix
        asked = [comment for comment in thread.comments if comment.id == run.comment_id and not comment.is_own]
        for line in (line for comment in asked for line in command_lines(comment.body, prefix)):
            thread.reply(render_lost(bot.forge.run_url(run.id), f"{prefix} {line}"), run.comment_id, about=run.id)
            return f"answered its command on pull request {run.pull}"
    return None


def _pipeline_of(bot: Bot, commit: str, entries: dict[str, HistoryEntry]) -> Pipeline:
    """What `plan` handed to a report that never came, put together again from the index."""
    lanes = tuple(Lane(context, entry, bot.checklist(commit, context, entry)) for context, entry in entries.items())
    base = base_results(bot, lanes[0].entry, [bot.tier(context) for context in entries])
    return Pipeline(commit, lanes[0].entry, bot.policy, bot.files, lanes, (), base)
