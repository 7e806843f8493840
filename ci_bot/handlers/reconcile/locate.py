"""Finds the commit that a run worked on."""

from collections.abc import Iterable, Iterator

from ci_bot.bot import Bot
from ci_bot.conversation.pull_request import Conversation
from ci_bot.forge import HostedForge, PullRequest, WorkflowRun
from ci_bot.gate.history import HistoryEntry


def likely_commits(
    forge: HostedForge, run: WorkflowRun, pull: PullRequest, conversation: Conversation
) -> Iterator[str]:
    """The commits that may have the run's statuses.

    GitHub counts a comment's run as one of the default branch, so the run itself does not say which commit it tested.
    """
    if run.id not in conversation.experiments:
        yield from (pull.head, *conversation.remembered_commits)
        # Writing the live comment may have failed, and then it does not name the commit.
        yield from forge.earlier_heads(pull)


def find_entries(bot: Bot, commits: Iterable[str], run_id: int) -> tuple[str, dict[str, HistoryEntry]]:
    """The commit that a run worked on, and its entry in each context."""
    for commit in commits:
        histories = bot.reader.histories(commit)
        if entries := {context: entry for context, each in histories.items() if (entry := each.entry_of(run_id))}:
            return commit, entries
    return "", {}
