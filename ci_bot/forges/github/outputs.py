"""What `plan` hands to the workflow: one entry for each job, in a job matrix for each of the two stages."""

import json
from collections.abc import Sequence
from dataclasses import replace

from ci_bot.errors import InputError
from ci_bot.forges.github.hosted_runners import workflow_job_minutes
from ci_bot.handlers.response import Response
from ci_bot.model import wire
from ci_bot.model.job import JobAssignment, JobStart
from ci_bot.model.record import job_name, outputs_artifact, result_artifact

#: GitHub allows 1 MB for a job's outputs, counted in UTF-16, and the `pipeline` output needs some of that. An entry
#: reaches its job as an environment variable, which Linux limits to 128 KiB.
MAX_OUTPUT_CHARACTERS = 490_000
MAX_MATRIX_CHARACTERS = 440_000
MAX_ENTRY_CHARACTERS = 100_000


def _entry(start: JobStart, commit: str, *, fail_fast: bool, is_fork: bool) -> dict[str, object]:
    job, checkout = start.job, start.job.recipe.checkout
    return {
        "name": job_name(job),
        "id": job.id,
        "labels": job.runner.labels,
        "sha": commit,
        "container": job.recipe.container or "",
        # Some versions of the runner refuse empty options, even where there is no container.
        "container_options": job.runner.container_options or "--label ci-bot",
        "timeout_minutes": workflow_job_minutes(job),
        "lfs": checkout.lfs,
        "submodules": "recursive" if checkout.submodules else "false",
        "fetch_depth": 0 if checkout.history else 1,
        "compiles": bool(job.recipe.sources),
        "result_artifact": result_artifact(job.fingerprint),
        "outputs_artifact": outputs_artifact(job.fingerprint),
        "needs_artifact": outputs_artifact(job.needs.fingerprint) if job.needs else "",
        "needs_run": str(start.needs_run or ""),
        **({"advisory": True} if job.is_advisory else {}),
        "job": wire.encode(JobAssignment(job, fail_fast, is_fork)),
    }


def check_size(starts: Sequence[JobStart]) -> None:
    sizes = [len(json.dumps(_entry(start, "0" * 40, fail_fast=False, is_fork=False))) for start in starts]
    if sum(sizes) > MAX_MATRIX_CHARACTERS or max(sizes, default=0) > MAX_ENTRY_CHARACTERS:
        raise InputError(
            f"These {len(starts)} jobs take more room than GitHub gives a job's outputs. "
            "Run them in parts, with --archs or --stage-list, or move long commands and lists into files."
        )


def plan_outputs(response: Response) -> dict[str, str]:
    pipeline = response.pipeline
    stages: dict[str, list[object]] = {"build": [], "test": []}
    for start in response.starts:
        commit, is_fork = (pipeline.commit, pipeline.is_fork) if pipeline else ("", False)
        stages[start.job.stage].append(_entry(start, commit, fail_fast=response.fail_fast, is_fork=is_fork))
    matrices = {stage: json.dumps(entries, separators=(",", ":")) for stage, entries in stages.items()}
    encoded = wire.encode(pipeline) if pipeline else ""
    if pipeline and len(encoded) + sum(map(len, matrices.values())) > MAX_OUTPUT_CHARACTERS:
        # The comment of `plan` has shown the reasons already, and the gate does not need them.
        encoded = wire.encode(replace(pipeline, reasons={}))
    return {**matrices, "fail_fast": json.dumps(response.fail_fast), "pipeline": encoded}
