"""`status`"""

from ci_bot.handlers.boards import board_of, with_details
from ci_bot.handlers.pipeline import Response, base_results
from ci_bot.handlers.request import Request
from ci_bot.handlers.settle import observe
from ci_bot.model.checklist import Checklist
from ci_bot.render.comment import render_board


def status(request: Request) -> Response:
    bot, pull = request.bot, request.pull
    entry = bot.ledger.index(pull.head, bot.policy.gate).deciding
    unrun = Checklist()
    if entry is None:
        entry = request.entry("run")
        unrun = bot.revision(pull.head, entry.basis).checklist(None, against_base=True)
    contexts = list(dict.fromkeys([bot.policy.gate, *bot.ledger.indexes(pull.head, bot.policy.gate)]))
    standings = [observe(bot, pull.head, context, unrun) for context in contexts]
    base = base_results(bot, entry, [bot.tier(context) for context in contexts])
    board = with_details(bot, board_of(bot, pull.head, standings, pull, base))
    text = render_board(board)
    request.thread.show(text, notify=True, answers=request.comment_id, running=board.running)
    return Response(text, board)
