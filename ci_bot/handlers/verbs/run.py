"""`run`"""

from dataclasses import replace

from ci_bot.errors import EnvironmentFault
from ci_bot.pipeline.report import pipeline_board
from ci_bot.pipeline.report import with_details
from ci_bot.pipeline.cancel import cancel_pipelines
from ci_bot.pipeline.facts import Plan
from ci_bot.handlers.response import Response
from ci_bot.pipeline.facts import make_plan
from ci_bot.pipeline.facts import open_pipeline
from ci_bot.handlers.request import Request
from ci_bot.render.comment import render_report


def run(request: Request) -> Response:
    request.require_run_role()
    request.require_open()
    request.require_named_head()
    if not request.command.options.is_experiment:
        request.require_turn()
    return carry_out(request, plan_for(request))


def plan_for(request: Request) -> Plan:
    bot, command, head = request.bot, request.command, request.pull.head
    entry = request.entry("run")
    plan = make_plan(bot, head, entry, command, command.tiers, look_in=[head, *request.thread.commits, request.base])
    # A run from the override role approves the jobs that a change drops, which makes it an override like any other.
    drops_jobs = not plan.experiment and bot.checklist(head, bot.policy.gate, entry).changes.dropped
    if drops_jobs and request.comment and request.holds(bot.policy.roles.override) and request.head_is_as_seen():
        return replace(plan, entry=replace(plan.entry, override=True))
    return plan


def carry_out(request: Request, plan: Plan) -> Response:
    bot, pull, thread = request.bot, request.pull, request.thread
    bot.forge.admit(plan.starts)
    if not plan.experiment:
        cancel_pipelines(bot, pull, thread)
    pipeline, standings = open_pipeline(bot, plan)
    board = pipeline_board(bot, pipeline, standings, pull, is_running=bool(plan.starts))
    if not plan.starts:
        board = with_details(bot, replace(board, note="No job was started: each chosen one has passed, or is waived."))
    text = render_report(board)
    try:
        thread.show(
            text,
            notify=not plan.starts,
            answers=request.comment_id,
            running=bot.run_id if plan.starts else None,
            ran_on=None if plan.experiment else pull.head,
            experiments={bot.run_id: pull.head, **thread.experiments} if plan.experiment else {},
        )
    except EnvironmentFault:
        # The gate says that jobs are running, so they must run. Their report will be the answer.
        if not plan.starts:
            raise
    started = replace(pipeline, is_fork=pull.is_fork) if plan.starts else None
    return Response(text, board, started, plan.starts, request.command.fail_fast, pull.is_fork)
