"""The events that build a commit with no comment behind it: push, schedule, dispatch and the merge queue."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ci_bot.commands.types import Command
from ci_bot.errors import BotError, InputError, quoted
from ci_bot.pipeline.report import pipeline_board
from ci_bot.bot import Bot
from ci_bot.handlers.response import Response
from ci_bot.pipeline.facts import make_plan
from ci_bot.pipeline.facts import open_pipeline
from ci_bot.pipeline.facts import require_tier
from ci_bot.gate.statuses import refuse_second_attempt
from ci_bot.gate.statuses import write_error
from ci_bot.matrix.schema import REQUIRED
from ci_bot.gate.history import HistoryEntry
from ci_bot.policy import OFF, Events
from ci_bot.render.comment import render_report


def on_push(bot: Bot, commit: str, before: str | None) -> Response:
    tier = bot.policy.events.push
    if tier == OFF:
        return Response("The policy builds nothing on a push.")
    return _build(bot, commit, before, tier, look_in=[commit, before], may_be_absent=tier == Events().push)


def on_schedule(bot: Bot, commit: str) -> Response:
    """It reuses nothing: its purpose is to find what changed outside the tree."""
    tier = bot.policy.events.schedule
    if tier == OFF:
        return Response("The policy builds nothing on a schedule.")
    outcome = _build(bot, commit, None, tier, look_in=[], may_be_absent=tier == Events().schedule)
    return replace(outcome, pipeline=outcome.pipeline and replace(outcome.pipeline, is_scheduled=True))


def on_dispatch(bot: Bot, commit: str, tier: str, sender: str) -> Response:
    roles, permission = bot.policy.roles, bot.forge.permission(sender)
    if not (roles.run.held_by(sender, permission) or roles.override.held_by(sender, permission)):
        raise InputError(f"{quoted(sender)} does not hold the run role. See `roles` in {bot.files.policy}.")
    if tier and tier != REQUIRED:
        # Before the build, so that a typing error gets no status of its own.
        require_tier(bot.revision(commit, bot.basis(None)), tier)
    return _build(bot, commit, None, tier or REQUIRED, look_in=[])


def on_merge_group(bot: Bot, commit: str, base: str, pull_number: int | None) -> Response:
    """Results carry over from the pull request's head where the merge left a job's inputs alone. Overrides do not."""
    head = bot.forge.pull(pull_number).head if pull_number else None
    return _build(bot, commit, base, None, look_in=[commit, head, base])


def _build(
    bot: Bot,
    commit: str,
    base: str | None,
    tier: str | None,
    look_in: Sequence[str | None],
    *,
    may_be_absent: bool = False,
) -> Response:
    entry, context = HistoryEntry(bot.run_id, "run", bot.basis(base)), bot.context(tier)
    refuse_second_attempt(bot, commit, context)
    try:
        if tier and tier != REQUIRED and not may_be_absent:
            require_tier(bot.revision(commit, entry.basis), tier)
        plan = make_plan(bot, commit, entry, Command("run"), [tier], look_in)
        bot.forge.admit(plan.starts)
    except BotError as error:
        with suppress(BotError):
            write_error(bot, commit, context, str(error), bot.run_id)
        raise
    pipeline, standings = open_pipeline(bot, plan)
    board = pipeline_board(bot, pipeline, standings, None, is_running=bool(plan.starts))
    return Response(render_report(board), board, pipeline if plan.starts else None, plan.starts, fail_fast=tier is None)
