"""A comment on a pull request. This finds its command, hands that to its verb, and sees that it gets an answer."""

import logging
from contextlib import suppress
from typing import assert_never

from ci_bot.bot import Bot
from ci_bot.commands.lines import command_lines
from ci_bot.commands.parse import parse_comment
from ci_bot.commands.scope import ScopeNames
from ci_bot.commands.types import (
    Command,
    CommandOnCommit,
    HelpCommand,
    KillCommand,
    Refusal,
    ReusePipelineCommand,
    RunCommand,
    SkipCommand,
    StatusCommand,
)
from ci_bot.conversation.pull_request import Conversation
from ci_bot.errors import BotError, EnvironmentFault, InputError
from ci_bot.forge import Comment
from ci_bot.handlers.request import CommandRequest
from ci_bot.handlers.response import Response
from ci_bot.handlers.verbs.help import show_help
from ci_bot.handlers.verbs.kill import kill
from ci_bot.handlers.verbs.reuse_pipeline import reuse_pipeline
from ci_bot.handlers.verbs.run import run
from ci_bot.handlers.verbs.skip import skip
from ci_bot.handlers.verbs.status import status
from ci_bot.policy import Policy
from ci_bot.render.replies import render_failure, render_refusal

_log = logging.getLogger(__name__)


def on_comment(bot: Bot, pull_number: int, comment: Comment) -> Response:
    """If the command is refused or fails, this says so on the pull request, and then raises the error."""
    if comment.is_own:
        return Response()
    prefix = _prefix(bot, comment)
    lines = command_lines(comment.body, prefix)
    if not lines:
        _log.debug("No line of comment %s starts with %s, so it holds no command.", comment.id, prefix)
        return Response()
    with suppress(EnvironmentFault):
        bot.forge.acknowledge(comment)
    conversation = Conversation(bot, pull_number)
    typed = f"{prefix} {lines[0]}".strip()
    try:
        command = parse_comment(comment.body, prefix, lambda: _scope_names(bot, pull_number))
        return _hand_to_verb(bot, command, conversation, comment) if command else Response()
    except Refusal as refusal:
        conversation.reply(render_refusal(refusal.cause, refusal.paste), comment.id, refused=True)
        raise
    except InputError as error:
        conversation.reply(render_refusal(f"{error} Then give the command again.", typed), comment.id, refused=True)
        raise
    except Exception as error:
        with suppress(BotError):
            conversation.reply(render_failure(error, bot.forge.run_url(bot.run_id), typed), comment.id)
        raise


def _hand_to_verb(bot: Bot, command: Command, conversation: Conversation, comment: Comment) -> Response:
    # Reading the policy raises if it is broken, and every command must say so.
    _log.debug("%s asks for `%s`. The gate is %s.", comment.author, command.line, bot.policy.gate)
    if isinstance(command, HelpCommand):
        return show_help(conversation, comment)
    request = CommandRequest(bot, bot.forge.pull(conversation.pull_number), conversation, comment)
    if bot.attempt > 1:
        raise Refusal(
            "This is a re-run of an old command, and it starts nothing: the pull request may have changed since. "
            'Use "Re-run failed jobs" to repeat jobs, or give the command again.',
            request.line_to_paste(command) if isinstance(command, CommandOnCommit) else command.line,
        )
    match command:
        case RunCommand():
            return run(command, request)
        case KillCommand():
            return kill(command, request)
        case SkipCommand():
            return skip(command, request)
        case ReusePipelineCommand():
            return reuse_pipeline(command, request)
        case StatusCommand():
            return status(request)
        case _:
            assert_never(command)


def _scope_names(bot: Bot, pull_number: int) -> ScopeNames:
    return bot.config.jobs_of(bot.forge.pull(pull_number).head, bot.config.pin(None)).scope_names()


def _prefix(bot: Bot, comment: Comment) -> str:
    """What a command starts with. If the policy cannot be read, one with the usual prefix still gets an answer."""
    try:
        return bot.policy.prefix
    except BotError:
        if not command_lines(comment.body, Policy().prefix):
            raise
        return Policy().prefix
