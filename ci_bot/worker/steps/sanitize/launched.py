"""Tells whether a test launches any kernel, by running it with the recorder of `record_launches`.

compute-sanitizer reports the same for a clean suite and for one that only starts CUDA. The recorder cannot work under
it, and would blind `torch.profiler` in the first run. So this takes a run of its own, up to its first launch.

The first run's record could not stand in for it: a test may skip itself under a tool, or find its result in a cache the
second time. This run comes last and has the tool's variables, so it runs no more than the tool saw.
"""

import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ci_bot.errors import EnvironmentFault, quoted
from ci_bot.model.image import Problem
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.launches.library import INJECTION_VARIABLE, RecorderFolder
from ci_bot.worker.steps.sanitize.first_files import scratch_of
from ci_bot.worker.steps.sanitize.repeat import Repeater
from ci_bot.worker.steps.sanitize.tool_run import variables_for
from ci_bot.worker.tools import tool_provider
from ci_bot.worker.workspace import CheckoutWorkspaces

_CANNOT_TELL = "compute-sanitizer found nothing, but the bot cannot tell whether the test launches a kernel"
_MAX_LINE_BYTES = 1000

# This interrupts the test as Ctrl-C would, so that it can clean up. The process group holds only the script's processes
# and their guard, which ignores the signal. The watcher is no child of the test, which might wait for all its children.
_UNTIL_A_LAUNCH = """\
has_launched() {{ grep -qsx launching {records}/*; }}
if has_launched; then exit; fi
( (
  sleep 2
  until has_launched; do sleep 1; done
  echo "ci-bot: the test has launched a kernel, so this run is interrupted."
  kill -INT 0; sleep 10; kill -KILL $$
) & )
exec "$BASH" --noprofile --norc -eo pipefail -c -- {script}
"""


@dataclass(frozen=True)
class LaunchProbe:
    repeater: Repeater

    def sees_a_launch(self, tool: str, *, whole_suite: bool = False) -> bool:
        """It raises an error if it sees none, and may have missed one."""
        running = self.repeater.running
        recorder = RecorderFolder(Path(tempfile.mkdtemp(dir=scratch_of(running))))
        try:
            recorder.prepare(tool_provider(running))
        except EnvironmentFault as fault:
            raise EnvironmentFault(f"{_CANNOT_TELL}: {fault}") from None
        # A test that skips itself under a tool must do so here too.
        variables = {**variables_for(tool, running), INJECTION_VARIABLE: str(recorder.library)}
        activity = f"test {'of all shards' if whole_suite else 'once more'}, to see whether it launches a kernel"

        def until_a_launch(script: str) -> str:
            if not isinstance(running.workspaces, CheckoutWorkspaces):
                # Nothing would remove a half-written report from a working tree.
                return script
            return _UNTIL_A_LAUNCH.format(records=shlex.quote(str(recorder.records)), script=shlex.quote(script))

        outcome = self.repeater.run(activity, variables, until_a_launch, whole_suite=whole_suite)
        # Each process has a file, whose first line is written before its first launch.
        first_lines = {_first_line(file) for file in recorder.records.iterdir() if file.is_file()} - {"", "end"}
        if "launching" in first_lines:
            return True
        if first_lines:
            raise EnvironmentFault(f"{_CANNOT_TELL}: the recorder wrote {quoted(min(first_lines), 200)}. Check CUPTI.")
        if failure := outcome.failure:
            cause = Problem(f"{_CANNOT_TELL}, because the run that was to show it failed.")
            raise JobFailed(cause, *failure.problems, fault=failure.fault, log_tail=failure.log_tail)
        return False


def _first_line(file: Path) -> str:
    with file.open("rb") as stream:
        return stream.readline(_MAX_LINE_BYTES).decode(errors="replace").strip()
