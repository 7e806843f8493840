"""`ci-bot event job` runs one job on its runner. It has no token, and calls no API."""

import math
from pathlib import Path

from ci_bot.compile.cache import cache_folder
from ci_bot.folders import remove_tree
from ci_bot.forges.github.assignments import read_assignment
from ci_bot.forges.github.hosted_runners import HOSTED_LIMIT_MINUTES, TIMEOUT_MARGIN_MINUTES, is_hosted
from ci_bot.forges.github.names import escape_names, restore_names
from ci_bot.forges.github.workflow import WorkflowStep
from ci_bot.git import Repository
from ci_bot.model import wire
from ci_bot.model.result import JobResult
from ci_bot.worker.failure import ClusterJobInterrupted
from ci_bot.worker.host import RunnerLimits
from ci_bot.worker.listener import JobListener
from ci_bot.worker.run import run_jobs
from ci_bot.worker.secrets import WORKFLOW_PREFIX
from ci_bot.worker.source import CommitSource


def run_assigned_job(step: WorkflowStep, listener: JobListener) -> JobResult:
    """The workflow fills `in/` and `base/` before this, and uploads `out/` and `result/` after it."""
    assignment = read_assignment(step)
    job, repository = assignment.job, Repository(Path.cwd())
    temporary = step.environ.get("RUNNER_TEMP")
    folder = (Path(temporary) if temporary else repository.state_folder()) / "ci-bot-job"
    # A job that was killed on this runner may have left these folders, which would be uploaded as this job's.
    for name in ("out", "result"):
        remove_tree(folder / name)
    # If the base's build is the job's own `needs`, the two have one id.
    builds = ((job.base_build, folder / "base"), (job.needs, folder / "in"))
    received = {build.id: place for build, place in builds if build}
    for place in received.values():
        restore_names(place)
    hosted = is_hosted(job.runner) or step.environ.get("RUNNER_ENVIRONMENT") == "github-hosted"
    max_minutes = HOSTED_LIMIT_MINUTES - TIMEOUT_MARGIN_MINUTES if hosted else math.inf
    try:
        (result,) = run_jobs(
            [job],
            CommitSource(repository, "HEAD", folder / "work"),
            folder / "out",
            received=received,
            fail_fast=assignment.fail_fast,
            cache=cache_folder(step.environ, fork=assignment.is_fork),
            listener=listener,
            host=RunnerLimits(max_minutes, has_spare_toolkit=True, secret_prefix=WORKFLOW_PREFIX),
        )
    except ClusterJobInterrupted as interrupt:
        _save(interrupt.result, folder)
        raise
    escape_names(folder / "out" / job.id)
    _save(result, folder)
    return result


def _save(result: JobResult, folder: Path) -> None:
    (folder / "result").mkdir(exist_ok=True)
    (folder / "result" / f"{result.fingerprint}.json").write_bytes(wire.to_json(result))
