"""`pull_request`: a new head gets a hint or a pipeline, a new base a new verdict, and closing stops its pipelines."""

from ci_bot.commands.types import Command
from ci_bot.errors import InputError
from ci_bot.bot import Bot
from ci_bot.pipeline.cancel import cancel_pipelines
from ci_bot.forge import PullRequest
from ci_bot.handlers.response import Response
from ci_bot.handlers.request import Request
from ci_bot.handlers.events.new_base import follow_base
from ci_bot.handlers.verbs.run import carry_out
from ci_bot.handlers.verbs.run import plan_for
from ci_bot.gate.statuses import hint
from ci_bot.gate.statuses import refuse_second_attempt
from ci_bot.gate.statuses import settle
from ci_bot.conversation.pull_request import Thread
from ci_bot.gate.history import StatusHistory
from ci_bot.policy import OFF
from ci_bot.render.replies import render_refusal


def on_pull_request(bot: Bot, seen: PullRequest) -> Response:
    """`seen` is the pull request as the event had it, which may be long ago."""
    if seen.is_fork:
        return Response("A fork's pull request gets a read-only token, so the bot waits for a comment.")
    refuse_second_attempt(bot, seen.head, bot.policy.gate)
    pull = bot.forge.pull(seen.number)
    thread = Thread(bot, pull.number)
    if not pull.is_open:
        cancel_pipelines(bot, pull, thread)
        return Response("The pull request is closed, and none of its pipelines is left running.")
    if follow_base(bot, pull):
        return Response("The pull request has another base, so its gate was decided again.")
    mode, index = bot.policy.events.pull_request, bot.ledger.index(seen.head, bot.policy.gate)
    if index.entries and index.current and index.current.state == "pending":
        # The branch is back on an earlier commit, whose pipeline may have been lost while it was away.
        settle(bot, seen.head, bot.policy.gate, index.entries[-1])
    if mode == OFF or index.entries or (mode == "hint" and index.current):
        return Response("The commit has its gate already, or the policy leaves pull requests alone.")
    if mode == "hint" or pull.head != seen.head:
        return _write_hint(bot, seen.head, index)
    request = Request(bot, Command("run", f"{bot.policy.prefix} run"), pull, thread, None)
    try:
        return carry_out(request, plan_for(request))
    except InputError as error:
        _write_hint(bot, seen.head, index)
        thread.reply(render_refusal(f"{error} Then push, or paste this line.", request.line), None)
        raise


def _write_hint(bot: Bot, commit: str, before: StatusHistory) -> Response:
    status = hint(bot)
    bot.forge.set_status(commit, status, after=before.last_id)
    # Another pull request on the same commit may have set the gate meanwhile, and the hint must not bury it.
    if entries := StatusHistory.of(bot.ledger.statuses(commit, fresh=True), status.context).entries:
        settle(bot, commit, status.context, entries[-1])
    return Response(f"{status.description}.")
