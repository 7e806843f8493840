"""A job: one target, for one architecture and one value of each axis, on one runner."""

from dataclasses import dataclass, field
from typing import Literal

from ci_bot.model.arch import Arch
from ci_bot.model.bytes_key import BytesCheck
from ci_bot.model.recipe import CompilerName, Recipe
from ci_bot.model.runner import Runner
from ci_bot.model.shards import split_id

#: GitHub allows this many jobs in one `strategy.matrix`, and each stage of a pipeline is one of those.
MAX_JOBS_IN_A_STAGE = 256
FINGERPRINT_DIGITS = 32
#: This ends the id of a job that builds the base for a benchmark. No id that a matrix gives has an `@`.
BASE_SUFFIX = "@base"


@dataclass(frozen=True)
class BuildOptions:
    """Changes to a build that a comment's flags ask for, or the environment of `ci-bot build`.

    `ci_bot.options` lists the options that `dump`, `enable` and `disable` can hold.
    """

    compiler: CompilerName | None = None
    #: Each of these three maps the name of a chosen option to its arguments.
    dump: dict[str, tuple[str, ...]] = field(default_factory=dict)
    enable: dict[str, tuple[str, ...]] = field(default_factory=dict)
    disable: dict[str, tuple[str, ...]] = field(default_factory=dict)
    skip_test: bool = False
    detailed_log: bool = False

    @property
    def is_experiment(self) -> bool:
        """Whether these options change the build or skip its test, so that the job does not count toward the gate."""
        return bool(self.compiler or self.enable or self.disable or self.skip_test)


@dataclass(frozen=True)
class NeededJob:
    """The job whose outputs another one tests."""

    id: str
    fingerprint: str
    #: If it is set, the outputs that arrive must have this digest, because the job's record will say that they had.
    loaded_digest: str = ""


@dataclass(frozen=True)
class Baseline:
    """What a job with `bench` is timed against."""

    #: The base's build. If the change leaves that build's inputs alone, it is one of the change's own jobs.
    build: NeededJob | None = None
    commit: str = ""
    #: The base has this very job, with the same keys and inputs.
    has_same_benchmark: bool = False
    #: Without a `build`, this says why. `is_broken` means that the base may have one, but it cannot be made.
    why_none: str = ""
    is_broken: bool = False


@dataclass(frozen=True)
class Job:
    """A job as a runner is handed it, with all that the runner needs to know.

    This is the second of a job's three shapes. `JobDefinition` is what the matrix asks for, and `JobResult` is what
    came of it.
    """

    id: str
    target: str
    #: One architecture, or all of the target's under `per_arch: false`.
    archs: tuple[Arch, ...]
    #: What the job does, with each `${AXIS}` filled in. It has no `test` if the job goes without one, under
    #: `if_no_gpu: build` or `--skip-test`.
    recipe: Recipe
    runner: Runner
    per_arch: bool = True
    #: The job's value on each of its target's axes, such as {"CUDA": "cu130"}.
    axes: dict[str, str] = field(default_factory=dict)
    #: How many GPUs the job must find on its runner.
    gpus: int = 0
    #: True if the target has a test, but this job goes without it.
    untested: bool = False
    needs: NeededJob | None = None
    #: Only a job with `bench` has one.
    baseline: Baseline | None = None
    #: If this is set, the job builds this commit, which is the base, and not the commit of its pipeline.
    base_commit: str = ""
    #: Another job needs this one's outputs, so this one works out the digest of their loaded bytes.
    is_needed: bool = False
    #: It belongs to a scheduled build, which reads no cache of `command`'s compiles.
    is_scheduled: bool = False
    #: Under `shards`, which of them this job is, from 1, and how many there are.
    shard: int = 1
    shards: int = 1
    #: Its target has `required: false`, so it neither decides a status nor cancels other jobs.
    is_advisory: bool = False

    #: The policy's quarantine: patterns for the tests whose failure fails nothing, each with its reason.
    quarantine: dict[str, str] = field(default_factory=dict)

    #: The matrix's `ignore` patterns. Files that they match are never inputs.
    ignore: tuple[str, ...] = ()
    #: The path of the matrix file, which is never an input either.
    matrix_file: str = ""
    #: The policy's `epoch`. It is part of the fingerprint, so changing it stops older results from being reused.
    epoch: str = "1"
    options: BuildOptions = field(default_factory=BuildOptions)
    #: Under `ci-bot local`, a hash of what else on this machine can change the result, such as its variables.
    circumstances: str = ""
    #: A hash of all that the result depends on. It is empty under `ci-bot build`, which has no gate.
    fingerprint: str = ""
    #: Why no runner can take the job, or empty if one can. The gate still requires such a job, so it can be waived, but
    #: it cannot be started.
    no_runner: str = ""
    #: The secrets that are not for this job. Its commands do not inherit them, even if the machine has them.
    withheld_secrets: tuple[str, ...] = ()
    #: How long the job may wait in a cluster's queue. It is 0 unless the job `uses_launcher`.
    queue_timeout_minutes: float = 0

    @property
    def uses_launcher(self) -> bool:
        """Whether a part of the job runs on a cluster's node. A job that only builds stays on the runner."""
        return bool(self.runner.launcher and (self.recipe.test or self.gpus))

    @property
    def dumps_kernel_times(self) -> bool:
        return "kernel_times" in self.options.dump and self.gpus > 0

    @property
    def whole_id(self) -> str:
        """The id that all the shards of this job share."""
        return split_id(self.id)[0] if self.shards > 1 and not self.base_commit else self.id

    @property
    def matrix_id(self) -> str:
        """The id that the job has on the commit that it builds. Its fingerprint and its manifest have this one."""
        return self.id.removesuffix(BASE_SUFFIX)

    @property
    def base_build(self) -> NeededJob | None:
        return self.baseline.build if self.baseline else None

    @property
    def is_as_on_base(self) -> bool:
        """Whether it is a benchmark that the change cannot affect, as neither it nor its build has changed."""
        base, own = self.base_build, self.needs
        is_same_build = base is not None and own is not None and base.fingerprint == own.fingerprint
        return is_same_build and self.baseline is not None and self.baseline.has_same_benchmark

    @property
    def stage(self) -> Literal["build", "test"]:
        """The half of the pipeline that the job runs in. A job that needs another waits for the second half."""
        return "test" if self.needs else "build"


@dataclass(frozen=True)
class JobAssignment:
    """What the workflow's `plan` sends to the runner that takes a job: the job, and two facts about its pipeline."""

    job: Job
    fail_fast: bool
    is_fork: bool


@dataclass(frozen=True)
class JobStart:
    """A job that a pipeline is going to start."""

    job: Job
    #: The earlier run that holds the outputs which this job needs. None if it needs none, or if this run builds them.
    needs_run: int | None = None
    #: It is set for a test whose result can count wherever it tests the same bytes.
    bytes_check: BytesCheck | None = None
    #: As `needs_run`, for the outputs of a benchmark's baseline.
    base_run: int | None = None
