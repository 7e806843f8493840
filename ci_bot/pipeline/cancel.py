"""Cancels the pipelines of a pull request. On GitHub that is only a request: the bot does not wait for them to end."""

import logging
from collections.abc import Iterable
from contextlib import suppress

from ci_bot.bot import Bot
from ci_bot.conversation.pull_request import Conversation
from ci_bot.errors import EnvironmentFault
from ci_bot.forge import PullRequest

_log = logging.getLogger(__name__)


def cancel_pipelines(bot: Bot, pull: PullRequest, conversation: Conversation, also: Iterable[int] = ()) -> list[int]:
    """Returns the runs that were still going.

    The live comment names the pull request's recent commits, and the statuses of those commits name the runs.
    """
    runs = {*conversation.experiments, *also}
    for commit in dict.fromkeys([pull.head, *conversation.recent_commits]):
        for history in bot.reader.histories(commit).values():
            read = bot.reader.runs_to_read(history) if commit == pull.head else history.runs_to_read
            own = [entry for entry in history.entries if entry.pull == pull.number and entry.run_id in read]
            runs.update(entry.run_id for entry in own if bot.reader.awaits_report(entry))
    cancelled = [run_id for run_id in sorted(runs - {bot.run_id}) if bot.forge.cancel(run_id)]
    _log.debug("Cancelled these runs of pull request %s: %s.", pull.number, cancelled or "none")
    return cancelled


def stray_pipelines(bot: Bot, pull: PullRequest) -> list[int]:
    """Finds running pipelines that the live comment may not lead to, such as the re-run of an old one.

    This takes more requests than `cancel_pipelines`, so only `kill` does it.
    """
    # If this search fails, the pipelines that are known must still be cancelled.
    with suppress(EnvironmentFault):
        runs = [run.id for run in bot.forge.runs_under_way() if run.pull == pull.number and run.id != bot.run_id]
        return [record.run_id for record in bot.reader.records(runs) if record.is_unfinished]
    return []
