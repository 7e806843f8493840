"""A pull request was opened, pushed to, given another base or closed."""

from dataclasses import replace

from ci_bot.bot import Bot
from ci_bot.commands.types import RunCommand
from ci_bot.conversation.pull_request import Conversation
from ci_bot.errors import InputError
from ci_bot.forge import PullRequest
from ci_bot.gate.history import HistoryEntry
from ci_bot.handlers.events.new_base import follow_base
from ci_bot.handlers.request import CommandRequest
from ci_bot.handlers.response import Response
from ci_bot.handlers.verbs.run import carry_out, read_run_facts
from ci_bot.model.bytes_key import is_believed_by
from ci_bot.pipeline.cancel import cancel_pipelines
from ci_bot.pipeline.plan import make_plan
from ci_bot.pipeline.start import refuse_second_attempt
from ci_bot.policy import OFF
from ci_bot.render.replies import render_refusal


def on_pull_request(bot: Bot, seen: PullRequest) -> Response:
    """A new head gets a hint or a pipeline, as the policy says. Closing a pull request cancels its pipelines.

    `seen` is the pull request as it was when the event happened, which may be long ago.
    """
    if seen.is_fork:
        return Response("A fork's pull request gets a read-only token, so the bot waits for a comment.")
    refuse_second_attempt(bot, seen.head, bot.policy.gate)
    pull = bot.forge.pull(seen.number)
    conversation = Conversation(bot, pull.number)
    if not pull.is_open:
        cancel_pipelines(bot, pull, conversation)
        return Response("The pull request is closed, and none of its pipelines is left running.")
    _distrust_a_forks_passes(bot, pull)
    if follow_base(bot, pull):
        return Response("The pull request has another base, so its gate was decided again.")
    mode, history = bot.policy.events.pull_request, bot.reader.history(seen.head)
    if history.entries and history.current and history.current.state == "pending":
        # The branch is back on an earlier commit, whose pipeline may have been lost while the branch was elsewhere.
        bot.statuses.write_verdict(seen.head, bot.policy.gate, history.entries[-1])
    if mode == OFF or history.entries or (mode == "hint" and history.current):
        return Response("The commit has its gate already, or the policy leaves pull requests alone.")
    if mode == "hint" or pull.head != seen.head:
        return Response(f"{bot.statuses.write_hint(seen.head).description}.")
    command, request = RunCommand(f"{bot.policy.prefix} run"), CommandRequest(bot, pull, conversation, None)
    try:
        return carry_out(make_plan(read_run_facts(command, request)), request)
    except InputError as error:
        bot.statuses.write_hint(seen.head)
        cause = f"{error} Then push, or paste this line."
        conversation.reply(render_refusal(cause, request.line_to_paste(command)), None)
        raise


def _distrust_a_forks_passes(bot: Bot, pull: PullRequest) -> None:
    """A fork's commit keeps its gate when someone pushes it to a branch here.

    But here its jobs do get their secrets, and what the fork's builds said of their bytes spares no test.
    """
    decided = bot.reader.history(pull.head).deciding
    is_claimed = decided is not None and not all(is_believed_by(key, pull.number) for _, key in decided.same_bytes)
    if decided and (decided.pinned.without_secrets or is_claimed):
        entry = HistoryEntry(bot.run_id, "retarget", replace(decided.pinned, without_secrets=False), pull.number)
        bot.statuses.write_verdict(pull.head, bot.policy.gate, entry)
