"""The state that the steps of one job share."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ci_bot.errors import EnvironmentFault
from ci_bot.machine.gpu import CudaDriver, LoadedCode
from ci_bot.masking import Masker
from ci_bot.model.image import GpuImage, Problem
from ci_bot.model.job import Job
from ci_bot.model.result import JobResult
from ci_bot.worker.build_log import BuildLog
from ci_bot.worker.clock import JobClock
from ci_bot.worker.environment import job_environment
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.folder import JobFolder
from ci_bot.worker.host import RunnerLimits
from ci_bot.worker.listener import JobListener
from ci_bot.worker.received import BaseOutputs, ReceivedOutputs
from ci_bot.worker.secrets import JobSecrets
from ci_bot.worker.shell import ScriptOutcome, run_in_allocation, run_in_bash
from ci_bot.worker.workspace import Workspace, Workspaces

if TYPE_CHECKING:
    # Only a job with a launcher spends time on importing this.
    from ci_bot.machine.allocation import Allocation

_log = logging.getLogger(__name__)

MAX_REMOVED_FILES_SHOWN = 5


class RunningJob:
    """A job on its way through the steps: its folder, its workspace, its clock and its result so far."""

    def __init__(
        self,
        job: Job,
        workspaces: Workspaces,
        out: Path,
        build_folders: Mapping[str, Path],
        listener: JobListener,
        limits: RunnerLimits,
        cache: Path | None,
    ) -> None:
        self.job, self.workspaces, self.listener, self.limits = job, workspaces, listener, limits
        #: The folder that holds the folders of all jobs.
        self.out = out
        #: The bot's cache, or None if the compile cache is off.
        self.cache = cache
        #: By job id, the folders of the builds whose outputs this job may receive.
        self.build_folders = build_folders
        self.folder = JobFolder(job, out, workspaces.scratch)
        self.clock = JobClock(job.recipe.timeout_minutes, limits.max_minutes)
        self.secrets = JobSecrets.read(job, os.environ, limits.secret_prefix)
        self.mask = Masker(os.environ, job.runner.env, job.recipe.env, declared=self.secrets.hidden.values())
        runner_name = os.environ.get("RUNNER_NAME") or os.uname().nodename
        #: Its state is "cancelled" until the job passes or fails.
        self.result = JobResult(job.id, job.fingerprint, "cancelled", runner_name=runner_name)
        self.has_run_a_script = False
        #: The exit status of the last script. It is None after a timeout.
        self.script_status: int | None = None
        #: The most tests that one run of the `test` has shown to run. Skipped tests do not count.
        self.tests_run = 0
        #: A step sets this if the job passes without the steps after it.
        self.has_nothing_left = False
        self.has_ended = False
        self._workspace: Workspace | None = None

        #: What the steps `receive` and `receive_base` have checked.
        self.own_outputs: ReceivedOutputs | None = None
        self.base_outputs = BaseOutputs()
        #: The variables that the step `provide_toolkit` set. They are part of `environment`.
        self.toolkit_variables: dict[str, str] = {}
        #: The variables that the step `choose_toolkit` chose for the compilers.
        self.compiler_environment: dict[str, str] = {}
        #: What the step `check_gpu` learned when it loaded the job's cubins.
        self.loaded_code: LoadedCode | None = None
        #: A driver that the jobs of one compile pool share. Starting one for each job would slow a build down.
        self.shared_driver: CudaDriver | None = None
        #: The place on a cluster's node that the step `allocate` got. From then on, scripts and the driver run there.
        self.allocation: Allocation | None = None

    @property
    def received_files(self) -> Sequence[str]:
        """The files that the step `receive` copied to `CI_BOT_IN`."""
        return self.own_outputs.paths if self.own_outputs else ()

    def open_workspace(self) -> None:
        self._workspace = self.workspaces.open(self.job)

    @property
    def has_workspace(self) -> bool:
        return self._workspace is not None

    @property
    def workspace(self) -> Workspace:
        """Every step after `check_out` may use this."""
        assert self._workspace
        return self._workspace

    def environment(self) -> dict[str, str]:
        """Returns the variables that the job's compilers and scripts get. `run_script` adds the secrets."""
        # Each run of a benchmark is given a CI_BOT_IN of its own.
        has_one_input = self.job.needs and not self.job.recipe.bench
        root, received = self.workspace.root, self.folder.received if has_one_input else None
        variables = job_environment(self.job, os.environ, root=root, out=self.folder.staging, received=received)
        return variables | self.toolkit_variables

    def open_driver(self, env: Mapping[str, str]) -> CudaDriver:
        """Starts the CUDA driver on the machine where the job's test runs."""
        return CudaDriver(env, allocation=self.allocation)

    def announce(self, activity: str) -> None:
        """Tells the user what the job is doing, such as "checking out"."""
        self.listener.step(self.job, activity)

    def update_result(self, **fields: Any) -> None:
        self.result = replace(self.result, **fields)

    def add_images(self, images: Iterable[GpuImage]) -> None:
        self.update_result(images=(*self.result.images, *images))

    def add_warnings(self, warnings: Iterable[Problem]) -> None:
        self.update_result(warnings=(*self.result.warnings, *warnings))

    def add_notes(self, notes: Iterable[str]) -> None:
        self.update_result(notes=(*self.result.notes, *notes))

    def run_script(
        self,
        name: str,
        script: str,
        *,
        on_line: Callable[[str], None] = lambda line: None,
        is_test: bool = False,
        variables: dict[str, str] | None = None,
    ) -> list[Problem]:
        """Runs a script in the workspace, and fails the job if the script fails or times out.

        `name`, such as "setup", is what messages call the script. Returns a warning for each link, pipe or too deep
        folder that had to be removed from `CI_BOT_OUT` afterwards. The first few are also added to the result.

        If the script changes or removes an output that an earlier step has checked, no later job gets that file. This
        fails the job too, unless the script `is_test`, because a test has had its use of the file.

        The output of any other script is searched for a compiler's errors and ptxas's warnings. A test's is not,
        because a test may provoke those on purpose.
        """
        log = BuildLog()

        def pass_on(line: str) -> None:
            on_line(line)
            if not is_test:
                log.read(line)
            self.listener.output(self.job, line)

        self.announce(name)
        self.has_run_a_script = True
        _log.debug("The job %s starts bash for its %s in %s.", self.job.id, name, self.workspace.root)
        env = {**self.environment(), **self.secrets.granted, **(variables or {})}
        try:
            outcome = self._run_in_bash(script, env, pass_on)
        except EnvironmentFault:
            # The folder is uploaded even if the allocation was lost in the middle of the script.
            self.folder.remove_unsafe_files()
            self.folder.unlist_changed_files()
            raise
        self.script_status = outcome.status
        removed = self.folder.remove_unsafe_files()
        self.add_warnings(removed[:MAX_REMOVED_FILES_SHOWN])
        cause = f"the {name} changed or removed it in CI_BOT_OUT, so it is not what was checked. Work on a copy."
        changed = [Problem(cause, path) for path in self.folder.unlist_changed_files()]
        self.add_warnings(changed if is_test else log.warnings())
        if outcome.status != 0:
            errors = log.errors(self.job.recipe, self.workspace.root, self.workspace.paths)
            how = outcome.how_it_failed + "." if outcome.status else f"timed out: {self.clock.timeout_message}"
            raise JobFailed(*errors, Problem(f"the {name} {how}"), log_tail=outcome.log_tail)
        if changed and not is_test:
            raise JobFailed(*changed)
        return removed

    def _run_in_bash(self, script: str, env: Mapping[str, str], on_line: Callable[[str], None]) -> ScriptOutcome:
        if not self.allocation:
            return run_in_bash(script, self.workspace.root, env, self.clock.deadline, on_line, self.mask)
        # This folder holds CI_BOT_OUT, CI_BOT_IN and whatever else the bot writes for a script or reads after it.
        files = self.folder.staging.parent
        self.allocation.wait_for_same_files(files)
        outcome = run_in_allocation(self.allocation, script, env, self.clock.deadline, on_line, self.mask)
        self.allocation.wait_for_same_files(files)
        return outcome
