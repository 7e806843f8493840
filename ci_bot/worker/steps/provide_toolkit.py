"""Gives the job the CUDA release and the libraries that its `toolkit` and `libs` ask for."""

import os

from ci_bot.compile.cache import cache_folder
from ci_bot.toolkits.provide import provide_toolkit
from ci_bot.toolkits.variables import toolkit_variables
from ci_bot.worker.environment import machine_environment
from ci_bot.worker.running_job import RunningJob


def run(running: RunningJob) -> None:
    job, env = running.job, running.environment()
    # Toolkits are kept even when the compile cache is off.
    cache = running.cache or cache_folder(os.environ, fork=False)
    machine_env = machine_environment(job, os.environ)
    toolkit = provide_toolkit(job.recipe, env, machine_env, cache, running.clock.deadline, running.announce)
    running.listener.output(job, f"This job uses CUDA {toolkit.version}, in {toolkit.home}.")
    if job.recipe.command:
        toolkit.abilities("nvcc").require(job.archs)
    running.toolkit_variables = toolkit_variables(toolkit, env, with_headers=bool(job.recipe.installable_libs))
