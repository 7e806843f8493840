"""Cancels a pipeline that is under way if nobody wants it any more, or if no runner takes its jobs."""

from collections.abc import Sequence

from ci_bot.bot import Bot
from ci_bot.conversation.pull_request import Conversation
from ci_bot.forge import HostedForge, WorkflowRun
from ci_bot.handlers.reconcile.locate import find_entries, likely_commits
from ci_bot.model.record import JobRecord, Time
from ci_bot.render.replies import render_no_runner


def watch(bot: Bot, forge: HostedForge, run: WorkflowRun, now: Time) -> str | None:
    records = [record for record in bot.reader.records([run.id]) if record.fingerprint]
    if not any(record.is_unfinished for record in records):
        return None
    conversation = Conversation(bot, run.pull) if run.pull else None
    if (reason := _why_unwanted(bot, forge, run, conversation)) and forge.cancel(run.id):
        return f"cancelled, as {reason}"
    minutes = bot.policy.queue_timeout_minutes
    if _idle_seconds(records, now) <= minutes * 60 or not forge.cancel(run.id):
        return None
    if conversation and not conversation.has_spoken_of(run.id):
        pull = forge.pull(conversation.pull_number)
        again = f"{bot.policy.prefix} run" + (f" --commit {pull.head}" if pull.is_fork else "")
        waiting = [record.name for record in records if record.state == "waiting"]
        conversation.reply(render_no_runner(forge.run_url(run.id), waiting, minutes, again), None, about=run.id)
    return f"cancelled, as no runner took it in {minutes} minutes"


def _why_unwanted(bot: Bot, forge: HostedForge, run: WorkflowRun, conversation: Conversation | None) -> str | None:
    if conversation is None:
        return (
            "it has left the merge queue" if run.event == "merge_group" and not forge.has_branch(run.branch) else None
        )
    # The pull request is read after the run's jobs were seen. So the run cannot be for a head newer than this one.
    pull = forge.pull(conversation.pull_number)
    if not pull.is_open:
        return "its pull request is closed"
    bot.reader.reread_statuses(pull.head)
    commit = (
        conversation.experiments.get(run.id)
        or find_entries(bot, likely_commits(forge, run, pull, conversation), run.id)[0]
    )
    return "its commit is no longer the head" if commit not in ("", pull.head) else None


def _idle_seconds(records: Sequence[JobRecord], now: Time) -> float:
    """How long it is since a runner last worked for the pipeline. A slow pipeline is never idle for long."""
    if any(record.state == "running" for record in records):
        return 0
    first_waiting = min(record.created_at for record in records if record.state == "waiting")
    return now - max(first_waiting, *(record.completed_at for record in records))
