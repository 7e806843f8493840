"""`status`"""

from ci_bot.pipeline.report import board_of
from ci_bot.pipeline.report import with_details
from ci_bot.handlers.response import Response
from ci_bot.pipeline.facts import base_results
from ci_bot.handlers.request import Request
from ci_bot.gate.statuses import observe
from ci_bot.model.required import RequiredJobs
from ci_bot.render.comment import render_report


def status(request: Request) -> Response:
    bot, pull = request.bot, request.pull
    entry = bot.ledger.index(pull.head, bot.policy.gate).deciding
    unrun = RequiredJobs()
    if entry is None:
        entry = request.entry("run")
        unrun = bot.revision(pull.head, entry.basis).checklist(None, against_base=True)
    contexts = list(dict.fromkeys([bot.policy.gate, *bot.ledger.indexes(pull.head, bot.policy.gate)]))
    standings = [observe(bot, pull.head, context, unrun) for context in contexts]
    base = base_results(bot, entry, [bot.tier(context) for context in contexts])
    board = with_details(bot, board_of(bot, pull.head, standings, pull, base))
    text = render_report(board)
    request.thread.show(text, notify=True, answers=request.comment_id, running=board.running)
    return Response(text, board)
