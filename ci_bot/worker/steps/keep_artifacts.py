"""Copies the files that the target's `artifacts` name into the job's folder, whether the job passed or failed."""

from ci_bot.model.image import Problem
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.matching import match_files
from ci_bot.worker.running_job import RunningJob


def run(running: RunningJob) -> None:
    if not running.has_workspace:
        return
    root = running.workspace.root
    try:
        matches = match_files(running.job.recipe.artifacts, root, running.out)
    except JobFailed as error:
        running.add_warnings(error.problems)
        return
    running.folder.add_artifacts(root, matches.files)
    running.add_warnings(Problem("not kept: it links out of the checkout.", path) for path in matches.outside)
