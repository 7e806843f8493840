"""Gathers the failures that failed no job: those that a retry overcame, and those of quarantined tests."""

from dataclasses import dataclass, field
from typing import Literal

from ci_bot.render.report import CommitReport

ToleratedKind = Literal["flaky", "flaky command", "quarantined and failed", "quarantined and passed"]


@dataclass(frozen=True)
class ToleratedTest:
    """One test that ended in the same way in several jobs. For a flaky command, no test is known by name."""

    kind: ToleratedKind
    name: str = ""
    message: str = field(default="", compare=False)
    #: The policy's reason for the quarantine.
    reason: str = field(default="", compare=False)


def tolerated_tests(report: CommitReport) -> list[tuple[ToleratedTest, list[str]]]:
    """Each test with the ids of its jobs. The flaky ones come first, because they are news."""
    jobs: dict[ToleratedTest, list[str]] = {}
    for row in report.rows:
        if not (result := row.result):
            continue
        tests = [ToleratedTest("flaky", test.name, test.message) for test in result.flaky_tests]
        if result.retries and result.state == "passed" and not tests:
            tests.append(ToleratedTest("flaky command"))
        for test in result.quarantined_tests:
            kind: ToleratedKind = "quarantined and passed" if test.passed else "quarantined and failed"
            tests.append(ToleratedTest(kind, test.name, test.message, test.reason))
        for each in tests:
            jobs.setdefault(each, []).append(row.job.id)
    return sorted(jobs.items(), key=lambda pair: (pair[0].kind, pair[0].name))
