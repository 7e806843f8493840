"""Runs a benchmark's command once on one side, in a clean checkout and under the recorder."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ci_bot.binaries.demangle import demangle, stable_name
from ci_bot.errors import quoted
from ci_bot.folders import remove_tree
from ci_bot.machine.gpu import CudaDriver
from ci_bot.model.image import Problem
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.launches.library import INJECTION_VARIABLE, RecorderFolder
from ci_bot.worker.launches.records import LaunchRecord, read_records
from ci_bot.worker.launches.watching import lost_variable, prepare_recorder, text_of_command
from ci_bot.worker.library_path import library_variables
from ci_bot.worker.received import ReceivedOutputs
from ci_bot.worker.running_job import RunningJob
from ci_bot.worker.steps.bench.clean_checkout import CleanCheckout
from ci_bot.worker.steps.bench.measurements import Measurements
from ci_bot.worker.steps.bench.python_code import ShadowingFiles, kept_by_pip
from ci_bot.worker.steps.bench.series import Side
from ci_bot.worker.steps.bench.side_code import SideCode
from ci_bot.worker.steps.run_test.once import blame_gpu_if_at_fault
from ci_bot.worker.steps.run_test.watched import text_of

_RUNS_FOR_A_TIME = re.compile(r"\bdo_bench(_cudagraph)?\b|\b(blocked|adaptive)_autorange\b")
_INSTALL_INSIDE = (
    "Install into the checkout, as with `pip install --target site`, and keep no cache outside it, "
    "because only the checkout is made afresh for each run."
)


class BaseCannotRun(Exception):
    """The command works on the change's outputs, but not on the base's."""

    def __init__(self, cause: str, log_tail: str) -> None:
        super().__init__(f"the base cannot run this benchmark ({cause.rstrip('.')})")
        self.log_tail = log_tail


class BenchRunner:
    """Makes the runs of one job, and keeps their times."""

    def __init__(
        self, running: RunningJob, recorder: RecorderFolder, checkout: CleanCheckout, driver: CudaDriver
    ) -> None:
        self._running, self._recorder, self._checkout = running, recorder, checkout
        #: It has no context on the GPU, so it does not count as a process that uses one.
        self.driver = driver
        assert running.own_outputs
        self._outputs: dict[Side, ReceivedOutputs] = {"change": running.own_outputs}
        if running.base_outputs.received:
            self._outputs["base"] = running.base_outputs.received
        gpus = [gpu.arch for gpu in driver.gpus[: running.job.gpus]]
        self._code = {side: SideCode.read(each.folder, each.paths, gpus) for side, each in self._outputs.items()}
        root, paths = running.workspace.root, running.workspace.paths
        self._shadows = ShadowingFiles(root, paths, self._code.get("base", self._code["change"]), self._code["change"])
        for path in self._shadows.paths[:1]:
            cause = "the change edits this file of the outputs, and the base's runs could import it from the checkout."
            running.add_warnings([Problem(f"{cause} Leave its package out of the target's `inputs`.", path)])
        texts = [running.job.recipe.bench or "", *(text_of(root / path) for path in paths if path.endswith(".py"))]
        self._may_run_for_a_time = any(map(_RUNS_FOR_A_TIME.search, texts))
        self._records: list[tuple[Side, LaunchRecord]] = []

    def measurements(self, *sides: Side) -> Measurements:
        records = [(side, record) for side, record in self._records if side in sides]
        built = {side: code.kernels for side, code in self._code.items()}
        return Measurements.of(records, built, may_run_for_a_time=self._may_run_for_a_time)

    def run(self, side: Side) -> None:
        running = self._running
        try:
            record = self._record(side)
        except _WrongCode as error:
            raise JobFailed(Problem(str(error))) from None
        except JobFailed as failure:
            blamed = blame_gpu_if_at_fault(running, failure)
            if side == "change" or blamed.fault or running.script_status is None:
                raise blamed from None
            if any(earlier == "base" for earlier, _ in self._records):
                raise blamed.along_with(
                    [Problem("an earlier run of the base had passed, so run the job again.")]
                ) from None
            raise BaseCannotRun(failure.problems[-1].message, failure.log_tail) from None
        self._records.append((side, record))
        built = self._code[side].kernels
        if len(self._records) == 1 and built and built.keys().isdisjoint(map(stable_name, record.kernels)):
            running.add_warnings([Problem("the benchmark launches none of the kernels in the build's outputs.")])

    def _record(self, side: Side) -> LaunchRecord:
        running, number = self._running, len(self._records) + 1
        assert running.job.recipe.bench
        # Each run has a path of its own, because an installer's cache may go by the path.
        folder = self._recorder.library.parent / f"run-{number}"
        # These two make pip and Python leave the traces that `python_code.py` looks for.
        pip_log = folder / "pip.log"
        variables = self._prepare(side, folder / "in") | {"PIP_LOG": str(pip_log), "PYTHONDONTWRITEBYTECODE": ""}
        running.listener.output(running.job, f"ci-bot: run {number}, on the outputs of the {side}.")
        running.run_script("benchmark", running.job.recipe.bench, is_test=True, variables=variables)
        record = read_records(self._recorder.records)
        if running.allocation:
            running.allocation.wait_for_same_files(running.workspace.root)
        self._require_own_code(side, record, pip_log)
        remove_tree(folder)
        running.folder.remove_empty_folders()
        if gap := next(iter(record.gaps), "") or _untimed(record):
            remedy = ' A forked worker of multiprocessing ends so. Use its "spawn" method.' * ("os._exit" in gap)
            raise JobFailed(Problem(f"the benchmark's kernels could not all be timed: {gap}{remedy}"))
        return record

    def _prepare(self, side: Side, received: Path) -> dict[str, str]:
        running, out = self._running, self._running.folder.staging / side
        if self._records:
            self._checkout.restore()
        if side == "base":
            self._shadows.forget_imports()
        if running.allocation:
            running.allocation.wait_for_same_files(running.workspace.root)
        self._recorder.clear()
        remove_tree(out)
        out.mkdir()
        self._outputs[side].copy_to(received)
        own = {"CI_BOT_IN": str(received), "CI_BOT_OUT": str(out), INJECTION_VARIABLE: str(self._recorder.library)}
        return own | library_variables(received, running.environment())

    def _require_own_code(self, side: Side, record: LaunchRecord, pip_log: Path) -> None:
        code, others = self._code[side], [(name, each) for name, each in self._code.items() if name != side]
        for name, other in others:
            if found := code.foreign_code(other, record):
                raise _WrongCode(f"the run of the {side} loaded the code of the {name}: {found}. {_INSTALL_INSIDE}")
            if kept := kept_by_pip(pip_log, code, other):
                cause = f"in the run of the {side}, pip kept the {quoted(kept)} that was installed already."
                raise _WrongCode(f"{cause} {_INSTALL_INSIDE}")
        if side == "base" and (path := self._shadows.imported()):
            cause = f"the run of the base imported the change's {quoted(path)} from the checkout."
            raise _WrongCode(f"{cause} Give the target `inputs` that leave that package out.")
        if kernel := code.kernel_from_elsewhere(record):
            shown = quoted(demangle([kernel])[kernel])
            cause = f"the run of the {side} launched {shown}, but not from the outputs in CI_BOT_IN."
            raise _WrongCode(f"{cause} {_INSTALL_INSIDE}")


class _WrongCode(Exception):
    """A run did not use its own side's code."""


