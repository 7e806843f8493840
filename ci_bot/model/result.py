"""What a job says about itself, in its result file. It adds detail, and never decides whether the gate passes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from ci_bot.model.image import GpuImage, Problem

#: Why a job failed, where the code under test is not the cause.
Fault = Literal["runner", "build failed"]

#: A result lists no more, so a list of this length may be cut.
MAX_FAILED_TESTS = 1000


@dataclass(frozen=True)
class FailedTest:
    name: str
    message: str


@dataclass(frozen=True)
class CompileTime:
    source: str
    arch: str
    seconds: float
    cached: bool = False


@dataclass(frozen=True)
class JobResult:
    job_id: str
    fingerprint: str
    state: Literal["passed", "failed", "cancelled"]
    #: What failed the job; for a compile, each failing file's first error.
    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    #: Things to know that are not wrong, such as a source that went to nvcc.
    notes: tuple[str, ...] = ()
    fault: Fault | None = None
    runner_name: str = ""
    images: tuple[GpuImage, ...] = ()
    compiled: int = 0
    cached: int = 0
    failed_tests: tuple[FailedTest, ...] = ()
    #: The end of the output of the command that failed.
    log_tail: str = ""
    #: Filled under `--dump compile_times`.
    compile_times: tuple[CompileTime, ...] = ()
    #: The job passed, and its `test` ran no test: all were skipped, or `if_no_tests` allows that there is none.
    ran_no_test: bool = False

    @property
    def uncompiled(self) -> list[str]:
        """The sources that failed to compile."""
        return list(dict.fromkeys(problem.source for problem in self.problems if problem.source))

    def masked(self, mask: Callable[[str], str]) -> "JobResult":
        """With no secret in its messages. Logs and failed tests are masked as they are read, before they are cut."""
        problems, warnings = (
            tuple(replace(each, message=mask(each.message), path=mask(each.path)) for each in some)
            for some in (self.problems, self.warnings)
        )
        return replace(self, problems=problems, warnings=warnings, notes=tuple(map(mask, self.notes)))
