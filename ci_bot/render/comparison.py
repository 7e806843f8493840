"""Compares a job's failure with the failure of the same job on the base.

The comment offers a waiver for a failure that the base has too. So two failures count as the same only if nothing in
the new one goes beyond the old.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from ci_bot.model.gist import gist, lines_of_failure
from ci_bot.model.result import MAX_FAILED_TESTS, FailedTest, JobResult

Novelty = Literal["new", "fails in another way on the base", "on the base too"]


def as_one_result(shards: Sequence[JobResult]) -> JobResult:
    """All that went wrong in several shards of a job, as if it had happened in one."""
    return replace(
        shards[0],
        problems=tuple(problem for shard in shards for problem in shard.problems),
        failed_tests=tuple(test for shard in shards for test in shard.failed_tests),
        log_tail="\n".join(shard.log_tail for shard in shards),
        junit_reports=max(shard.junit_reports for shard in shards),
    )


def has_new_error(own: JobResult, base: JobResult) -> bool:
    """Whether a file has a compile error that it did not have on the base. An error that has only moved is not new."""
    own_errors, base_errors = (
        {(problem.source, problem.path, gist(problem.message)) for problem in result.problems if problem.source}
        for result in (own, base)
    )
    return not own_errors <= base_errors


def compare_tests(own: Sequence[FailedTest], base: Sequence[FailedTest]) -> dict[str, Novelty]:
    """By name, how each of the job's failed tests compares with the base's."""
    # An earlier version of the bot wrote no signatures, and then the messages are all there is to compare.
    by_signature = all(test.signatures for test in (*own, *base))
    before = _failures_by_name(base, by_signature=by_signature)
    novelties: dict[str, Novelty] = {}
    for name, failures in _failures_by_name(own, by_signature=by_signature).items():
        if name not in before:
            novelties[name] = "new"
        else:
            novelties[name] = "on the base too" if failures <= before[name] else "fails in another way on the base"
    return novelties


def _failures_by_name(tests: Sequence[FailedTest], *, by_signature: bool) -> dict[str, Counter[str]]:
    failures: dict[str, Counter[str]] = {}
    for test in tests:
        failures.setdefault(test.name, Counter()).update(test.signatures if by_signature else [gist(test.message)])
    return failures


def says_no_more_than(own: JobResult, base: JobResult) -> bool:
    """Whether the base also has all that went wrong beside compile errors and named tests, such as a timeout."""
    own_problems, base_problems = ({each for each in result.problems if not each.source} for result in (own, base))
    if not own_problems <= base_problems or len(own.failed_tests) >= MAX_FAILED_TESTS:
        return False
    # A test program that crashes leaves no report, so its failure has no name to compare.
    if own.junit_reports < base.junit_reports:
        return False
    if own.failed_tests or own.uncompiled:
        return True
    own_lines, base_lines = (set(map(gist, lines_of_failure(result.log_tail))) for result in (own, base))
    return own_lines <= base_lines
