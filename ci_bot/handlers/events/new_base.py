"""A pull request has another base. Against that one the same commit may drop jobs that the old one did not have."""

from dataclasses import replace

from ci_bot.gate import verdict as gate
from ci_bot.pipeline.report import board_of
from ci_bot.bot import Bot
from ci_bot.forge import PullRequest
from ci_bot.gate.statuses import settle
from ci_bot.conversation.pull_request import Thread
from ci_bot.gate.history import HistoryEntry
from ci_bot.render.comment import render_report


def follow_base(bot: Bot, pull: PullRequest) -> bool:
    """Decides the head's gate again if it was decided against another merge base. It starts no job."""
    index = bot.ledger.index(pull.head, bot.policy.gate)
    decided, before = index.deciding, index.current
    if not (pull.is_open and decided and decided.pull and before) or gate.skip_in_force(index):
        return False
    # Pull requests on one commit share its gate. Opening a second one may shut that gate, and must not open it.
    if decided.pull != pull.number and before.state != "success" and bot.forge.pull(decided.pull).is_open:
        return False
    if (base := bot.forge.merge_base(pull)) == decided.basis.base:
        return False
    entry = HistoryEntry(bot.run_id, "retarget", replace(decided.basis, base=base), pull.number)
    standing = settle(bot, pull.head, bot.policy.gate, entry)
    if standing.status.description != before.description:
        board = replace(board_of(bot, pull.head, [standing], pull), note="The base has changed, and the gate with it.")
        Thread(bot, pull.number).show(render_report(board), notify=True, answers=None, running=board.running)
    return True
