"""`kill` cancels the pull request's pipelines."""

from ci_bot.commands.types import KillCommand
from ci_bot.handlers.request import CommandRequest
from ci_bot.handlers.response import Response
from ci_bot.pipeline.cancel import cancel_pipelines, stray_pipelines
from ci_bot.pipeline.report import commit_report
from ci_bot.render.replies import render_cancelled


def kill(command: KillCommand, request: CommandRequest) -> Response:
    bot, pull = request.bot, request.pull
    request.require_run_role(command)
    request.require_named_head(command, of_forks=False)
    request.require_turn(command)
    cancelled = cancel_pipelines(bot, pull, request.conversation, also=stray_pipelines(bot, pull))
    # The kill goes into the history, so that an earlier `run` that is still on its way finds itself superseded.
    gate = bot.statuses.write_verdict(pull.head, bot.policy.gate, request.entry("kill"))
    text = render_cancelled([bot.forge.run_url(run_id) for run_id in cancelled])
    request.conversation.reply(text, request.comment_id)
    return Response(text, commit_report(bot, pull.head, [gate], pull))
