"""Runs a job's test again, with its shard, its quarantine and its variables. The job's own result stays as it is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ci_bot.model.image import Problem
from ci_bot.model.job import Job
from ci_bot.model.result import FailedTest
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.running_job import RunningJob
from ci_bot.worker.steps import run_test
from ci_bot.worker.steps.run_test.attempts import run_attempts
from ci_bot.worker.steps.sanitize.first_files import FirstRunFiles

#: It holds the tool's name, so that a test can make itself smaller or skip itself.
TOOL_VARIABLE = "CI_BOT_SANITIZER"


@dataclass(frozen=True)
class RepeatOutcome:
    """How a repeated test ended, by the rules of any `test`."""

    failure: JobFailed | None
    failed_tests: tuple[FailedTest, ...]
    timed_out: bool
    tests_run: int


@dataclass(frozen=True)
class Repeater:
    running: RunningJob
    files: FirstRunFiles

    def run(
        self,
        activity: str,
        variables: Mapping[str, str],
        wrap: Callable[[str], str],
        *,
        whole_suite: bool = False,
    ) -> RepeatOutcome:
        """`wrap` makes the script that is run out of the test's. Under a quarantine, it can be called several times."""
        job = self.running.job
        # A retry would forgive a race that shows only at the tool's pace.
        recipe = job.recipe.model_copy(update={"retries": 0, "record_launches": False, "sanitize": ()})
        again = replace(job, recipe=recipe, options=replace(job.options, dump={}))
        again = replace(again, shard=1, shards=1) if whole_suite else again
        self.files.start_afresh()
        self.running.listener.output(job, f"ci-bot: {activity}.")
        repeated, failure = _RepeatedJob(self.running, again, activity, variables, wrap), None
        try:
            if job.shards > 1 or job.recipe.retries:
                # These keys gave the first run the pytest plugin and its variables, even where this run lacks them.
                run_attempts(repeated, {})
            else:
                run_test.run(repeated)
            if job.shards == 1 and repeated.result.ran_no_test and not self.running.result.ran_no_test:
                failure = JobFailed(Problem("no test ran this time. See the log for why they were skipped."))
        except JobFailed as error:
            failure = error
        return RepeatOutcome(failure, repeated.result.failed_tests, repeated.script_status is None, repeated.tests_run)


class _RepeatedJob(RunningJob):
    """It shares the job's folders, clock and allocation. What a step adds to its result never reaches the job's."""

    def __init__(
        self, first: RunningJob, job: Job, activity: str, variables: Mapping[str, str], wrap: Callable[[str], str]
    ) -> None:
        vars(self).update(vars(first))
        self.job, self._activity, self._variables, self._wrap = job, activity, variables, wrap
        self.tests_run = 0

    def announce(self, activity: str) -> None:
        super().announce(self._activity)

    def run_script(
        self, name: str, script: str, *, variables: dict[str, str] | None = None, **options: Any
    ) -> list[Problem]:
        return super().run_script(
            name, self._wrap(script), variables={**(variables or {}), **self._variables}, **options
        )
