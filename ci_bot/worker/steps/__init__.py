"""The steps of a job, in their order. Each step is a module of this package with one function:

    def run(running: RunningJob) -> None

A step fails its job by raising `JobFailed`, and the first step that fails ends the job. To add a step, write its module
and put one line in a list below. `run_setup.py` is the shortest example.

The order is that of the table in docs/jobs.md. Its row "Check budgets" has no module here, because each step that finds
kernels applies the budgets to them at once, through `worker/budgets.py`.
"""

import importlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ci_bot.model.job import Job
from ci_bot.worker.failure import ClusterJobInterrupted
from ci_bot.worker.running_job import RunningJob

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobStep:
    """One step of a job: the module that has its code, and which jobs take it."""

    #: The module's name within this package. It is imported only when a job takes the step, because a `ci-bot build`
    #: that finds everything in the compile cache takes a fraction of a second, and imports would add to that.
    module: str
    #: A job takes the step if this returns a true value for it.
    only_if: Callable[[Job], object] = lambda job: True
    #: The step needs neither all cores nor a GPU to itself, so it may run while other jobs are still compiling.
    is_light: bool = False


BEFORE_COMPILING = (
    JobStep("require_secrets", only_if=lambda job: job.recipe.secrets),
    JobStep("receive", only_if=lambda job: job.needs),
    JobStep("receive_base", only_if=lambda job: job.baseline),
    JobStep("check_out"),
    JobStep("look_for_gpus", only_if=lambda job: (job.gpus or job.runner.gpu) and not job.runner.launcher),
    JobStep("provide_toolkit", only_if=lambda job: job.recipe.asks_for_toolkit),
    JobStep("run_setup", only_if=lambda job: job.recipe.setup),
    JobStep("choose_toolkit", only_if=lambda job: job.recipe.sources),
)
# A job with `sources` compiles them here. That step, `compile_sources.py`, is the only one that works on several jobs
# at once, so it is in no list and `worker/run.py` calls it by name.
AFTER_COMPILING = (
    JobStep("run_command", only_if=lambda job: job.recipe.command),
    JobStep("check_archives", only_if=lambda job: job.recipe.archives, is_light=True),
    JobStep("allocate", only_if=lambda job: job.uses_launcher),
    JobStep("check_gpu", only_if=lambda job: job.gpus),
    JobStep(
        "try_loading",
        only_if=lambda job: not job.gpus and (job.uses_launcher or not job.runner.launcher),
        is_light=True,
    ),
    JobStep("run_test", only_if=lambda job: job.recipe.test),
    JobStep("sanitize", only_if=lambda job: job.recipe.test and job.recipe.sanitize),
    JobStep("bench", only_if=lambda job: job.recipe.bench),
    JobStep("release", only_if=lambda job: job.uses_launcher),
)
EVEN_AFTER_A_FAILURE = (JobStep("keep_artifacts", only_if=lambda job: job.recipe.artifacts),)


def run_steps(steps: Sequence[JobStep], running: RunningJob) -> None:
    """Runs those of the steps that the job takes. However they end, the job then holds no allocation."""
    try:
        for step in steps:
            if step.only_if(running.job) and not running.has_nothing_left:
                _log.debug("The job %s begins the step %s.", running.job.id, step.module)
                importlib.import_module(f"{__name__}.{step.module}").run(running)
    except KeyboardInterrupt:
        if running.allocation:
            raise ClusterJobInterrupted(running.result) from None
        raise
    finally:
        if running.allocation:
            running.allocation.close()


def has_only_light_steps_after_compiling(job: Job) -> bool:
    return all(step.is_light for step in AFTER_COMPILING if step.only_if(job))
