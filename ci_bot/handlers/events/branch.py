"""The events that build a commit without a comment: a push, a schedule, a dispatch and the merge queue."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from ci_bot.bot import Bot
from ci_bot.commands.types import RunCommand
from ci_bot.errors import BotError, InputError, quoted
from ci_bot.forge import HostedForge
from ci_bot.gate.history import HistoryEntry
from ci_bot.handlers.events.last_measured import last_measured_commit
from ci_bot.handlers.response import Response
from ci_bot.matrix.schema import REQUIRED
from ci_bot.model.status import PinnedVersions
from ci_bot.pipeline.facts import read_facts
from ci_bot.pipeline.plan import PipelinePlan, make_plan
from ci_bot.pipeline.report import pipeline_report
from ci_bot.pipeline.start import refuse_second_attempt, start_pipeline
from ci_bot.policy import OFF, Events


def on_push(bot: Bot, commit: str, before: str | None) -> Response:
    tier = bot.policy.events.push
    if tier == OFF:
        return Response("The policy builds nothing on a push.")
    is_default = tier == Events().push
    return _build(bot, commit, lambda: before, tier, [commit, before], tier_may_be_absent=is_default, only_reports=True)


def on_schedule(bot: Bot, forge: HostedForge, commit: str) -> Response:
    """A schedule reuses nothing, because its purpose is to find what has changed outside the repository."""
    tier = bot.policy.events.schedule
    if tier == OFF:
        return Response("The policy builds nothing on a schedule.")

    def find_base() -> str | None:
        has_bench = bot.config.jobs_of(commit, bot.config.pin(None)).has_bench
        return last_measured_commit(bot, forge, bot.config.context_of(tier)) if has_bench else None

    response = _build(bot, commit, find_base, tier, reuse_from=[], tier_may_be_absent=tier == Events().schedule)
    starts = [replace(start, job=replace(start.job, is_scheduled=True)) for start in response.starts]
    pipeline = response.pipeline and replace(response.pipeline, is_scheduled=True)
    return replace(response, pipeline=pipeline, starts=starts)


def on_dispatch(bot: Bot, commit: str, tier: str, sender: str) -> Response:
    roles, permission = bot.policy.roles, bot.forge.permission(sender)
    if not (roles.run.held_by(sender, permission) or roles.override.held_by(sender, permission)):
        raise InputError(f"{quoted(sender)} does not hold the run role. See `roles` in {bot.config.paths.policy}.")
    if tier and tier != REQUIRED:
        # This is checked before the build, so that a misspelt tier does not get a status of its own.
        bot.config.jobs_of(commit, bot.config.pin(None)).check_has_tier(tier)
    return _build(bot, commit, lambda: None, tier or REQUIRED, reuse_from=[])


def on_merge_group(bot: Bot, commit: str, base: str, pull_number: int | None) -> Response:
    """The passes of the pull request's head count where the merge left a job's inputs alone. Its overrides do not."""
    head = bot.forge.pull(pull_number).head if pull_number else None
    return _build(bot, commit, lambda: base, None, reuse_from=[commit, head, base], only_reports=True)


def _build(
    bot: Bot,
    commit: str,
    find_base: Callable[[], str | None],
    tier: str | None,
    reuse_from: Sequence[str | None],
    *,
    tier_may_be_absent: bool = False,
    only_reports: bool = False,
) -> Response:
    """Starts the jobs of one tier, or with None those of the gate. An absent tier stands for the required jobs.

    A slowdown may have been waived on its pull request, and waivers do not carry on. So under `only_reports`, a
    benchmark that has to start goes without its `max_slowdown`. One that has passed with it need not start at all.
    """
    context = bot.config.context_of(tier)
    refuse_second_attempt(bot, commit, context)

    def plan_with(pinned: PinnedVersions) -> PipelinePlan:
        entry = HistoryEntry(bot.run_id, "run", pinned)
        facts = read_facts(bot, commit, entry, RunCommand(fail_fast=tier is None), [tier], reuse_from)
        # The report comes when the last job has ended. So in a merge queue, a slow advisory job would hold up every
        # entry behind its own, and one whose runner is down would have the entry time out.
        return make_plan(facts if tier else facts.without_advisory_jobs())

    try:
        pinned = bot.config.pin(find_base())
        if tier and tier != REQUIRED and not tier_may_be_absent:
            bot.config.jobs_of(commit, pinned).check_has_tier(tier)
        plan = plan_with(pinned)
        if only_reports and any(start.job.recipe.max_slowdown for start in plan.starts):
            plan = plan_with(replace(pinned, only_reports=True))
        bot.forge.check_can_start(plan.starts)
    except BotError as error:
        with suppress(BotError):
            bot.statuses.write_error(commit, context, str(error), bot.run_id)
        raise
    pipeline, snapshots = start_pipeline(bot, plan)
    report = pipeline_report(bot, pipeline, snapshots, None, is_running=bool(plan.starts))
    return Response(
        report=report, pipeline=pipeline if plan.starts else None, starts=plan.starts, fail_fast=plan.fail_fast
    )
