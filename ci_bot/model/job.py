"""A job: one target, for one architecture and one value of each axis, on one runner."""

from dataclasses import dataclass, field
from typing import Literal

from ci_bot.model.arch import Arch
from ci_bot.model.recipe import Compiler, Recipe
from ci_bot.model.runner import Runner

#: GitHub's limit on a job matrix.
MAX_JOBS_IN_A_STAGE = 256
FINGERPRINT_DIGITS = 32


@dataclass(frozen=True)
class BuildOptions:
    """What a comment's flags, or the environment of `ci-bot build`, change. `ci_bot.options` defines the names."""

    compiler: Compiler | None = None
    #: Each maps an option's name to its arguments.
    dump: dict[str, tuple[str, ...]] = field(default_factory=dict)
    enable: dict[str, tuple[str, ...]] = field(default_factory=dict)
    disable: dict[str, tuple[str, ...]] = field(default_factory=dict)
    skip_test: bool = False
    detailed_log: bool = False

    @property
    def is_experiment(self) -> bool:
        """Whether the job is no longer the one that the gate requires."""
        return bool(self.compiler or self.enable or self.disable or self.skip_test)


@dataclass(frozen=True)
class NeededJob:
    """The job whose outputs another one tests."""

    id: str
    fingerprint: str


@dataclass(frozen=True)
class Job:
    id: str
    target: str
    #: One entry, or under `per_arch: false` the whole list.
    archs: tuple[Arch, ...]
    #: With the axes filled in, and without its test under `if_no_gpu: build` or `--skip-test`.
    recipe: Recipe
    runner: Runner
    per_arch: bool = True
    axes: dict[str, str] = field(default_factory=dict)
    #: The GPUs that the job must find on its runner.
    gpus: int = 0
    #: The target has a test, and this job goes without it.
    untested: bool = False
    needs: NeededJob | None = None
    #: Patterns that are never inputs: the matrix's `ignore`.
    ignore: tuple[str, ...] = ()
    #: The matrix's own path, which is no input either.
    matrix_file: str = ""
    epoch: str = "1"
    options: BuildOptions = field(default_factory=BuildOptions)
    #: Under `ci-bot local`, a digest of what the machine adds to the job's inputs, such as its variables.
    circumstances: str = ""
    #: Empty under `ci-bot build`, which has no gate.
    fingerprint: str = ""
    #: Why no runner can take it. Such a job is still required: it can be waived, but not started.
    no_runner: str = ""

    @property
    def stage(self) -> Literal["build", "test"]:
        return "test" if self.needs else "build"


@dataclass(frozen=True)
class JobAssignment:
    """What `plan` tells the runner that takes a job."""

    job: Job
    fail_fast: bool
    is_fork: bool


@dataclass(frozen=True)
class JobStart:
    """A job that a pipeline is going to start."""

    job: Job
    #: The earlier run that holds the outputs which this job needs. None if it needs none, or if this run builds them.
    needs_run: int | None = None
