"""Looks after a pipeline that is under way.

It is cancelled if nobody wants it any more, or if no runner takes its jobs. If only advisory jobs are left, the gate is
decided without them.
"""

from collections.abc import Sequence

from ci_bot.bot import Bot
from ci_bot.conversation.pull_request import Conversation
from ci_bot.forge import HostedForge, PullRequest, WorkflowRun
from ci_bot.gate.verdict import has_only_advisory_jobs_left
from ci_bot.handlers.reconcile.locate import find_entries, likely_commits
from ci_bot.model.record import JobRecord, Time
from ci_bot.pipeline.facts import base_results
from ci_bot.pipeline.report import commit_report, with_details
from ci_bot.render.replies import render_no_runner


def watch(bot: Bot, forge: HostedForge, run: WorkflowRun, now: Time) -> str | None:
    records = [record for record in bot.reader.records([run.id]) if record.fingerprint]
    if not any(record.is_unfinished for record in records):
        return None
    conversation = Conversation(bot, run.pull) if run.pull else None
    # The pull request is read after the run's jobs were seen. So the run cannot be for a head newer than this one.
    pull = forge.pull(run.pull) if run.pull else None
    if (reason := _why_unwanted(bot, forge, run, pull, conversation)) and forge.cancel(run.id):
        return f"cancelled, as {reason}"
    minutes = bot.policy.queue_timeout_minutes
    if _idle_seconds(records, now) <= minutes * 60:
        if pull and conversation and not reason and _decide_without_advisory_jobs(bot, run, pull, conversation):
            return "decided the gate, as only advisory jobs are left"
        return None
    if not forge.cancel(run.id):
        return None
    if pull and conversation and not conversation.has_spoken_of(run.id):
        again = f"{bot.policy.prefix} run" + (f" --commit {pull.head}" if pull.is_fork else "")
        waiting = [record.name for record in records if record.state == "waiting"]
        conversation.reply(render_no_runner(forge.run_url(run.id), waiting, minutes, again), None, about=run.id)
    return f"cancelled, as no runner took it in {minutes} minutes"


def _decide_without_advisory_jobs(bot: Bot, run: WorkflowRun, pull: PullRequest, conversation: Conversation) -> bool:
    """A run reports when its last job has ended, and an advisory job may wait for hours for a runner that is down."""
    gate, history = bot.policy.gate, bot.reader.history(pull.head)
    entry, status = history.entry_of(run.id), history.current
    if not (entry and entry.advisory and status and status.state == "pending" and status.linked_run == run.id):
        return False
    required = bot.statuses.required_jobs(pull.head, gate, history.deciding or entry)
    if not has_only_advisory_jobs_left(entry, required, bot.reader.records([run.id])):
        return False
    if snapshot := bot.statuses.refresh_verdict(pull.head, gate):
        base = base_results(bot, entry, [None])
        conversation.show(with_details(bot, commit_report(bot, pull.head, [snapshot], pull, base)))
    return snapshot is not None


def _why_unwanted(
    bot: Bot, forge: HostedForge, run: WorkflowRun, pull: PullRequest | None, conversation: Conversation | None
) -> str | None:
    if pull is None or conversation is None:
        return (
            "it has left the merge queue" if run.event == "merge_group" and not forge.has_branch(run.branch) else None
        )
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
