"""What `plan` hands to the workflow: an entry for each job, in two matrices."""

import json
from collections.abc import Sequence

from ci_bot.errors import InputError
from ci_bot.forges.github.hosted_runners import HOSTED_LIMIT_MINUTES
from ci_bot.forges.github.hosted_runners import TIMEOUT_MARGIN_MINUTES
from ci_bot.forges.github.hosted_runners import is_hosted
from ci_bot.handlers.response import Response
from ci_bot.model import wire
from ci_bot.model.record import job_name
from ci_bot.model.record import outputs_artifact
from ci_bot.model.record import result_artifact
from ci_bot.model.job import JobAssignment
from ci_bot.model.job import JobStart

#: A job's outputs hold 1 MB, counted in UTF-16, and the pipeline needs some of it. One variable holds 128 KiB.
MAX_MATRIX_CHARACTERS = 440_000
MAX_ENTRY_CHARACTERS = 100_000


def _entry(start: JobStart, commit: str, *, fail_fast: bool, is_fork: bool) -> dict[str, object]:
    job, checkout = start.job, start.job.recipe.checkout
    minutes = int(job.recipe.timeout_minutes) + TIMEOUT_MARGIN_MINUTES
    return {
        "name": job_name(job),
        "id": job.id,
        "labels": job.runner.labels,
        "sha": commit,
        "container": job.recipe.container or "",
        # Some versions of the runner refuse empty options, even where there is no container.
        "container_options": job.runner.container_options or "--label ci-bot",
        "timeout_minutes": min(minutes, HOSTED_LIMIT_MINUTES) if is_hosted(job.runner) else minutes,
        "lfs": checkout.lfs,
        "submodules": "recursive" if checkout.submodules else "false",
        "fetch_depth": 0 if checkout.history else 1,
        "compiles": bool(job.recipe.sources),
        "result_artifact": result_artifact(job.fingerprint),
        "outputs_artifact": outputs_artifact(job.fingerprint),
        "needs_artifact": outputs_artifact(job.needs.fingerprint) if job.needs else "",
        "needs_run": str(start.needs_run or ""),
        "job": wire.encode(JobAssignment(job, fail_fast, is_fork)),
    }


def check_size(starts: Sequence[JobStart]) -> None:
    sizes = [len(json.dumps(_entry(start, "0" * 40, fail_fast=False, is_fork=False))) for start in starts]
    if sum(sizes) > MAX_MATRIX_CHARACTERS or max(sizes, default=0) > MAX_ENTRY_CHARACTERS:
        raise InputError(
            f"These {len(starts)} jobs take more room than GitHub gives a job's outputs. "
            "Run them in parts, with --archs or --stage-list, or move long commands and lists into files."
        )


def plan_outputs(outcome: Response) -> dict[str, str]:
    pipeline = outcome.pipeline
    stages: dict[str, list[object]] = {"build": [], "test": []}
    for start in outcome.starts:
        commit = pipeline.commit if pipeline else ""
        stages[start.job.stage].append(_entry(start, commit, fail_fast=outcome.fail_fast, is_fork=outcome.is_fork))
    return {
        **{stage: json.dumps(entries, separators=(",", ":")) for stage, entries in stages.items()},
        "fail_fast": json.dumps(outcome.fail_fast),
        "pipeline": wire.encode(pipeline) if pipeline else "",
    }
