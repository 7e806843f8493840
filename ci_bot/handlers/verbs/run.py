"""`run` starts the jobs that it chooses, except those that have passed already."""

from dataclasses import replace

from ci_bot.commands.types import RunCommand
from ci_bot.errors import EnvironmentFault
from ci_bot.handlers.request import CommandRequest
from ci_bot.handlers.response import Response
from ci_bot.pipeline.cancel import cancel_pipelines
from ci_bot.pipeline.facts import read_facts
from ci_bot.pipeline.plan import PipelinePlan, PlanFacts, make_plan
from ci_bot.pipeline.report import pipeline_report, with_details
from ci_bot.pipeline.start import start_pipeline


def run(command: RunCommand, request: CommandRequest) -> Response:
    request.require_run_role(command)
    request.require_open(command)
    request.require_named_head(command)
    if not command.options.is_experiment:
        request.require_turn(command)
    facts = read_run_facts(command, request)
    plan = make_plan(facts)
    return carry_out(plan, request)


def read_run_facts(command: RunCommand, request: CommandRequest) -> PlanFacts:
    bot, head = request.bot, request.pull.head
    entry = request.entry("run")
    reuse_from = [head, *request.conversation.recent_commits, request.merge_base]
    facts = read_facts(bot, head, entry, command, command.tiers, reuse_from)
    # A run from the override role approves the jobs that a change drops. So like any override, it counts as one only
    # if its author has seen this very commit.
    drops_jobs = any(status.required.changes.dropped for status in facts.statuses)
    if drops_jobs and request.comment and request.holds(bot.policy.roles.override) and request.has_seen_head(command):
        return replace(facts, entry=replace(entry, override=True))
    return facts


def carry_out(plan: PipelinePlan, request: CommandRequest) -> Response:
    """Cancels the earlier pipelines, writes the statuses and answers. The forge then starts the response's jobs."""
    bot, pull, conversation = request.bot, request.pull, request.conversation
    bot.forge.check_can_start(plan.starts)
    if not plan.experiment:
        cancel_pipelines(bot, pull, conversation)
    pipeline, snapshots = start_pipeline(bot, plan)
    report = pipeline_report(bot, pipeline, snapshots, pull, is_running=bool(plan.starts))
    if not plan.starts:
        is_spared = any(decision.reason.cause in ("advisory", "no runner") for decision in plan.decisions)
        note = f"No job was started: each chosen one has passed, or is waived{' or advisory' if is_spared else ''}."
        report = with_details(bot, replace(report, note=note))
    try:
        conversation.show(
            report,
            notify=not plan.starts,
            answers=request.comment_id,
            ran_on=None if plan.experiment else pull.head,
            experiments={bot.run_id: pull.head, **conversation.experiments} if plan.experiment else {},
        )
    except EnvironmentFault:
        # The gate now says that jobs are running, so they must run. The report at their end will be the answer.
        if not plan.starts:
            raise
    started = replace(pipeline, is_fork=pull.is_fork) if plan.starts else None
    return Response(report=report, pipeline=started, starts=plan.starts, fail_fast=plan.fail_fast)
