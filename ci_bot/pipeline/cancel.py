"""Cancels a pull request's pipelines, and never waits for one."""

from collections.abc import Iterable
from contextlib import suppress

from ci_bot.errors import EnvironmentFault
from ci_bot.bot import Bot
from ci_bot.forge import PullRequest
from ci_bot.conversation.pull_request import Thread


def stray_pipelines(bot: Bot, pull: PullRequest) -> list[int]:
    """Those at work that the live comment may not lead to, such as an old one's re-run. It takes more requests."""
    # A fault here must not spare the pipelines that are known.
    with suppress(EnvironmentFault):
        runs = [run.id for run in bot.forge.runs_under_way() if run.pull == pull.number and run.id != bot.run_id]
        return [record.run_id for record in bot.ledger.records(runs) if record.is_unfinished]
    return []


def cancel_pipelines(bot: Bot, pull: PullRequest, thread: Thread, also: Iterable[int] = ()) -> list[int]:
    """The runs that were still going. The live comment names the commits, and their statuses name the runs."""
    runs = {*thread.experiments, *also}
    for commit in dict.fromkeys([pull.head, *thread.commits]):
        for index in bot.ledger.indexes(commit, bot.policy.gate).values():
            read = bot.ledger.runs_to_read(index) if commit == pull.head else index.runs_to_read
            own = [entry for entry in index.entries if entry.pull == pull.number and entry.run_id in read]
            runs.update(entry.run_id for entry in own if bot.ledger.awaits_report(entry))
    return [run_id for run_id in sorted(runs - {bot.run_id}) if bot.forge.cancel(run_id)]
