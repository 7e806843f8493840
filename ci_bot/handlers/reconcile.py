"""`reconcile`: finishes what a lost `plan` or `report` left undone, and stops pipelines that nobody wants.

It walks runs, not pull requests. A run that succeeded has written its status and its answer, so it is passed over.
"""

import time
from collections.abc import Iterable, Iterator, Sequence

from ci_bot.commands.lines import command_lines
from ci_bot.errors import BotError, EnvironmentFault
from ci_bot.handlers.bot import Bot
from ci_bot.handlers.forge import Hub, Run
from ci_bot.handlers.pipeline import Lane, Pipeline, base_results
from ci_bot.handlers.report import conclude
from ci_bot.handlers.thread import Thread
from ci_bot.handlers.tracking import track_schedule
from ci_bot.model.evidence import JobRecord, Time
from ci_bot.model.index import Entry
from ci_bot.render.replies import render_lost, render_no_runner

#: No pipeline lives this long, so an older run that has ended was seen by an earlier reconcile.
_LIFETIME_SECONDS = 7 * 24 * 3600
#: Lists lag, so each reconcile looks a little way into the last one's time.
_OVERLAP_SECONDS = 5 * 60
_LOST_REPORT = "The run ended without its report, so this was put together afterwards."


def reconcile(bot: Bot, hub: Hub) -> list[str]:
    """What it did. A fault holds up no other run; it is raised at the end, so that the next reconcile looks again."""
    now, last = time.time(), hub.last_reconcile()
    done, faults = [], []
    for run in sorted(hub.unsettled_runs(created_since=(last or now) - _LIFETIME_SECONDS), key=lambda run: run.id):
        if run.has_ended and last and run.updated_at < last - _OVERLAP_SECONDS:
            continue
        try:
            if deed := _finish(bot, hub, run) if run.has_ended else _watch(bot, hub, run, now):
                done.append(f"Run {run.id}: {deed}.")
        except BotError as error:
            faults.append(f"Run {run.id}: {error}")
    if faults:
        raise EnvironmentFault("\n".join([*done, *faults]))
    return done


def _commits(bot: Bot, hub: Hub, run: Run, thread: Thread | None) -> Iterator[str]:
    """Where a run's statuses may be. A comment's run belongs to the default branch, and says nothing of its commit."""
    if thread is None:
        yield run.commit
        return
    pull = hub.pull(thread.pull)
    yield from (pull.head, *thread.commits)
    if run.id not in thread.experiments and any(record.fingerprint for record in bot.ledger.records([run.id])):
        # Other pipelines have come since, or the live comment could not be written.
        yield from (*thread.all_commits, *hub.earlier_heads(pull))


def _entries(bot: Bot, commits: Iterable[str], run_id: int) -> tuple[str, dict[str, Entry]]:
    """The commit that a run worked on, and its entry in each context."""
    for commit in commits:
        indexes = bot.ledger.indexes(commit, bot.policy.gate)
        if entries := {context: entry for context, index in indexes.items() if (entry := index.entry_of(run_id))}:
            return commit, entries
    return "", {}


def _pipeline_of(bot: Bot, commit: str, entries: dict[str, Entry]) -> Pipeline:
    """What `plan` handed to a report that never came, put together again from the index."""
    lanes = tuple(Lane(context, entry, bot.checklist(commit, context, entry)) for context, entry in entries.items())
    base = base_results(bot, lanes[0].entry, [bot.tier(context) for context in entries])
    return Pipeline(commit, lanes[0].entry, bot.policy, bot.files, lanes, (), base)


def _finish(bot: Bot, hub: Hub, run: Run) -> str | None:
    thread = Thread(bot, run.pull) if run.pull else None
    commit, entries = _entries(bot, _commits(bot, hub, run, thread), run.id)
    is_unanswered = bool(thread and run.comment_id and not thread.has_answered(run.comment_id))
    is_unreported = any(entry.started and entry.reported < run.attempt for entry in entries.values())
    if entries and (is_unreported or is_unanswered or (thread and thread.shows_running(run.id))):
        bot.ledger.forget_runs(but=bot.run_id)
        pipeline = _pipeline_of(bot, commit, entries)
        bot.ledger.await_jobs(pipeline.entry, run.attempt, is_its_report=False)
        board = conclude(bot, pipeline, run.attempt, _LOST_REPORT).board
        if board and run.event == "schedule":
            track_schedule(hub, board)
        return f"settled {commit[:12]}"
    if thread and not entries and (is_unanswered or run.id in thread.experiments) and not thread.has_spoken_of(run.id):
        prefix = bot.policy.prefix
        asked = [comment for comment in thread.comments if comment.id == run.comment_id and not comment.is_own]
        for line in (line for comment in asked for line in command_lines(comment.body, prefix)):
            thread.reply(render_lost(hub.run_url(run.id), f"{prefix} {line}"), run.comment_id, about=run.id)
            return f"answered its command on pull request {run.pull}"
    return None


def _watch(bot: Bot, hub: Hub, run: Run, now: Time) -> str | None:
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
        waiting = [record.name for record in records if record.state == "waiting"]
        thread.reply(
            render_no_runner(hub.run_url(run.id), waiting, minutes, f"{bot.policy.prefix} run"), None, about=run.id
        )
    return f"cancelled, as no runner took it in {minutes} minutes"


def _why_unwanted(bot: Bot, hub: Hub, run: Run, thread: Thread | None) -> str | None:
    if thread is None:
        return "it has left the merge queue" if run.event == "merge_group" and not hub.has_branch(run.branch) else None
    # Its jobs were seen before this is read, so its plan cannot have been for a later head.
    pull = hub.pull(thread.pull)
    if not pull.is_open:
        return "its pull request is closed"
    bot.ledger.statuses(pull.head, fresh=True)
    commit = thread.experiments.get(run.id) or _entries(bot, _commits(bot, hub, run, thread), run.id)[0]
    return "its commit is no longer the head" if commit not in ("", pull.head) else None


def _idle_seconds(records: Sequence[JobRecord], now: Time) -> float:
    """How long no runner has worked for a pipeline. One that moves, however slowly, is left alone."""
    if any(record.state == "running" for record in records):
        return 0
    first_waiting = min(record.created_at for record in records if record.state == "waiting")
    return now - max(first_waiting, *(record.completed_at for record in records))
