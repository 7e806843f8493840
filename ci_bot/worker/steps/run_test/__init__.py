"""Runs the target's `test`, and decides whether it passed. Start with `run` below.

An exit status of 0 is not enough. `junit.py` reads the JUnit XML that the test left, and `tally.py` reads the summaries
that it printed. Either can show that a test failed, or that no test ran. `once.py` puts these together.

With `shards`, `retries` or a quarantine, `attempts.py` takes over. It runs the command through `watched.py`, which
talks to pytest and googletest, and does what `history.py` decides.

With `record_launches` or `--dump kernel_times`, all of this happens within `recorded.py`.
"""

from ci_bot.worker.failure import JobFailed
from ci_bot.worker.running_job import RunningJob
from ci_bot.worker.steps.run_test.once import blame_gpu_if_at_fault, check_that_a_test_ran, record_junit, run_once


def run(running: RunningJob) -> None:
    # The test may read the manifest in CI_BOT_OUT.
    running.folder.write_manifest(passed=False)
    if running.job.recipe.sanitize:
        # The step `sanitize` runs the test again, without the files that this run adds.
        from ci_bot.worker.steps.sanitize.first_files import note_files_before_the_test

        note_files_before_the_test(running)
    if not (running.job.recipe.record_launches or running.job.dumps_kernel_times):
        _run_and_judge(running, {})
        return
    # The import is here so that only a job with this key spends time on it.
    from ci_bot.worker.steps.run_test.recorded import recording_launches

    with recording_launches(running) as variables:
        _run_and_judge(running, variables)


def _run_and_judge(running: RunningJob, variables: dict[str, str]) -> None:
    job = running.job
    assert job.recipe.test
    if job.shards > 1 or job.recipe.retries or job.quarantine:
        # The import is here so that only a job with one of these keys spends time on it.
        from ci_bot.worker.steps.run_test.attempts import run_attempts

        run_attempts(running, variables)
        return
    outcome = run_once(running, job.recipe.test, variables=variables)
    record_junit(running, outcome)
    if outcome.failure:
        raise blame_gpu_if_at_fault(running, outcome.failure)
    try:
        check_that_a_test_ran(running, outcome)
    except JobFailed as error:
        raise blame_gpu_if_at_fault(running, error) from None
