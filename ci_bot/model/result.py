"""A job result: the file in which a job describes itself.

It only adds detail to what the bot shows. GitHub's own record of the job decides the gate.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from ci_bot.model.image import GpuImage, Problem
from ci_bot.model.launches import LaunchSummary
from ci_bot.model.timing import KernelTime, Timing

#: Why a job failed, if its own code is not the cause: the runner is at fault, or the build that it needs failed.
Fault = Literal["runner", "build failed"]

#: A result lists at most this many failed tests, so a list of this length may be incomplete.
MAX_FAILED_TESTS = 1000


@dataclass(frozen=True)
class FailedTest:
    """One test case that failed, and its message."""

    name: str
    message: str
    #: A hash for each of the test's failures, which is the same for the same failure in another run.
    signatures: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class QuarantinedTest:
    """A test of the policy's `quarantine` that ran, and how it ended."""

    name: str
    #: The policy's reason for the quarantine.
    reason: str
    passed: bool
    message: str = ""


@dataclass(frozen=True)
class CompileTime:
    """How long one source took to compile for one architecture."""

    source: str
    arch: str
    seconds: float
    cached: bool = False


@dataclass(frozen=True)
class JobResult:
    """What came of a job: whether it passed, what it built, and what went wrong.

    This is the last of a job's three shapes. `JobDefinition` is what the matrix asks for, and `Job` is what a runner is
    handed.
    """

    job_id: str
    fingerprint: str
    state: Literal["passed", "failed", "cancelled"]
    #: The errors that failed the job. For a compile, these are the first error of each file that failed.
    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    #: Remarks that are not faults, such as that a source was compiled by nvcc in place of NVRTC.
    notes: tuple[str, ...] = ()
    fault: Fault | None = None
    runner_name: str = ""
    #: Under a `launcher`, the cluster's node that the job got, and how long it waited for that.
    node: str = ""
    queued_seconds: float = 0
    images: tuple[GpuImage, ...] = ()
    #: How many cubins were compiled, and how many came from the compile cache.
    compiled: int = 0
    cached: int = 0
    failed_tests: tuple[FailedTest, ...] = ()
    #: The end of the output of the command that failed.
    log_tail: str = ""
    #: These are recorded only under `--dump compile_times`.
    compile_times: tuple[CompileTime, ...] = ()
    #: True if the job passed although its `test` ran no test. Either every test was skipped, or there was none and
    #: `if_no_tests` allows that.
    ran_no_test: bool = False
    #: How many JUnit reports the test left.
    junit_reports: int = 0
    #: How many of the target's `retries` the job used.
    retries: int = 0
    #: The tests that failed and then passed in a retry, each with the message of its failure.
    flaky_tests: tuple[FailedTest, ...] = ()
    quarantined_tests: tuple[QuarantinedTest, ...] = ()
    #: What its test launched, under `record_launches`.
    launches: LaunchSummary | None = None
    #: The digest of the loaded bytes of its outputs. Only a job that has passed, and that another one needs, has one.
    loaded_digest: str = ""
    #: What its `bench` measured.
    timing: Timing | None = None
    #: The kernels that took its test the longest. These are recorded only under `--dump kernel_times`.
    kernel_times: tuple[KernelTime, ...] = ()

    @property
    def machine(self) -> str:
        """Where the job ran, for the message of a runner fault."""
        return f"{self.runner_name}, node {self.node}" if self.node else self.runner_name

    @property
    def uncompiled(self) -> list[str]:
        """The sources that failed to compile."""
        return list(dict.fromkeys(problem.source for problem in self.problems if problem.source))

    def masked(self, mask: Callable[[str], str]) -> "JobResult":
        """A copy with the secrets hidden in its problems, warnings and notes.

        Logs and failed tests are not masked here. They are masked as they are read, before they are shortened, because
        half of a secret would not be recognized.
        """
        problems, warnings = (
            tuple(replace(each, message=mask(each.message), path=mask(each.path)) for each in some)
            for some in (self.problems, self.warnings)
        )
        return replace(self, problems=problems, warnings=warnings, notes=tuple(map(mask, self.notes)))
