"""Sets up the search for NVIDIA's tools, such as CUPTI and compute-sanitizer, for one job."""

import os

from ci_bot.compile.cache import cache_folder
from ci_bot.toolkits.tools import ToolProvider
from ci_bot.worker.environment import machine_environment
from ci_bot.worker.running_job import RunningJob


def tool_provider(running: RunningJob) -> ToolProvider:
    machine_env = machine_environment(running.job, os.environ)
    cache = running.cache or cache_folder(os.environ, fork=False)
    return ToolProvider(running.environment(), machine_env, cache, running.clock.deadline, running.announce)
