"""`status` shows the state of every job in a new live comment. Anyone may give it, and it writes no status."""

from ci_bot.handlers.request import CommandRequest
from ci_bot.handlers.response import Response
from ci_bot.model.required import RequiredJobs
from ci_bot.pipeline.facts import base_results
from ci_bot.pipeline.report import commit_report, with_details


def status(request: CommandRequest) -> Response:
    bot, pull = request.bot, request.pull
    entry, if_untouched = bot.reader.history(pull.head).deciding, RequiredJobs()
    if entry is None:
        # Nothing has run on this commit, so the comment lists the jobs that a `run` would require now.
        entry = request.entry("run")
        if_untouched = bot.config.jobs_of(pull.head, entry.pinned).required(None, compare_with_base=True)
    contexts = list(dict.fromkeys([bot.policy.gate, *bot.reader.histories(pull.head)]))
    snapshots = [bot.statuses.snapshot(pull.head, context, if_untouched) for context in contexts]
    base = base_results(bot, entry, [bot.config.tier_of(context) for context in contexts])
    report = with_details(bot, commit_report(bot, pull.head, snapshots, pull, base))
    request.conversation.show(report, answers=request.comment_id)
    return Response(report=report)
