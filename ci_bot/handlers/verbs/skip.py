"""`skip` passes the whole commit untested. With `--stage-list`, it waives only some of the commit's jobs."""

from dataclasses import replace

from ci_bot.commands.types import Refusal, SkipCommand
from ci_bot.errors import EnvironmentFault, InputError
from ci_bot.gate.history import MAX_REASON_CHARACTERS, HistoryEntry
from ci_bot.handlers.request import CommandRequest
from ci_bot.handlers.response import Response
from ci_bot.model.required import check_names
from ci_bot.pipeline.cancel import cancel_pipelines
from ci_bot.pipeline.report import commit_report
from ci_bot.render.report import CommitReport


def skip(command: SkipCommand, request: CommandRequest) -> Response:
    request.require_override_role(command)
    request.require_open(command)
    request.require_named_head(command)
    request.require_unmoved_head(command)
    request.require_turn(command)
    report = _waive(command, request) if command.job_patterns else _skip_commit(command, request)
    report = replace(report, full_reasons={request.bot.run_id: command.reason})
    request.conversation.show(report, answers=request.comment_id)
    return Response(report=report)


def _skip_commit(command: SkipCommand, request: CommandRequest) -> CommitReport:
    """A skip is the way out when all else fails, so it needs as few answers from GitHub as it can."""
    note = ""
    try:
        cancel_pipelines(request.bot, request.pull, request.conversation)
    except EnvironmentFault:
        note = f"Pipelines may still be running: GitHub did not answer. `{request.bot.policy.prefix} kill` tries again."
    return replace(_write_override(command, request, request.entry("skip", with_base=False)), note=note)


def _waive(command: SkipCommand, request: CommandRequest) -> CommitReport:
    bot, head, prefix = request.bot, request.pull.head, request.bot.policy.prefix
    entry = request.entry("waive")
    jobs = bot.config.jobs_of(head, entry.pinned).jobs()
    try:
        check_names(command.job_patterns, jobs)
    except InputError as error:
        raise Refusal(str(error), f"{prefix} status") from None
    report = _write_override(command, request, replace(entry, waives=command.job_patterns))
    # The waiver counts for the statuses of the tiers too.
    tiers = [context for context in bot.reader.histories(head) if bot.config.tier_of(context)]
    changed = filter(None, [bot.statuses.refresh_verdict(head, context) for context in tiers])
    report = replace(report, snapshots=(*report.snapshots, *changed))
    waived = {job.fingerprint for job in jobs if job.id in report.waivers}
    if any(record.is_unfinished and record.fingerprint in waived for record in report.records):
        return replace(report, note=f"The pipeline still waits for a waived job. `{prefix} run` goes on without it.")
    return report


def _write_override(command: SkipCommand, request: CommandRequest, entry: HistoryEntry) -> CommitReport:
    bot, pull = request.bot, request.pull
    entry = replace(entry, override=True, reason=command.reason[:MAX_REASON_CHARACTERS])
    return commit_report(bot, pull.head, [bot.statuses.write_verdict(pull.head, bot.policy.gate, entry)], pull)
