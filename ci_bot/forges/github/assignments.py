"""How a job's assignment reaches its runner: inside its entry, or in a file where the entries would be too large.

The action uploads those files as one artifact. Any job of the run can replace an artifact, so a file is named by the
hash of its content, and the entry holds that name.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ci_bot.errors import EnvironmentFault, InputError
from ci_bot.forges.github.workflow import WorkflowStep
from ci_bot.model import wire
from ci_bot.model.job import FINGERPRINT_DIGITS, JobAssignment


def file_name(word: str) -> str:
    return hashlib.sha256(word.encode()).hexdigest()[:FINGERPRINT_DIGITS]


def write_files(step: WorkflowStep, files: Mapping[str, str]) -> None:
    for name, word in files.items():
        _folder(step).mkdir(exist_ok=True)
        (_folder(step) / name).write_text(word)


def read_assignment(step: WorkflowStep) -> JobAssignment:
    try:
        entry = json.loads(step.text("CI_BOT_JOB"))
        word = _read_file(step, str(entry["job_file"])) if "job_file" in entry else str(entry["job"])
    except (ValueError, KeyError, TypeError):
        raise InputError(
            "CI_BOT_JOB is not an entry of `ci-bot event plan`'s matrices. Pass `toJSON(matrix)`."
        ) from None
    assignment = wire.decode(JobAssignment, word, "CI_BOT_JOB")
    # The job `compare` adds the digests to the entry, when the builds have ended.
    job = assignment.job
    needs = job.needs and replace(job.needs, loaded_digest=str(entry.get("needs_digest", "")))
    base = job.base_build and replace(job.base_build, loaded_digest=str(entry.get("base_digest", "")))
    baseline = job.baseline and replace(job.baseline, build=base)
    return replace(assignment, job=replace(job, needs=needs, baseline=baseline))


def _read_file(step: WorkflowStep, name: str) -> str:
    file = _folder(step) / name
    word = file.read_text(errors="replace") if file.is_file() else ""
    if file_name(word) != name:
        raise EnvironmentFault(
            "this job's definition is in the run's artifact ci-bot-plan, which has expired, was changed or could not "
            "be downloaded. Start a new run."
        )
    return word


def _folder(step: WorkflowStep) -> Path:
    # Each run has a folder of its own, because a container that was killed can leave one that only root may write to.
    return Path(step.text("RUNNER_TEMP"), f"ci-bot-plan-{step.number('GITHUB_RUN_ID')}")
