"""Cancels a pull request's pipelines, and never waits for one."""

from ci_bot.handlers.bot import Bot
from ci_bot.handlers.forge import PullRequest
from ci_bot.handlers.thread import Thread


def cancel_pipelines(bot: Bot, pull: PullRequest, thread: Thread) -> list[int]:
    """The runs that were still going. The live comment names the commits, and their statuses name the runs."""
    runs = set(thread.experiments)
    for commit in dict.fromkeys([pull.head, *thread.commits]):
        for index in bot.ledger.indexes(commit, bot.policy.gate).values():
            read = index.runs_to_read
            own = [entry for entry in index.entries if entry.pull == pull.number and entry.run_id in read]
            runs.update(entry.run_id for entry in own if bot.ledger.awaits_report(entry))
    return [run_id for run_id in sorted(runs - {bot.run_id}) if bot.forge.cancel(run_id)]