def _untimed(record: LaunchRecord) -> str:
    times = (tally.times[shape] for tally in record.kernels.values() for shape in tally.shapes)
    if all(each.timed and each.warm_ns > 0 for each in times):
        return ""
    return "a process exited while a kernel was still running. Call cudaDeviceSynchronize at its end."


@contextmanager
def bench_runner(running: RunningJob) -> Iterator[BenchRunner]:
    # This is beside the job's folder, so a cluster's node sees it, and it is removed when the job ends.
    recorder = RecorderFolder(running.folder.staging.parent / "bench", is_timing=True)
    script = text_of_command(running, running.job.recipe.bench or "")
    if words := lost_variable(script):
        cause = f"the benchmark uses `{words}`, so some of its kernels may not be timed."
        raise JobFailed(Problem(f"{cause} Pass the variable {INJECTION_VARIABLE} on to all its processes."))
    if obstacle := prepare_recorder(running, recorder, script, key="bench"):
        raise JobFailed(
            Problem(f"nothing can be timed: {obstacle.text}"), fault="runner" if obstacle.is_runners else None
        )
    with ExitStack() as stack:
        checkout = stack.enter_context(closing(CleanCheckout(running.workspace.root)))
        yield BenchRunner(running, recorder, checkout, stack.enter_context(running.open_driver(running.environment())))
