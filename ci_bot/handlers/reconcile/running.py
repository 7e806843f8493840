"""A pipeline that is under way may be one that nobody wants, or one that no runner takes."""

from collections.abc import Sequence

from ci_bot.bot import Bot
from ci_bot.forge import HostedForge
from ci_bot.forge import WorkflowRun
from ci_bot.handlers.reconcile.locate import find_entries, likely_commits
from ci_bot.conversation.pull_request import Thread
from ci_bot.model.record import JobRecord
from ci_bot.model.record import Time
from ci_bot.render.replies import render_no_runner


def watch(bot: Bot, hub: HostedForge, run: WorkflowRun, now: Time) -> str | None:
    records = [record for record in bot.ledger.records([run.id]) if record.fingerprint]
    if not any(record.is_unfinished for record in records):
        return None
    thread = Thread(bot, run.pull) if run.pull else None
    if (reason := _why_unwanted(bot, hub, run, thread)) and hub.cancel(run.id):
        return f"cancelled, as {reason}"
    minutes = bot.policy.queue_timeout_minutes
    if _idle_seconds(records, now) <= minutes * 60 or not hub.cancel(run.id):
        return None
    if thread and not thread.has_spoken_of(run.id):
        pull = hub.pull(thread.pull)
        again = f"{bot.policy.prefix} run" + (f" --commit {pull.head}" if pull.is_fork else "")
        waiting = [record.name for record in records if record.state == "waiting"]
        thread.reply(render_no_runner(hub.run_url(run.id), waiting, minutes, again), None, about=run.id)
    return f"cancelled, as no runner took it in {minutes} minutes"


def _why_unwanted(bot: Bot, hub: HostedForge, run: WorkflowRun, thread: Thread | None) -> str | None:
    if thread is None:
        return "it has left the merge queue" if run.event == "merge_group" and not hub.has_branch(run.branch) else None
    # Its jobs were seen before this is read, so its plan cannot have been for a later head.
    pull = hub.pull(thread.pull)
    if not pull.is_open:
        return "its pull request is closed"
    bot.ledger.statuses(pull.head, fresh=True)
    commit = thread.experiments.get(run.id) or find_entries(bot, likely_commits(hub, run, pull, thread), run.id)[0]
    return "its commit is no longer the head" if commit not in ("", pull.head) else None


def _idle_seconds(records: Sequence[JobRecord], now: Time) -> float:
    """How long no runner has worked for a pipeline. One that moves, however slowly, is left alone."""
    if any(record.state == "running" for record in records):
        return 0
    first_waiting = min(record.created_at for record in records if record.state == "waiting")
    return now - max(first_waiting, *(record.completed_at for record in records))
