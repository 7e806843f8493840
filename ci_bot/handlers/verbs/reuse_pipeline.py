"""`reuse-pipeline`: a `run` that may start no job."""

from ci_bot.commands.types import Command, Refusal
from ci_bot.errors import EnvironmentFault, listed
from ci_bot.handlers.response import Response
from ci_bot.handlers.request import Request
from ci_bot.handlers.verbs.run import carry_out
from ci_bot.handlers.verbs.run import plan_for
from ci_bot.matrix.inputs import changed_inputs
from ci_bot.model.job import Job


def reuse_pipeline(request: Request) -> Response:
    request.require_run_role()
    request.require_open()
    request.require_named_head()
    request.require_turn()
    plan = plan_for(request)
    if plan.starts:
        jobs = [start.job for start in plan.starts]
        run = Command("run", f"{request.bot.policy.prefix} run")
        raise Refusal(
            f"Nothing was changed: there is no pass on these inputs for {listed((job.id for job in jobs), 40)}. "
            + _what_differs(request, jobs),
            run.on(request.pull.head) if request.pull.is_fork else run.line,
        )
    return carry_out(request, plan)


def _what_differs(request: Request, jobs: list[Job]) -> str:
    bot, head = request.bot, request.pull.head
    if bot.ledger.evidence(bot.ledger.index(head, bot.policy.gate)).running:
        return "A pipeline is still running on this commit: wait for it, or start afresh."
    tested = [commit for commit in request.thread.commits if bot.ledger.index(commit, bot.policy.gate).last("run")]
    earlier = next((commit for commit in (*tested, request.base) if commit and commit != head), None)
    try:
        changed = changed_inputs(jobs, bot.forge.tree(earlier), bot.forge.tree(head)) if earlier else []
    except EnvironmentFault:
        # A force-push can take the earlier commit away.
        return "The earlier commit could not be read, to compare its files."
    if earlier and changed:
        return f"These inputs differ from {earlier[:12]}: {listed(changed, 40)}."
    return "No input differs, so they failed, never ran or ran too long ago; or their definition or runner changed."
