"""`ci-bot event plan`, `report` and `reconcile`. Each reads what the workflow gives, and calls the right handler."""

import logging
import re
from pathlib import Path

from pydantic import ValidationError

from ci_bot.bot import Bot
from ci_bot.configuration import ConfigPaths
from ci_bot.conversation.issue import track_schedule
from ci_bot.errors import BotError, InputError
from ci_bot.forges.github import payloads
from ci_bot.forges.github.assignments import write_files
from ci_bot.forges.github.compare import read_spared_tests, write_comparison
from ci_bot.forges.github.hosted_forge import GitHubHostedForge
from ci_bot.forges.github.outputs import plan_outputs
from ci_bot.forges.github.workflow import WorkflowStep
from ci_bot.handlers.events import branch
from ci_bot.handlers.events.comment import on_comment
from ci_bot.handlers.events.pipeline_end import on_pipeline_end
from ci_bot.handlers.events.pull_request import on_pull_request
from ci_bot.handlers.events.rerun import refresh_waiting_statuses
from ci_bot.handlers.reconcile.walk import reconcile as reconcile_runs
from ci_bot.handlers.response import Response
from ci_bot.model import wire
from ci_bot.pipeline.compare import without_spared_tests
from ci_bot.pipeline.start import Pipeline
from ci_bot.render.text import prose

_QUEUED_PULL = re.compile(r"/pr-(\d+)-[0-9a-f]+$")

_log = logging.getLogger(__name__)


class _MergeGroup(payloads.GitHubPayload):
    head_sha: str
    head_ref: str
    base_sha: str


class _Event(payloads.GitHubPayload):
    action: str = ""
    repository: payloads.RepositoryPayload = payloads.RepositoryPayload()
    sender: payloads.UserPayload | None = None
    comment: payloads.CommentPayload | None = None
    issue: payloads.IssuePayload | None = None
    pull_request: payloads.PullRequestPayload | None = None
    merge_group: _MergeGroup | None = None
    changes: dict[str, object] | None = None
    ref: str = ""
    before: str = ""
    deleted: bool = False
    inputs: dict[str, object] | None = None


def plan(step: WorkflowStep, paths: ConfigPaths) -> Response:
    # Whatever happens, the workflow gets matrices that it can read.
    response = Response()
    try:
        response = _dispatch(step, paths)
    except BotError as error:
        step.summarize(prose(str(error)))
        raise
    finally:
        outputs, files = plan_outputs(response)
        write_files(step, files)
        step.set_outputs({**outputs, "comparison": write_comparison(step, response, outputs)})
    step.summarize(response.text)
    return response


def _dispatch(step: WorkflowStep, paths: ConfigPaths) -> Response:
    name, event, forge = step.text("GITHUB_EVENT_NAME"), _event(step), _forge(step)
    _log.debug("The event is %s.", f"{name} ({event.action})" if event.action else name)
    if name == "issue_comment" and event.issue and event.comment:
        if event.action != "created" or event.issue.pull_request is None:
            return Response()
        return on_comment(_bot(step, forge, event, paths), event.issue.number, event.comment.seen_by(forge.login))
    if name == "pull_request" and event.pull_request:
        if event.action == "edited" and "base" not in (event.changes or {}):
            return Response("Only its title or its text was edited.")
        return on_pull_request(_bot(step, forge, event, paths), event.pull_request.seen_from(forge.repository))
    if name == "merge_group" and (group := event.merge_group):
        if event.action == "destroyed":
            return Response()
        queued = _QUEUED_PULL.search(group.head_ref)
        pull = int(queued[1]) if queued else None
        return branch.on_merge_group(_bot(step, forge, event, paths), group.head_sha, group.base_sha, pull)
    if name == "push":
        if event.deleted or event.ref != f"refs/heads/{_default_branch(forge, event)}":
            return Response("Only a push to the default branch is built.")
        before = event.before if event.before.strip("0") else None
        return branch.on_push(_bot(step, forge, event, paths), step.text("GITHUB_SHA"), before)
    if name == "schedule":
        return branch.on_schedule(_bot(step, forge, event, paths), forge, step.text("GITHUB_SHA"))
    if name == "workflow_dispatch":
        tier, sender = str((event.inputs or {}).get("tier") or "").strip(), event.sender.login if event.sender else ""
        return branch.on_dispatch(_bot(step, forge, event, paths), step.text("GITHUB_SHA"), tier, sender)
    raise InputError(f"the bot cannot handle this {name} event. Remove it from the workflow's `on`.")


def report(step: WorkflowStep) -> Response:
    pipeline, forge = wire.decode(Pipeline, step.text("CI_BOT_PIPELINE"), "CI_BOT_PIPELINE"), _forge(step)
    pipeline = without_spared_tests(pipeline, read_spared_tests(step))
    bot = pipeline.reporting_bot(forge, step.attempt)
    response = on_pipeline_end(bot, pipeline)
    step.summarize(response.text)
    if pipeline.is_scheduled and response.report:
        track_schedule(forge, response.report, bot.run_id)
    refresh_waiting_statuses(bot, forge, bot.run_id, pipeline.entry.pull)
    return response


def reconcile(step: WorkflowStep, paths: ConfigPaths) -> list[str]:
    forge = _forge(step)
    done = reconcile_runs(_bot(step, forge, _event(step), paths), forge)
    step.summarize("".join(f"- {deed}\n" for deed in done))
    return done


def _forge(step: WorkflowStep) -> GitHubHostedForge:
    return GitHubHostedForge(step.environ, step.text("GITHUB_REPOSITORY"))


def _event(step: WorkflowStep) -> _Event:
    path = step.text("GITHUB_EVENT_PATH")
    try:
        return _Event.model_validate_json(Path(path).read_bytes())
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise InputError(f"{path} is not an event of GitHub's: {error['msg']} at {error['loc']}.") from None


def _bot(step: WorkflowStep, forge: GitHubHostedForge, event: _Event, paths: ConfigPaths) -> Bot:
    # The policy must come from the default branch. Only for these events is GITHUB_SHA sure to be that branch's head.
    is_on_default_branch = step.text("GITHUB_EVENT_NAME") in ("issue_comment", "schedule", "push")
    policy_commit = (
        step.text("GITHUB_SHA") if is_on_default_branch else forge.branch_head(_default_branch(forge, event))
    )
    _log.debug("The policy is that of commit %.12s.", policy_commit)
    return Bot(forge, policy_commit, paths, step.number("GITHUB_RUN_ID"), step.attempt)


def _default_branch(forge: GitHubHostedForge, event: _Event) -> str:
    return event.repository.default_branch or forge.api.get(payloads.RepositoryPayload, "").default_branch
