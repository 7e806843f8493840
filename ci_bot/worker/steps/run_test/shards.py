"""Judges a job as one of several shards: whether it may be empty, and whether its tests were split at all."""

from collections.abc import Callable

from ci_bot.model.job import Job
from ci_bot.worker.steps.run_test.calls import SeenAttempt
from ci_bot.worker.steps.run_test.once import CommandOutcome

_OWN_SPLIT = "Split them in the command by CI_BOT_SHARD and CI_BOT_SHARDS"


def is_empty_shard(job: Job, outcome: CommandOutcome, attempt: SeenAttempt) -> bool:
    """Whether the job found no test only because the other shards have them all.

    The pytest plugin knows that. For other test runners the first shard answers for the suite: it must find a test.
    """
    tally = outcome.junit if outcome.junit.files else outcome.printed
    found_none = tally.tests == 0 or (outcome.printed.ctest_found_none and not tally.tests)
    if job.shards == 1:
        return False
    pytests = attempt.calls_of("pytest")
    if any(call.had_more_tests for call in pytests) and not outcome.printed.ctest_found_none:
        # A file that skips itself when it is imported shows as a skipped test in every shard.
        has_a_test = any(call.cases for call in attempt.calls if call.runner != "junit")
        return found_none or (tally.tests == tally.skipped and not has_a_test)
    return found_none and job.shard > 1


def why_not_split(
    outcome: CommandOutcome, attempt: SeenAttempt, ran_googletest: bool, some_file_names_the_shard: Callable[[], bool]
) -> str:
    """A warning for a command that runs more than its share of the tests. It is empty if nothing shows that."""
    if outcome.printed.pytest_calls and not attempt.calls_of("pytest"):
        return (
            "pytest did not load the bot's plugin, so every shard runs all its tests. Keep the job's variables for it, "
            "and where a script sets PYTHONPATH, add to it: PYTHONPATH=src:$PYTHONPATH."
        )
    if attempt.calls_of("ctest"):
        return (
            "CTest ignores `shards`, so every shard starts all its tests, and only a googletest program splits those "
            "within it. Add to ctest: -I $CI_BOT_SHARD,,$CI_BOT_SHARDS."
        )
    if attempt.calls_of("pytest") or ran_googletest or some_file_names_the_shard():
        return ""
    return f"the test ignores `shards`, so every shard runs all its tests. {_OWN_SPLIT}, or remove `shards`."
