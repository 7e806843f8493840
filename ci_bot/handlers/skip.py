"""`skip`: of the whole commit, or of some of its jobs."""

from dataclasses import replace

from ci_bot.handlers.boards import board_of
from ci_bot.handlers.cancel import cancel_pipelines
from ci_bot.handlers.pipeline import Outcome
from ci_bot.handlers.request import Request
from ci_bot.handlers.settle import settle
from ci_bot.model.checklist import check_names
from ci_bot.model.index import MAX_REASON_CHARACTERS
from ci_bot.render.comment import render_board


def skip(request: Request) -> Outcome:
    bot, command, pull = request.bot, request.command, request.pull
    request.require_override_role()
    request.require_open()
    request.require_named_head()
    request.require_unmoved_head()
    request.require_turn()
    reason = command.reason or ""
    entry = request.entry("waive" if command.stages else "skip")
    entry = replace(entry, override=True, waives=command.stages, reason=reason[:MAX_REASON_CHARACTERS])
    if command.stages:
        check_names(command.stages, bot.revision(pull.head, entry.basis).jobs())
    else:
        cancel_pipelines(bot, pull, request.thread)
    board = board_of(bot, pull.head, [settle(bot, pull.head, bot.policy.gate, entry)], pull)
    text = render_board(replace(board, full_reasons={entry.run_id: reason}))
    request.thread.show(text, notify=True, answers=request.comment_id, running=board.running)
    return Outcome(text, board)
