"""A comment on a pull request: finds its command, hands it to its verb, and sees that it is answered."""

from collections.abc import Callable
from contextlib import suppress

from ci_bot.commands.lines import command_lines
from ci_bot.commands.parse import parse_comment
from ci_bot.commands.types import Command, Refusal, Verb
from ci_bot.errors import BotError, EnvironmentFault, InputError
from ci_bot.bot import Bot
from ci_bot.forge import Comment
from ci_bot.handlers.verbs.kill import kill
from ci_bot.handlers.response import Response
from ci_bot.handlers.request import Request
from ci_bot.handlers.verbs.reuse_pipeline import reuse_pipeline
from ci_bot.handlers.verbs.run import run
from ci_bot.handlers.verbs.skip import skip
from ci_bot.handlers.verbs.status import status
from ci_bot.conversation.pull_request import Thread
from ci_bot.policy import Policy
from ci_bot.render.replies import render_failure, render_help, render_refusal

_VERBS: dict[Verb, Callable[[Request], Response]] = {
    "run": run,
    "kill": kill,
    "skip": skip,
    "reuse-pipeline": reuse_pipeline,
    "status": status,
}


def on_comment(bot: Bot, pull_number: int, comment: Comment) -> Response:
    """Raises what it refused or failed at, once it has said so on the pull request."""
    if comment.is_own:
        return Response()
    prefix = _prefix(bot, comment)
    lines = command_lines(comment.body, prefix)
    if not lines:
        return Response()
    with suppress(EnvironmentFault):
        bot.forge.acknowledge(comment)
    thread = Thread(bot, pull_number)
    typed = f"{prefix} {lines[0]}".strip()
    try:
        command = parse_comment(comment.body, prefix)
        return _carry_out(bot, command, thread, comment) if command else Response()
    except Refusal as refusal:
        thread.reply(render_refusal(refusal.cause, refusal.paste), comment.id, refused=True)
        raise
    except InputError as error:
        thread.reply(render_refusal(f"{error} Then give the command again.", typed), comment.id, refused=True)
        raise
    except Exception as error:
        with suppress(BotError):
            thread.reply(render_failure(error, bot.forge.run_url(bot.run_id), typed), comment.id)
        raise


def _prefix(bot: Bot, comment: Comment) -> str:
    try:
        return bot.policy.prefix
    except BotError:
        # With the policy unreadable, a command with the usual prefix still deserves to hear why.
        if not command_lines(comment.body, Policy().prefix):
            raise
        return Policy().prefix


def _carry_out(bot: Bot, command: Command, thread: Thread, comment: Comment) -> Response:
    prefix = bot.policy.prefix
    if command.verb == "help":
        text = render_help(prefix)
        thread.reply(text, comment.id)
        return Response(text)
    request = Request(bot, command, bot.forge.pull(thread.pull), thread, comment)
    if bot.attempt > 1:
        raise Refusal(
            "This is a re-run of an old command, and it starts nothing: the pull request may have changed since. "
            'Use "Re-run failed jobs" to repeat jobs, or give the command again.',
            request.line,
        )
    return _VERBS[command.verb](request)
