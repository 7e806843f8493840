"""One job's steps, in their order, and what they add up to."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from ci_bot.binaries.budgets import check_budgets
from ci_bot.compile.build import check_compilers, names_its_toolkit
from ci_bot.compile.order import CompiledJob, CompileOrder
from ci_bot.compile.toolkit import find_toolkit
from ci_bot.errors import BotError, EnvironmentFault, quoted
from ci_bot.machine.gpu import CudaDriver, LoadedCode
from ci_bot.masking import Masker
from ci_bot.model.image import GpuImage, Problem
from ci_bot.model.job import Job
from ci_bot.model.result import JobResult
from ci_bot.worker import products
from ci_bot.worker.environment import job_environment
from ci_bot.worker.failure import JobFailed, as_failure, blaming_a_full_disk
from ci_bot.worker.folder import JobFolder
from ci_bot.worker.hardware import Binaries, Hardware, hold_to_policy, load_if_possible
from ci_bot.worker.host import RunnerLimits
from ci_bot.worker.listener import JobListener
from ci_bot.worker.shell import run_script
from ci_bot.worker.workspace import Checkouts, InPlace, Workspace

Script = Literal["setup", "command", "test"]
_MAX_REMOVED_SHOWN = 5


class JobRun:
    """Call `prepare`; for `sources`, `order` and `take`; then `complete`. All but `order` go inside `attempt`.

    Steps that only some jobs have import their own modules: a warm `ci-bot build` takes a fraction of a second.
    """

    def __init__(
        self, job: Job, workspaces: InPlace | Checkouts, out: Path, listener: JobListener, host: RunnerLimits
    ) -> None:
        self.job = job
        self.folder = JobFolder(job, out)
        runner_name = os.environ.get("RUNNER_NAME") or os.uname().nodename
        self.result = JobResult(job.id, job.fingerprint, "cancelled", runner_name=runner_name)
        self.has_ended = False
        self._workspaces, self._out, self._listener, self._host = workspaces, out, listener, host
        self._mask = Masker(os.environ, job.runner.env, job.recipe.env)
        self._compiler_env: dict[str, str] = {}
        self._workspace: Workspace | None = None
        self._received: Sequence[str] = ()
        self._has_run_a_script = False
        self._paused_at: float | None = time.monotonic()
        self._deadline = self._paused_at + min(job.recipe.timeout_minutes, host.max_minutes) * 60

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Ends the job if a step fails. Between attempts its clock stands still: other jobs have the machine."""
        self._resume_clock()
        try:
            yield
        except (JobFailed, BotError, OSError) as error:
            self._end(as_failure(error, after_a_script=self._has_run_a_script))
        self._paused_at = time.monotonic()

    def prepare(self, received: Mapping[str, Path]) -> None:
        recipe = self.job.recipe
        self.folder.staging.mkdir(parents=True)
        if self.job.needs:
            self._step(f"receiving {self.job.needs.id}")
            self._received = self.folder.receive(self.job.needs, received)
        if isinstance(self._workspaces, Checkouts):
            self._step("checking out")
        self._workspace = self._workspaces.open(self.job)
        self._note(warnings=self._workspace.warnings)
        products.require_matches(recipe, self._paths)
        if not self.job.gpus:
            hold_to_policy(self.job)
        elif recipe.builds or recipe.setup:
            self._hardware().require()
        self._run("setup")
        self._compiler_env = self._choose_toolkit()

    def _choose_toolkit(self) -> dict[str, str]:
        """The variables under which `sources` compile. A CUDA_HOME that the matrix or the policy sets is meant."""
        env, job = self._env(), self.job
        try:
            check_compilers([job])
        except EnvironmentFault:
            if not (self._host.has_spare_toolkit and env.get("CUDA_HOME")) or names_its_toolkit(job):
                raise
            check_compilers([job], {**os.environ, "CUDA_HOME": ""})
            home, spare = env.pop("CUDA_HOME"), find_toolkit(env)
            note = f"CUDA_HOME is {quoted(home, 200)}, which lacks the compiler, so CUDA {spare.version} was used."
            self._update(notes=(note,))
        return env

    def order(self) -> CompileOrder:
        self._resume_clock()
        self._step("compiling")
        return CompileOrder(
            self.job, self._root, self._paths, self.folder.staging, self._compiler_env, self._deadline, self._timeout
        )

    def take(self, compiled: CompiledJob) -> None:
        for line in self._mask(compiled.log).splitlines():
            self._listener.output(self.job, line)
        self.folder.add(compiled.files)
        self._update(compiled=compiled.compiled, cached=compiled.cached, compile_times=compiled.compile_times)
        self._update(notes=(*self.result.notes, *compiled.notes))
        self._note(compiled.images, compiled.warnings)
        if compiled.problems:
            raise JobFailed(*compiled.problems, fault="runner" if compiled.fault else None)
        if compiled.cancelled:
            self.cancel()
        else:
            self._judge(compiled.images, ())

    def complete(self, spare_driver: CudaDriver | None = None) -> None:
        """`spare_driver` serves a job that needs no GPU: starting a driver for each would slow a build down."""
        recipe = self.job.recipe
        # Another job's commands may have spoilt the checkout that this one compiled in.
        self._workspace = self._workspaces.open(self.job)
        if recipe.command:
            self._build()
        if recipe.archives:
            self._check_archives()
        loaded = self._load(spare_driver)
        if recipe.test:
            self._test(loaded)
        self._end(None)

    def cancel(self) -> None:
        self.folder.withdraw()
        self._announce_end()

    def _build(self) -> None:
        from ci_bot.worker.inspection import inspect_outputs

        patterns = self.job.recipe.outputs
        with products.aged(patterns, self._root, self._out, self._paths) as stale:
            self._run("command")
        if patterns:
            self._step("checking outputs")
            found = inspect_outputs(self.job, self._root, products.fresh(patterns, self._root, self._out, stale))
            self._note(found.images, found.warnings)
            self._judge(found.images, found.problems)
            self.folder.add_flat(self._root, found.files, "outputs")
        else:
            self._note(warnings=[Problem("the target has no `outputs`, so nothing that it built was checked.")])
        self.folder.add_the_rest()

    def _check_archives(self) -> None:
        from ci_bot.worker.inspection import inspect_archives

        self._step("checking archives")
        found = inspect_archives(self.job, self._root, self._paths)
        self._note(found.images, found.warnings)
        self._judge(found.images, found.problems)
        self.folder.add_flat(self._root, found.files, "archives")

    def _judge(self, images: Sequence[GpuImage], problems: Sequence[Problem]) -> None:
        if problems := problems or check_budgets(images, self.job.recipe.budgets.model_dump(exclude_none=True)):
            raise JobFailed(*problems)

    def _load(self, spare_driver: CudaDriver | None) -> LoadedCode | None:
        binaries: Binaries = {self.folder.staging: self.folder.listed, self.folder.received: self._received}
        if self.job.gpus:
            self._step("checking the GPU")
            return self._hardware().check_and_load(binaries)
        self._note(warnings=load_if_possible(self.job, spare_driver, self.result.images, binaries))
        return None

    def _test(self, loaded: LoadedCode | None) -> None:
        from ci_bot.worker.junit import read_reports
        from ci_bot.worker.tally import PrintedTally, hidden_failure, why_untested

        self.folder.write_manifest(passed=False)
        failure, printed = None, PrintedTally()
        try:
            self._run("test", printed.read)
        except JobFailed as error:
            failure = error
        reports = [name for name in self.folder.unlisted() if name.lower().endswith(".xml")]
        report = read_reports(self.folder.staging, reports, self._mask)
        self._update(failed_tests=tuple(report.failed))
        self._note(warnings=report.warnings)
        if report.failures and not failure:
            failure = JobFailed(
                Problem(f"the test exited with status 0, but its XML lists {report.failures} as failed.")
            )
        if report.unread:
            failure = (failure or JobFailed()).along_with(report.unread)
        try:
            if failure:
                raise failure
            self._note(warnings=hidden_failure(printed))
            if cause := why_untested(self.job.recipe, report, printed):
                self._update(ran_no_test=True)
                self._note(warnings=[Problem(f"{cause}, so this job tested nothing.")])
        except JobFailed as error:
            raise self._hardware().explain(error, loaded) if loaded else error from None

    def _run(self, key: Script, read: Callable[[str], None] = lambda line: None) -> None:
        if not (script := getattr(self.job.recipe, key)):
            return

        def on_line(line: str) -> None:
            read(line)
            self._listener.output(self.job, line)

        self._step(key)
        self._has_run_a_script = True
        ended = run_script(script, self._root, self._env(), self._deadline, on_line, self._mask)
        removed = self.folder.tidy()
        self._note(warnings=removed[:_MAX_REMOVED_SHOWN])
        cause = f"the {key} changed or removed it in CI_BOT_OUT, so it is not what was checked. Work on a copy."
        spoilt = [Problem(cause, path) for path in self.folder.drop_changed()]
        if key == "test":
            # The test has had the file, and no later job gets it.
            self._note(warnings=spoilt)
        if ended.status is None:
            raise JobFailed(Problem(f"the {key} timed out: {self._timeout}"), log_tail=ended.tail)
        if ended.status:
            raise JobFailed(Problem(f"the {key} {ended.how}."), log_tail=ended.tail)
        if spoilt and key != "test":
            raise JobFailed(*spoilt)
        if key == "test" and (unread := [each for each in removed if each.path.lower().endswith(".xml")]):
            raise JobFailed(
                Problem("a JUnit report that is not read may hide a failure."), *unread[:_MAX_REMOVED_SHOWN]
            )

    @property
    def _timeout(self) -> str:
        """The limit that a job which timed out has met, and the remedy."""
        if self.job.recipe.timeout_minutes <= self._host.max_minutes:
            return f"timeout_minutes is {self.job.recipe.timeout_minutes:g}. Raise `timeout_minutes`, or do less."
        return f"a job has {self._host.max_minutes:g} minutes on GitHub's hosted runners. Do less, or use your own."

    def _end(self, failure: JobFailed | None) -> None:
        if failure:
            folders = [self._out, Path(tempfile.gettempdir()), *([self._root] if self._workspace else [])]
            failure = blaming_a_full_disk(failure, folders)
        try:
            if self._workspace and self.job.recipe.artifacts:
                self._keep_artifacts()
            self.folder.write_manifest(passed=not failure)
            self.folder.put_in_place(marked=self._host.out_is_the_users)
        except OSError as error:
            self.folder.withdraw()
            failure = failure or as_failure(error, after_a_script=self._has_run_a_script)
        if failure:
            self._update(state="failed", problems=failure.problems, fault=failure.fault, log_tail=failure.log_tail)
        else:
            self._update(state="passed")
        self._announce_end()

    def _keep_artifacts(self) -> None:
        try:
            matches = products.match(self.job.recipe.artifacts, self._root, self._out)
        except JobFailed as error:
            self._note(warnings=error.problems)
            return
        self.folder.add_artifacts(self._root, matches.files)
        self._note(warnings=[Problem("not kept: it links out of the checkout.", path) for path in matches.outside])

    def _announce_end(self) -> None:
        self.has_ended = True
        self.result = self.result.masked(self._mask)
        self._listener.finished(self.job, self.result)
        if self._has_run_a_script:
            self._workspaces.spoil(self.job)

    def _resume_clock(self) -> None:
        if self._paused_at is not None:
            self._deadline += time.monotonic() - self._paused_at
        self._paused_at = None

    def _env(self) -> dict[str, str]:
        received = self.folder.received if self.job.needs else None
        return job_environment(self.job, os.environ, root=self._root, out=self.folder.staging, received=received)

    def _hardware(self) -> Hardware:
        return Hardware(self.job, self._env())

    @property
    def _root(self) -> Path:
        assert self._workspace
        return self._workspace.root

    @property
    def _paths(self) -> Sequence[str]:
        assert self._workspace
        return self._workspace.paths

    def _note(self, images: Sequence[GpuImage] = (), warnings: Sequence[Problem] = ()) -> None:
        self._update(images=(*self.result.images, *images), warnings=(*self.result.warnings, *warnings))

    def _update(self, **fields: Any) -> None:
        self.result = replace(self.result, **fields)

    def _step(self, text: str) -> None:
        self._listener.step(self.job, text)
