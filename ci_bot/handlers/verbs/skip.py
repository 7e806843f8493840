"""`skip`: of the whole commit, or of some of its jobs."""

from dataclasses import replace

from ci_bot.commands.types import Refusal
from ci_bot.errors import EnvironmentFault, InputError
from ci_bot.pipeline.report import board_of
from ci_bot.pipeline.cancel import cancel_pipelines
from ci_bot.handlers.response import Response
from ci_bot.handlers.request import Request
from ci_bot.gate.statuses import settle
from ci_bot.gate.statuses import settle_again
from ci_bot.model.required import check_names
from ci_bot.gate.history import MAX_REASON_CHARACTERS
from ci_bot.gate.history import HistoryEntry
from ci_bot.render.report import CommitReport
from ci_bot.render.comment import render_report


def skip(request: Request) -> Response:
    request.require_override_role()
    request.require_open()
    request.require_named_head()
    request.require_unmoved_head()
    request.require_turn()
    board = _waive(request) if request.command.stages else _skip_commit(request)
    text = render_report(replace(board, full_reasons={request.bot.run_id: request.command.reason or ""}))
    request.thread.show(text, notify=True, answers=request.comment_id, running=board.running)
    return Response(text, board)


def _skip_commit(request: Request) -> CommitReport:
    """It is the way out when all else fails, so it depends on as little as it can."""
    note = ""
    try:
        cancel_pipelines(request.bot, request.pull, request.thread)
    except EnvironmentFault:
        note = f"Pipelines may still be running: GitHub did not answer. `{request.bot.policy.prefix} kill` tries again."
    return replace(_override(request, request.entry("skip", with_base=False)), note=note)


def _waive(request: Request) -> CommitReport:
    bot, entry, prefix = request.bot, request.entry("waive"), request.bot.policy.prefix
    jobs = bot.revision(request.pull.head, entry.basis).jobs()
    try:
        check_names(request.command.stages, jobs)
    except InputError as error:
        raise Refusal(str(error), f"{prefix} status") from None
    board = _override(request, replace(entry, waives=request.command.stages))
    tiers = [context for context in bot.ledger.indexes(request.pull.head, bot.policy.gate) if bot.tier(context)]
    changed = filter(None, [settle_again(bot, request.pull.head, context) for context in tiers])
    board = replace(board, standings=(*board.standings, *changed))
    waived = {job.fingerprint for job in jobs if job.id in board.waivers}
    if any(record.is_unfinished and record.fingerprint in waived for record in board.records):
        return replace(board, note=f"The pipeline still waits for a waived job. `{prefix} run` goes on without it.")
    return board


def _override(request: Request, entry: HistoryEntry) -> CommitReport:
    bot, pull = request.bot, request.pull
    entry = replace(entry, override=True, reason=(request.command.reason or "")[:MAX_REASON_CHARACTERS])
    return board_of(bot, pull.head, [settle(bot, pull.head, bot.policy.gate, entry)], pull)
