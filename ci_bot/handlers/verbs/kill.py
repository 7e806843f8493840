"""`kill`"""

from ci_bot.pipeline.report import board_of
from ci_bot.pipeline.cancel import cancel_pipelines
from ci_bot.pipeline.cancel import stray_pipelines
from ci_bot.handlers.response import Response
from ci_bot.handlers.request import Request
from ci_bot.gate.statuses import settle
from ci_bot.render.replies import render_cancelled


def kill(request: Request) -> Response:
    bot, pull = request.bot, request.pull
    request.require_run_role()
    request.require_named_head(of_forks=False)
    request.require_turn()
    cancelled = cancel_pipelines(bot, pull, request.thread, also=stray_pipelines(bot, pull))
    # In the index, so that an earlier `run` that is still on its way finds itself superseded.
    standing = settle(bot, pull.head, bot.policy.gate, request.entry("kill"))
    text = render_cancelled([bot.forge.run_url(run_id) for run_id in cancelled])
    request.thread.reply(text, request.comment_id)
    return Response(text, board_of(bot, pull.head, [standing], pull))
