"""The jobs that one status of one commit requires, cut down to what the verdict and the comment need to know."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Annotated, Self

from ci_bot.errors import InputError, quoted, suggestion
from ci_bot.model.arch import Arch
from ci_bot.model.job import BASE_SUFFIX, Job
from ci_bot.model.shards import split_id
from ci_bot.model.wire import also_read_from


@dataclass(frozen=True)
class RequiredJob:
    """A small view of a `Job`. Hundreds of them must fit into the output that `plan` hands to `report`."""

    id: str
    fingerprint: str
    target: str
    #: Such as `sm_90a`. It is empty under `per_arch: false`.
    arch: str = ""
    axis_values: tuple[str, ...] = ()
    #: The id of the job whose outputs this one tests.
    needs: str = ""
    uses_gpu: bool = False
    #: Its runner has GPUs. No other job can have them while this one runs, whether or not it uses them.
    holds_gpu: bool = False
    #: Its target has a `test`, which is left out because of `--skip-test` or `if_no_gpu: build`.
    untested: bool = False
    #: The job runs its target's `test`.
    tests: bool = False
    #: How many jobs share the tests, this one included.
    shards: int = 1
    #: The job is shown, and its results are kept track of, but it does not decide the status.
    is_advisory: bool = False
    #: Its `test` runs under `record_launches`.
    records_launches: bool = False
    #: It has `bench`. If it `is_as_on_base`, the change cannot affect it, so it neither runs nor decides the status.
    is_bench: bool = False
    is_as_on_base: bool = False

    @property
    def builds_base(self) -> bool:
        """Whether it only builds the base for a benchmark."""
        return self.id.endswith(BASE_SUFFIX)

    @property
    def whole_id(self) -> str:
        """The id that all the shards of this job share."""
        return split_id(self.id)[0] if self.shards > 1 else self.id

    @classmethod
    def of(cls, job: Job) -> Self:
        tests = bool(job.recipe.test) and not job.base_commit
        return cls(
            id=job.id,
            fingerprint=job.fingerprint,
            target=job.target,
            arch=job.archs[0].sm if job.per_arch else "",
            axis_values=tuple(job.axes.values()),
            needs=job.needs.id if job.needs else "",
            uses_gpu=job.gpus > 0,
            holds_gpu=job.runner.arch is not None,
            untested=job.untested,
            tests=tests,
            shards=1 if job.base_commit else job.shards,
            is_advisory=job.is_advisory,
            records_launches=tests and job.recipe.record_launches,
            is_bench=bool(job.recipe.bench),
            is_as_on_base=job.is_as_on_base,
        )


@dataclass(frozen=True)
class MatrixChanges:
    """The whole ids of the jobs that a change adds, drops or redefines, compared with its merge base."""

    added: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    redefined: tuple[str, ...] = ()


@dataclass(frozen=True)
class RequiredJobs:
    """The jobs of one status. It is green when all that are not advisory have passed."""

    jobs: Annotated[tuple[RequiredJob, ...], also_read_from("items")] = ()
    changes: MatrixChanges = field(default_factory=MatrixChanges)
    #: The tier whose arch list gave these jobs. None stands for the matrix's own list, which the gate requires.
    tier: str | None = None
    #: Warnings about the matrix itself, each with its file and line.
    warnings: tuple[str, ...] = ()
    #: The arch list, which recorded launches are held to. It is empty if no job records its launches.
    archs: tuple[Arch, ...] = ()

    @property
    def deciding(self) -> list[RequiredJob]:
        """The jobs that must pass."""
        return [job for job in self.jobs if not (job.is_advisory or job.is_as_on_base)]

    def waived_by(self, patterns: Iterable[str]) -> list[str]:
        """The ids of the jobs that the patterns name, and of the jobs that need those."""
        named = {job.id for pattern in patterns for job in self.jobs if is_named(pattern, job)}
        return [job.id for job in self.jobs if job.id in named or job.needs in named]


def is_named(pattern: str, job: RequiredJob | Job) -> bool:
    """Whether a pattern of `--stage-list` means this job. A pattern is a glob over job ids, or a target's name.

    A pattern that matches a whole id, such as `*-sm_80`, means all of that job's shards. No pattern means a build of
    the base, which starts only for the benchmarks that need it.
    """
    if job.id.endswith(BASE_SUFFIX):
        return False
    return pattern == job.target or fnmatchcase(job.id, pattern) or fnmatchcase(job.whole_id, pattern)


def check_names(patterns: Iterable[str], jobs: Sequence[Job]) -> None:
    """Refuses a pattern that names no job, since it is probably misspelt."""
    for pattern in patterns:
        if not any(is_named(pattern, job) for job in jobs):
            ids = [job.id for job in jobs if not job.base_commit]
            raise InputError(f"{quoted(pattern)} matches no job. {suggestion(pattern, ids)}")
