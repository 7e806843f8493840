"""What `plan` hands to the workflow: one entry for each job, in the job matrices of the two stages."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from ci_bot.errors import InputError
from ci_bot.forges.github.assignments import file_name
from ci_bot.forges.github.hosted_runners import workflow_job_minutes
from ci_bot.handlers.response import Response
from ci_bot.model import wire
from ci_bot.model.job import Job, JobAssignment, JobStart, NeededJob
from ci_bot.model.record import job_name, outputs_artifact, result_artifact
from ci_bot.pipeline.start import Pipeline

#: GitHub allows 1 MB for a job's outputs, counted in UTF-16, and the `pipeline` output needs some of that. That output
#: and each entry reach their jobs as an environment variable, which Linux limits to 128 KiB.
MAX_OUTPUT_CHARACTERS = 490_000
MAX_MATRIX_CHARACTERS = 440_000
MAX_VARIABLE_CHARACTERS = 120_000
#: The outputs that are job matrices. The workflow has a job for each, or only for the first two if it has no secrets.
MATRICES = ("build", "test", "build_with_secrets", "test_with_secrets")
TEST_MATRICES = ("test", "test_with_secrets")
#: Some versions of the runner refuse empty options, even where there is no container.
_NO_OPTIONS = "--label ci-bot"


def _entry(start: JobStart, commit: str, *, fail_fast: bool, is_fork: bool) -> dict[str, object]:
    job, checkout = start.job, start.job.recipe.checkout
    return {
        "name": job_name(job),
        "id": job.id,
        "labels": job.runner.labels,
        "sha": job.base_commit or commit,
        "container": job.recipe.container or "",
        "container_options": job.runner.container_options or _NO_OPTIONS,
        "timeout_minutes": workflow_job_minutes(job),
        "lfs": checkout.lfs,
        "submodules": "recursive" if checkout.submodules else "false",
        "fetch_depth": 0 if checkout.history else 1,
        "compiles": bool(job.recipe.sources),
        **({"cache_key": _cache_key(job)} if _uses_cache(job) else {}),
        "result_artifact": result_artifact(job.fingerprint),
        "outputs_artifact": outputs_artifact(job.fingerprint),
        "needs_artifact": outputs_artifact(job.needs.fingerprint) if job.needs else "",
        "needs_run": str(start.needs_run or ""),
        **(_base_outputs(job.base_build, start.base_run) if job.base_build else {}),
        **({"advisory": True} if job.is_advisory else {}),
        "job": wire.encode(JobAssignment(job, fail_fast, is_fork)),
    }


def _base_outputs(build: NeededJob, run_id: int | None) -> dict[str, str]:
    return {"base_artifact": outputs_artifact(build.fingerprint), "base_run": str(run_id or "")}


def placed_without_gpu(labels: Sequence[str]) -> dict[str, object]:
    """The keys that move an entry to a plain runner, for a job that is going to run none of the project's code."""
    checkout = {"lfs": False, "submodules": "false", "fetch_depth": 1}
    return {"labels": labels, "container": "", "container_options": _NO_OPTIONS, **checkout}


def _uses_cache(job: Job) -> bool:
    recipe = job.recipe
    return bool(recipe.sources or recipe.cache) and not recipe.secrets and "kernel_reuse" not in job.options.disable


def _cache_key(job: Job) -> str:
    """The start of the job's keys in the Actions cache. The hash keeps it from being the start of another job's."""
    return f"ci-bot-{job.target}-{hashlib.sha256(job.matrix_id.encode()).hexdigest()[:8]}-"


def compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _with_file(entry: dict[str, object]) -> dict[str, object]:
    """The entry with the name of a file in place of its assignment."""
    return {key: value for key, value in entry.items() if key != "job"} | {"job_file": file_name(str(entry["job"]))}


def check_size(starts: Sequence[JobStart]) -> None:
    entries = [_with_file(_entry(start, "0" * 40, fail_fast=False, is_fork=False)) for start in starts]
    if len(compact_json(entries)) > MAX_MATRIX_CHARACTERS or any(
        len(compact_json(each)) > MAX_VARIABLE_CHARACTERS for each in entries
    ):
        raise InputError(
            f"These {len(starts)} jobs take more room than GitHub gives a job's outputs. Run them in parts, with "
            "--archs or --stage-list, or shorten `container`, and the runners' `labels` and `container_options`."
        )


def plan_outputs(response: Response) -> tuple[dict[str, str], dict[str, str]]:
    """The step's outputs, and by name the files of the assignments for which those have no room."""
    pipeline, starts = response.pipeline, response.starts
    commit, is_fork = (pipeline.commit, pipeline.is_fork) if pipeline else ("", False)
    whole = [_entry(start, commit, fail_fast=response.fail_fast, is_fork=is_fork) for start in starts]
    least = len(compact_json([_with_file(entry) for entry in whole]))
    encoded = _encode_within(pipeline, MAX_OUTPUT_CHARACTERS - least) if pipeline else ""
    entries = _fit(whole, min(MAX_MATRIX_CHARACTERS, MAX_OUTPUT_CHARACTERS - len(encoded)))
    matrices: dict[str, list[object]] = {name: [] for name in MATRICES}
    for start, entry in zip(starts, entries, strict=True):
        # A runner is handed every secret that its workflow job names, so no other job may share that workflow job.
        matrices[start.job.stage + ("_with_secrets" if start.job.recipe.secrets else "")].append(entry)
    files = {str(new["job_file"]): str(old["job"]) for old, new in zip(whole, entries, strict=True) if new is not old}
    outputs = {name: compact_json(matrix) for name, matrix in matrices.items()}
    outputs |= {
        "fail_fast": compact_json(response.fail_fast),
        "pipeline": encoded,
        "has_job_files": compact_json(bool(files)),
    }
    return outputs, files


def _fit(entries: Sequence[dict[str, object]], room: int) -> list[dict[str, object]]:
    """Moves the largest assignments into files until the rest fit, since a file costs its job a download."""
    fitted, sizes = list(entries), [len(compact_json(entry)) + 1 for entry in entries]
    excess = sum(sizes) - room
    for position in sorted(range(len(entries)), key=lambda position: -sizes[position]):
        if excess > 0 or sizes[position] > MAX_VARIABLE_CHARACTERS:
            fitted[position] = _with_file(entries[position])
            excess -= sizes[position] - len(compact_json(fitted[position])) - 1
    return fitted


def _encode_within(pipeline: Pipeline, room: int) -> str:
    """Leaves out what only adds detail to the comment, if the pipeline is too large with it."""
    # The comment of `plan` has shown the reasons already, so they go first.
    for shorter in (pipeline, replace(pipeline, reasons={}), replace(pipeline, reasons={}, base_results={})):
        if len(encoded := wire.encode(shorter)) <= min(room, MAX_VARIABLE_CHARACTERS):
            break
    return encoded
