"""On a runner with a `launcher`: waits in the cluster's queue for the allocation that the next steps share."""

import math
import os
import time

from ci_bot.machine.allocation import Allocation, AllocationFault
from ci_bot.model.image import Problem
from ci_bot.model.launcher import launcher_words
from ci_bot.worker.environment import machine_environment
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.running_job import RunningJob

#: `{minutes}` is this much longer than the job has left, so that the bot ends a slow test before the cluster does.
_SPARE_MINUTES = 5


def run(running: RunningJob) -> None:
    job, clock = running.job, running.clock
    assert job.runner.launcher
    if (left := clock.deadline - time.monotonic()) <= 0:
        raise JobFailed(Problem(f"the job timed out before it joined the cluster's queue: {clock.timeout_message}"))
    running.announce("waiting in the cluster's queue")
    # The launcher gets none of the target's variables. srun reads its options from variables too, and those are for
    # the policy to set.
    running.allocation = allocation = Allocation(
        launcher_words(job.runner.launcher, job.gpus, math.ceil(left / 60) + _SPARE_MINUTES),
        running.workspace.root,
        machine_environment(job, os.environ),
        on_line=lambda line: running.listener.output(job, line),
        mask=running.mask,
        withheld=[*job.withheld_secrets, *job.recipe.secrets],
    )
    _wait_in_the_queue(running, allocation)
    running.announce(f"running on the node {allocation.node}")
    running.update_result(node=allocation.node)
    allocation.require_shared(running.workspace.root)
    allocation.require_shared(running.folder.staging)


def _wait_in_the_queue(running: RunningJob, allocation: Allocation) -> None:
    minutes, joined = running.job.queue_timeout_minutes, time.monotonic()
    try:
        is_granted = allocation.wait_for_node(min(minutes * 60, running.clock.runner_deadline - joined))
    finally:
        waited = time.monotonic() - joined
        running.clock.leave_out(waited)
        running.update_result(queued_seconds=round(waited, 3))
    if not is_granted:
        raise AllocationFault(
            f"the cluster gave no allocation in {waited / 60:.0f} minutes, and queue_timeout_minutes is {minutes:g}. "
            "Run the job again when the cluster has room, or raise that limit in the policy."
        )
