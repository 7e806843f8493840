"""The end of a "Re-run" that repeated a pass: the statuses of other commits that reuse the pass have waited for it."""

from collections.abc import Iterator
from contextlib import suppress

from ci_bot.gate import verdict as gate
from ci_bot.pipeline.report import board_of
from ci_bot.pipeline.report import with_details
from ci_bot.bot import Bot
from ci_bot.forge import NotFound
from ci_bot.forge import HostedForge
from ci_bot.forge import PullRequest
from ci_bot.gate.statuses import settle_again
from ci_bot.conversation.pull_request import Thread
from ci_bot.model.record import Time
from ci_bot.gate.evidence import repeats_of_passes
from ci_bot.render.comment import render_report

_DAY = 24 * 3600
#: A status can only have begun to wait if a run wrote it, and no pipeline lives longer than this.
_LONGEST_PIPELINE = 7 * _DAY


def settle_waiting_statuses(bot: Bot, hub: HostedForge, run_id: int, own_pull: int | None) -> list[str]:
    """Returns the commits whose statuses it set."""
    if not (repeats := repeats_of_passes(bot.ledger.records([run_id]))):
        return []
    settled = []
    for commit, pull in _commits_at_work_since(bot, hub, min(record.created_at for record in repeats), own_pull):
        # A status may have begun to wait since this process last read the list.
        bot.ledger.statuses(commit, fresh=True)
        indexes = bot.ledger.indexes(commit, bot.policy.gate)
        waiting = [context for context, index in indexes.items() if gate.waits_for(index.current, run_id)]
        if standings := list(filter(None, [settle_again(bot, commit, context) for context in waiting])):
            settled.append(commit)
            if pull and pull.head == commit and waiting[0] == bot.policy.gate:
                board = with_details(bot, board_of(bot, commit, standings, pull))
                Thread(bot, pull.number).show(render_report(board), notify=True, answers=None, running=board.running)
    return settled


def _commits_at_work_since(
    bot: Bot, hub: HostedForge, since: Time, own_pull: int | None
) -> Iterator[tuple[str, PullRequest | None]]:
    # The day more is for a run whose status `reconcile` wrote after it had ended.
    runs = [
        run for run in hub.recent_runs(since - _LONGEST_PIPELINE) if run.updated_at >= since - _DAY or not run.has_ended
    ]
    yield from dict.fromkeys((run.commit, None) for run in runs if not run.pull)
    for number in dict.fromkeys(filter(None, [own_pull, *(run.pull for run in runs)])):
        with suppress(NotFound):
            pull = hub.pull(number)
            yield from ((commit, pull) for commit in dict.fromkeys([pull.head, *Thread(bot, number).commits]))
