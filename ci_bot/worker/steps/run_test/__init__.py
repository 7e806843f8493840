"""Runs the target's `test`, and decides whether it passed. Start with `run` below.

An exit status of 0 is not enough. `junit.py` reads the JUnit XML that the test left, and `tally.py` reads the summaries
that it printed. Either can show that a test failed, or that no test ran.
"""

from ci_bot.machine.gpu import GpuFault
from ci_bot.model.image import Problem
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.running_job import MAX_REMOVED_FILES_SHOWN, RunningJob
from ci_bot.worker.steps.run_test.junit import JunitSummary, read_reports
from ci_bot.worker.steps.run_test.tally import PrintedTestCounts, check_for_hidden_failure, why_untested


def run(running: RunningJob) -> None:
    # The test may read the manifest in CI_BOT_OUT.
    running.folder.write_manifest(passed=False)
    printed = PrintedTestCounts()
    script_failure = _run_script(running, printed)
    junit = _read_junit(running)
    try:
        if failure := _with_junit_failures(script_failure, junit):
            raise failure
        running.add_warnings(check_for_hidden_failure(printed))
        if cause := why_untested(running.job.recipe, junit, printed):
            running.update_result(ran_no_test=True)
            running.add_warnings([Problem(f"{cause}, so this job tested nothing.")])
    except JobFailed as error:
        raise _blame_gpu_if_at_fault(running, error) from None


def _run_script(running: RunningJob, printed: PrintedTestCounts) -> JobFailed | None:
    """Returns a failure instead of raising it, because the XML of a failed test must be read too."""
    assert running.job.recipe.test
    try:
        removed = running.run_script("test", running.job.recipe.test, on_line=printed.read, is_test=True)
    except JobFailed as failure:
        return failure
    if unread := [warning for warning in removed if _is_xml(warning.path)]:
        cause = Problem("a JUnit report that is not read may hide a failure.")
        return JobFailed(cause, *unread[:MAX_REMOVED_FILES_SHOWN])
    return None


def _read_junit(running: RunningJob) -> JunitSummary:
    junit = read_reports(running.folder.staging, list(filter(_is_xml, running.folder.unlisted())), running.mask)
    running.update_result(failed_tests=tuple(junit.failed), junit_reports=junit.files)
    running.add_warnings(junit.warnings)
    return junit


def _is_xml(path: str) -> bool:
    return path.lower().endswith(".xml")


def _with_junit_failures(failure: JobFailed | None, junit: JunitSummary) -> JobFailed | None:
    """A failed test in the XML, or a report that cannot be read, fails the job whatever the exit status was."""
    if junit.failures and not failure:
        failure = JobFailed(Problem(f"the test exited with status 0, but its XML lists {junit.failures} as failed."))
    if junit.unread:
        failure = (failure or JobFailed()).along_with(junit.unread)
    return failure


def _blame_gpu_if_at_fault(running: RunningJob, failure: JobFailed) -> JobFailed:
    """Makes a failed test the runner's fault if the GPU is unhealthy afterwards, or the driver is too old for the code.

    A kernel that faults harms only its own process and leaves the GPU healthy, so that failure stays the change's.
    """
    if not (loaded := running.loaded_code):
        return failure
    try:
        with running.open_driver(running.environment()) as driver:
            driver.check_health(running.job.gpus, running.job.runner.gpu)
    except GpuFault as fault:
        return failure.caused_by_runner(f"after the test, {fault}")
    return failure.caused_by_runner(loaded.driver_too_old) if loaded.driver_too_old else failure
