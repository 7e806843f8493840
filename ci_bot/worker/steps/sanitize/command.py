"""Finds compute-sanitizer, and writes the script that runs a test under it."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_bot.errors import EnvironmentFault
from ci_bot.model.image import Problem
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.launches.library import INJECTION_VARIABLE
from ci_bot.worker.running_job import RunningJob
from ci_bot.worker.shell import run_in_allocation
from ci_bot.worker.tools import tool_provider

#: A target's `env` can give further options in this variable.
OPTIONS_VARIABLE = "CI_BOT_SANITIZER_OPTIONS"
PRINT_LIMIT = 1000

#: A target's own options replace these.
_DEFAULTS = {
    # Libraries call functions to see whether they fail, and handle the error.
    "--report-api-errors": "no",
    # By default the first finding ends the process's use of CUDA, and with that all later tests.
    "--destroy-on-device-error": "kernel",
    "--print-limit": str(PRINT_LIMIT),
}
# Without padding, a write past one allocation is a valid write to the next.
_MEMCHECK_DEFAULTS = {"--padding": "1024"}

#: With these, a machine could make a tool check less, or nothing. So they count only if the target sets them.
_WEAKENING_VARIABLES = (
    "NV_COMPUTE_SANITIZER_BINARY_PATCHING",
    "NV_COMPUTE_SANITIZER_MAX_RACECHECK_CLUSTER_RECORDS",
    "NV_COMPUTE_SANITIZER_MAX_RACECHECK_HAZARDS",
    "NV_COMPUTE_SANITIZER_RACECHECK_INDIRECT_BARRIER_TRACKING",
)

# This runs under compute-sanitizer, with the test's script as $1 and a file as $2. The file gets the test's exit
# status, because compute-sanitizer has 255 both for a test without CUDA and for one that it failed to start.
# compute-sanitizer also waits for all that the test left running, so that is killed here, by a variable it inherited.
_AROUND_THE_TEST = """\
mark=CI_BOT_GROUP_$RANDOM$RANDOM$$
(export "$mark=1"; exec "$BASH" --noprofile --norc -eo pipefail -c -- "$1")
echo $? > "$2"
for _ in 1 2 3 4 5; do
  left=$(grep -lsF -e "$mark=" /proc/[0-9]*/environ)
  [ "$left" ] || break
  for file in $left; do file=${file#/proc/}; kill -9 "${file%/environ}" 2> /dev/null; done
done
exit 0
"""


@dataclass(frozen=True)
class SanitizerFiles:
    """What one call of compute-sanitizer leaves."""

    xml: Path
    log: Path
    #: These hold the exit status of the test, and that of compute-sanitizer.
    test_status: Path
    own_status: Path

    @classmethod
    def within(cls, folder: Path) -> "SanitizerFiles":
        return cls(folder / "report.xml", folder / "report.log", folder / "test-status", folder / "own-status")


def find_sanitizer(running: RunningJob) -> Path:
    """The compute-sanitizer of the machine that runs the test, or else that of NVIDIA's package."""
    provider = tool_provider(running)
    if found := _first_that_runs(running, provider.machine_sanitizers()):
        return found
    try:
        packaged = provider.packaged_sanitizer()
    except EnvironmentFault as fault:
        raise EnvironmentFault(f"this machine has no compute-sanitizer, and {fault}") from None
    if not _first_that_runs(running, [packaged]):
        raise EnvironmentFault(
            f"the machine that runs the test has no compute-sanitizer, and cannot run {packaged}. Install it there, or "
            "put the bot's cache on a file system that this machine sees, and may run programs from."
        )
    return packaged


def _first_that_runs(running: RunningJob, programs: Sequence[Path]) -> Path | None:
    if not running.allocation:
        return next((path for path in programs if os.access(path, os.X_OK) and not path.is_dir()), None)
    # A launcher that loads a module gives the node a PATH of its own.
    choices, lines = f'{shlex.join(map(str, programs))} "$(command -v compute-sanitizer)"', list[str]()
    script = f'for path in {choices}; do if [ -f "$path" -a -x "$path" ]; then echo "$path"; exit; fi; done; exit 1'
    env, deadline = running.environment(), running.clock.deadline
    outcome = run_in_allocation(running.allocation, script, env, deadline, lines.append, running.mask)
    return Path(lines[-1]) if outcome.status == 0 else None


def options_for(tool: str, target_env: Mapping[str, str], *more: str) -> list[str]:
    try:
        own = shlex.split(target_env.get(OPTIONS_VARIABLE, ""))
    except ValueError as error:
        raise JobFailed(Problem(f"{OPTIONS_VARIABLE} cannot be read: {error}. Quote it as in a shell.")) from None
    given = {word.partition("=")[0] for word in own}
    defaults = _DEFAULTS | (_MEMCHECK_DEFAULTS if tool == "memcheck" else {})
    kept = [word for option in defaults.items() if option[0] not in given for word in option]
    # By default it gives up on a test that takes a minute to get to its first use of CUDA.
    return [*own, *kept, *more, "--tool", tool, "--launch-timeout", "0", "--strip-paths", "no"]


def script_under(
    sanitizer: Path, options: Sequence[str], own_variables: Mapping[str, str], script: str, files: SanitizerFiles
) -> str:
    """A script that ends with the test's own exit status, or with 1 if the test never ended."""
    # The script sets these itself, because a launcher or its node can add variables too.
    kept = [f"{name}={own_variables[name]}" for name in _WEAKENING_VARIABLES if name in own_variables]
    unset = shlex.join(["unset", INJECTION_VARIABLE, *_WEAKENING_VARIABLES])
    xml, log = (str(file).replace("%", "%%") for file in (files.xml, files.log))
    exports = "".join(f"export {shlex.quote(each)}; " for each in kept)
    tool = shlex.join([str(sanitizer), *options, "--xml", "--save", xml, "--log-file", log])
    test = shlex.join(["--noprofile", "--norc", "-c", _AROUND_THE_TEST, "bash", script, str(files.test_status)])
    own_status, test_status = shlex.quote(str(files.own_status)), shlex.quote(str(files.test_status))
    return (
        f'set +e; {unset}; {exports}{tool} "$BASH" {test}\n'
        f'echo $? > {own_status}; exit "$(cat {test_status} 2> /dev/null || echo 1)"'
    )
