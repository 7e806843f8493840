"""Checks that a CUDA toolkit can compile the job's `sources`, and sets the variables that the compilers get."""

from ci_bot.compile.build import check_compiler, names_its_toolkit
from ci_bot.compile.toolkit import find_toolkit
from ci_bot.errors import EnvironmentFault, quoted
from ci_bot.worker.running_job import RunningJob


def run(running: RunningJob) -> None:
    """If the machine's own CUDA_HOME lacks the compiler, the toolkit that came with the bot may be used instead.

    A CUDA_HOME that the matrix or the policy sets was chosen on purpose, so it is never replaced.
    """
    job, env = running.job, running.environment()
    try:
        check_compiler(job, env)
    except EnvironmentFault:
        if (
            not (running.limits.has_spare_toolkit and env.get("CUDA_HOME"))
            or names_its_toolkit(job)
            or job.recipe.asks_for_toolkit
        ):
            raise
        home = env.pop("CUDA_HOME")
        check_compiler(job, env)
        spare = find_toolkit(env)
        note = f"CUDA_HOME is {quoted(home, 200)}, which lacks the compiler, so CUDA {spare.version} was used."
        running.add_notes([note])
    running.compiler_environment = env
