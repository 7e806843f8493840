"""Applies a target's `budgets`. Each step that finds kernels calls this at once, for the kernels that it found."""

from collections.abc import Sequence

from ci_bot.binaries.budgets import check_budgets
from ci_bot.model.image import GpuImage
from ci_bot.model.job import Job
from ci_bot.worker.failure import JobFailed


def require_within_budgets(job: Job, images: Sequence[GpuImage]) -> None:
    if problems := check_budgets(images, job.recipe.budgets.model_dump(exclude_none=True)):
        raise JobFailed(*problems)
