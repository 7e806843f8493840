"""`run` starts the jobs that it chooses, except those that have passed already."""

from dataclasses import replace

from ci_bot.bot import Bot
from ci_bot.commands.types import RunCommand
from ci_bot.errors import EnvironmentFault, InputError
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
    if not command.options.is_experiment:
        _refuse_a_second_base(facts, request)
    # A run from the override role approves the jobs that a change drops. So like any override, it counts as one only
    # if its author has seen this very commit.
    drops_jobs = any(status.required.changes.dropped for status in facts.statuses)
    if drops_jobs and request.comment and request.holds(bot.policy.roles.override) and request.has_seen_head(command):
        return replace(facts, entry=replace(entry, override=True))
    return facts


def _refuse_a_second_base(facts: PlanFacts, request: CommandRequest) -> None:
    """Two pull requests with one head share its gate. A base that has the slowdown already would open it for both."""
    bot, pinned = request.bot, facts.entry.pinned

    def limited(base: str | None) -> set[str]:
        jobs = bot.config.jobs_of(facts.commit, replace(pinned, base=base)).jobs()
        return {job.fingerprint for job in jobs if job.recipe.max_slowdown and not job.is_advisory}

    history = bot.reader.history(facts.commit)
    # A run can only shut a gate that is open.
    is_shut = history.current is not None and history.current.state != "success"
    entries = history.entries if is_shut and limited(pinned.base) else []
    others = {each.pull: each.pinned.base for each in entries if each.pull and each.pinned.base}
    for number, base in others.items():
        if (
            number != request.pull.number
            and limited(base) != limited(pinned.base)
            and _has_head(bot, number, facts.commit)
        ):
            raise InputError(
                f"This commit is also the head of pull request {number}, whose benchmarks have another base, and one "
                "commit has only one gate. Push a commit, even an empty one, to either of the two, or close one."
            )


def _has_head(bot: Bot, number: int, commit: str) -> bool:
    other = bot.forge.pull(number)
    return other.is_open and other.head == commit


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
        if any(decision.job.is_as_on_base for decision in plan.decisions):
            note += " A benchmark has nothing to time while it and its build are as on the base."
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
