"""A run that ended in any way but success may have left a status pending, or a command without an answer."""

from ci_bot.bot import Bot
from ci_bot.commands.lines import command_lines
from ci_bot.conversation.issue import track_schedule
from ci_bot.conversation.pull_request import Conversation
from ci_bot.forge import HostedForge, WorkflowRun
from ci_bot.gate.evidence import Evidence
from ci_bot.gate.history import HistoryEntry, StatusHistory
from ci_bot.gate.verdict import StatusSnapshot
from ci_bot.handlers.events.pipeline_end import conclude
from ci_bot.handlers.events.rerun import refresh_waiting_statuses
from ci_bot.handlers.reconcile.locate import find_entries, likely_commits
from ci_bot.model.required import RequiredJobs
from ci_bot.pipeline.facts import base_results
from ci_bot.pipeline.plan import PipelineStatus
from ci_bot.pipeline.report import commit_report
from ci_bot.pipeline.start import Pipeline
from ci_bot.policy import OFF
from ci_bot.render.replies import render_lost

_LOST_REPORT = "The run ended without its report, so this was put together afterwards."


def finish(bot: Bot, forge: HostedForge, run: WorkflowRun) -> str | None:
    """Returns what it did, in words, or None if nothing was left undone."""
    deeds = [_finish_its_own(bot, forge, run)]
    if run.attempt > 1:
        deeds += [
            f"wrote the verdict on {commit[:12]}" for commit in refresh_waiting_statuses(bot, forge, run.id, run.pull)
        ]
    return ", ".join(filter(None, deeds)) or None


def _finish_its_own(bot: Bot, forge: HostedForge, run: WorkflowRun) -> str | None:
    pull = forge.pull(run.pull) if run.pull else None
    conversation = Conversation(bot, pull.number) if pull else None
    if conversation and conversation.has_refused(run.id):
        return None
    commit, entries = find_entries(
        bot, likely_commits(forge, run, pull, conversation) if pull and conversation else [run.commit], run.id
    )
    if entries:
        return _conclude(bot, forge, run, conversation, commit, entries)
    return _answer(bot, run, conversation) if conversation else _fail_unplanned(bot, forge, run)


def _fail_unplanned(bot: Bot, forge: HostedForge, run: WorkflowRun) -> str | None:
    """Writes an error for a run that never planned. A merge queue would wait for ever, and a schedule fail unseen."""
    contexts = {"merge_group": bot.policy.gate, "schedule": bot.config.context_of(bot.policy.events.schedule)}
    if run.event not in contexts or (run.event == "schedule" and bot.policy.events.schedule == OFF):
        return None
    context = contexts[run.event]
    status = bot.reader.history(run.commit, context).current
    if status is None:
        status = bot.statuses.write_error(run.commit, context, "The run ended before it could start any job", run.id)
    elif status.linked_run != run.id or run.event != "schedule":
        return None
    if run.event == "schedule":
        snapshot = StatusSnapshot(status, StatusHistory(), RequiredJobs(), Evidence())
        track_schedule(forge, commit_report(bot, run.commit, [snapshot], None), run.id)
    return f"failed {context} on {run.commit[:12]}"


def _is_unanswered(run: WorkflowRun, conversation: Conversation) -> bool:
    return run.comment_id is not None and not conversation.has_answered(run.comment_id)


def _conclude(
    bot: Bot,
    forge: HostedForge,
    run: WorkflowRun,
    conversation: Conversation | None,
    commit: str,
    entries: dict[str, HistoryEntry],
) -> str | None:
    unreported = [entry for entry in entries.values() if entry.started and entry.reported < run.attempt]
    is_untold = conversation is not None and (_is_unanswered(run, conversation) or conversation.shows_running(run.id))
    if not (unreported or is_untold):
        return None
    bot.reader.forget_runs(but=bot.run_id)
    bot.reader.wait_for_records(next(iter(entries.values())), run.attempt, is_its_report=False)
    # A second attempt of `plan` starts no job, and so leaves nothing to report.
    if not (is_untold or any(map(bot.reader.awaits_report, unreported))):
        return None
    report = conclude(bot, _pipeline_of(bot, commit, entries), run.attempt, _LOST_REPORT)
    if run.event == "schedule":
        track_schedule(forge, report, run.id)
    return f"wrote the verdict on {commit[:12]}"


def _answer(bot: Bot, run: WorkflowRun, conversation: Conversation) -> str | None:
    """Answers for a run that wrote no status, either because its `plan` never ran or because it was an experiment."""
    if (_is_unanswered(run, conversation) or run.id in conversation.experiments) and not conversation.has_spoken_of(
        run.id
    ):
        prefix = bot.policy.prefix
        asked = [comment for comment in conversation.comments if comment.id == run.comment_id and not comment.is_own]
        for line in (line for comment in asked for line in command_lines(comment.body, prefix)):
            conversation.reply(render_lost(bot.forge.run_url(run.id), f"{prefix} {line}"), run.comment_id, about=run.id)
            return f"answered its command on pull request {run.pull}"
    return None


def _pipeline_of(bot: Bot, commit: str, entries: dict[str, HistoryEntry]) -> Pipeline:
    """Rebuilds from the status history what `plan` handed to a `report` job that never finished."""
    statuses = tuple(
        PipelineStatus(context, entry, bot.statuses.required_jobs(commit, context, entry))
        for context, entry in entries.items()
    )
    base = base_results(bot, statuses[0].entry, [bot.config.tier_of(context) for context in entries])
    return Pipeline(commit, statuses[0].entry, bot.policy, bot.config.paths, statuses, (), base)
