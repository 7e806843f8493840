"""Finds the commit that a run worked on."""

from collections.abc import Iterable, Iterator

from ci_bot.bot import Bot
from ci_bot.forge import HostedForge
from ci_bot.forge import PullRequest
from ci_bot.forge import WorkflowRun
from ci_bot.conversation.pull_request import Thread
from ci_bot.gate.history import HistoryEntry


def likely_commits(hub: HostedForge, run: WorkflowRun, pull: PullRequest, thread: Thread) -> Iterator[str]:
    """Where a run's statuses may be. A comment's run belongs to the default branch, and says nothing of its commit."""
    if run.id not in thread.experiments:
        yield from (pull.head, *thread.all_commits)
        # The live comment may not have been written.
        yield from hub.earlier_heads(pull)


def find_entries(bot: Bot, commits: Iterable[str], run_id: int) -> tuple[str, dict[str, HistoryEntry]]:
    """The commit that a run worked on, and its entry in each context."""
    for commit in commits:
        indexes = bot.ledger.indexes(commit, bot.policy.gate)
        if entries := {context: entry for context, index in indexes.items() if (entry := index.entry_of(run_id))}:
            return commit, entries
    return "", {}
