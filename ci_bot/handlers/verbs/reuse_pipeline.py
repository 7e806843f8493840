"""`reuse-pipeline` is a `run` that may start no job. If one would have to start, the command is refused."""

from ci_bot.commands.types import Refusal, ReusePipelineCommand, RunCommand
from ci_bot.errors import listed
from ci_bot.handlers.request import CommandRequest
from ci_bot.handlers.response import Response
from ci_bot.handlers.verbs.run import carry_out, read_run_facts
from ci_bot.pipeline.plan import PipelinePlan, PlanFacts, make_plan

_MAX_NAMES = 40
_MAX_REASONS = 10


def reuse_pipeline(command: ReusePipelineCommand, request: CommandRequest) -> Response:
    request.require_run_role(command)
    request.require_open(command)
    request.require_named_head(command)
    request.require_turn(command)
    run = RunCommand(f"{request.bot.policy.prefix} run", command.commit)
    facts = read_run_facts(run, request).without_advisory_jobs()
    plan = make_plan(facts)
    if plan.starts:
        raise Refusal(_why_jobs_must_run(facts, plan), request.line_to_paste(run))
    return carry_out(plan, request)


def _why_jobs_must_run(facts: PlanFacts, plan: PipelinePlan) -> str:
    jobs = listed((start.job.id for start in plan.starts), _MAX_NAMES)
    refusal = f"Nothing was changed: there is no pass on these inputs for {jobs}."
    if any(status.running for status in facts.statuses):
        return f"{refusal} A pipeline is still running on this commit: wait for it, or start afresh."
    by_reason: dict[str, list[str]] = {}
    for decision in plan.decisions:
        if decision.starts:
            by_reason.setdefault(decision.reason.describe(_MAX_NAMES), []).append(decision.job.id)
    sentences = [f"For {listed(ids, 3)}: {reason}." for reason, ids in by_reason.items()]
    more = ["The other jobs have further reasons."] if sentences[_MAX_REASONS:] else []
    return " ".join([refusal, *sentences[:_MAX_REASONS], *more])
