"""Makes the recorder ready for one of a job's commands, and finds what would keep it from seeing that command."""

import re
from dataclasses import dataclass

from ci_bot.errors import EnvironmentFault
from ci_bot.worker.launches.library import INJECTION_VARIABLE, RecorderFolder
from ci_bot.worker.running_job import RunningJob
from ci_bot.worker.shell import run_in_allocation
from ci_bot.worker.steps.run_test.script_text import with_named_scripts
from ci_bot.worker.steps.run_test.watched import text_of
from ci_bot.worker.tools import tool_provider

#: Nsight Compute refuses to start beside the recorder, and Nsight Systems puts its own library in its place.
_PROFILER = re.compile(r"""^[^#\n]*?(?<![\w$.-])(?<!not )(ncu|nsys)["']?\s""", re.MULTILINE)
#: The processes that these start run without the recorder, and leave no sign of that. A line that uses the variable's
#: value passes it on.
_DROPS_THE_VARIABLE = re.compile(
    rf"^(?!.*\$\{{?{INJECTION_VARIABLE})[^#\n]*?"
    rf"(\benv -i\b|(?:\bunset[ =]|-u )[\w -]{{0,200}}{INJECTION_VARIABLE}|{INJECTION_VARIABLE}=)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class RecorderObstacle:
    """Why a command cannot be recorded, and whether that is the runner's fault."""

    text: str
    is_runners: bool = False


def text_of_command(running: RunningJob, command: str) -> str:
    """The command, and the shell scripts that it names."""
    root, scripts = running.workspace.root, [path for path in running.workspace.paths if path.endswith(".sh")]
    return "\n".join(with_named_scripts(command, scripts, lambda path: text_of(root / path)))


def lost_variable(text: str) -> str:
    """The words with which a script takes the recorder away from some of its processes, or ""."""
    match = _DROPS_THE_VARIABLE.search(text.replace("\\\n", ""))
    return match[1] if match else ""


def prepare_recorder(running: RunningJob, recorder: RecorderFolder, text: str, *, key: str) -> RecorderObstacle | None:
    """`text` is that of the command, and `key` is what asked for the recorder."""
    if _has_own_injection(running):
        return RecorderObstacle(
            f"the job has a {INJECTION_VARIABLE} of its own, and the driver loads only one such library. "
            f"Remove either that variable or `{key}`."
        )
    if profiler := _PROFILER.search(text):
        what = "benchmark" if running.job.recipe.bench else "test"
        cause = f"the {what} runs {profiler[1]}, which cannot work beside the recorder."
        return RecorderObstacle(f"{cause} Give that a target of its own.")
    try:
        recorder.prepare(tool_provider(running))
    except (EnvironmentFault, OSError) as error:
        return RecorderObstacle(str(error), is_runners=True)
    return None


def _has_own_injection(running: RunningJob) -> bool:
    env = running.environment()
    if not running.allocation:
        return bool(env.get(INJECTION_VARIABLE))
    # The launcher, or the node itself, may set the variable.
    script, deadline = f'test -n "${INJECTION_VARIABLE}"', running.clock.deadline
    return run_in_allocation(running.allocation, script, env, deadline, lambda line: None, running.mask).status == 0
