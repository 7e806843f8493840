"""What one status of one commit requires: all that the verdict and the comment need to know of its jobs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Self

from ci_bot.errors import InputError, quoted, suggestion
from ci_bot.model.job import Job


@dataclass(frozen=True)
class Item:
    id: str
    fingerprint: str
    target: str
    #: `sm_90a`, or empty under `per_arch: false`.
    arch: str = ""
    axis_values: tuple[str, ...] = ()
    #: The id of the job that it needs.
    needs: str = ""
    uses_gpu: bool = False
    #: Its runner has GPUs, which wait while it runs, whether or not it uses them.
    holds_gpu: bool = False
    untested: bool = False
    #: The job runs its target's `test`.
    tests: bool = False

    @classmethod
    def of(cls, job: Job) -> Self:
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
            tests=bool(job.recipe.test),
        )


@dataclass(frozen=True)
class MatrixChanges:
    """What a change does to the required jobs of its merge base, by id."""

    added: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    redefined: tuple[str, ...] = ()


@dataclass(frozen=True)
class Checklist:
    items: tuple[Item, ...] = ()
    changes: MatrixChanges = field(default_factory=MatrixChanges)
    #: The matrix's tier that it comes from; None for the required list.
    tier: str | None = None
    #: About the matrix itself, each with its file and line.
    warnings: tuple[str, ...] = ()

    def named(self, patterns: Iterable[str]) -> set[str]:
        return {item.id for pattern in patterns for item in self.items if is_named(pattern, item)}

    def waived_by(self, patterns: Iterable[str]) -> list[str]:
        """The jobs that the patterns name, and the jobs that need those."""
        named = self.named(patterns)
        return [item.id for item in self.items if item.id in named or item.needs in named]


def is_named(pattern: str, job: Item | Job) -> bool:
    """A pattern of `--stage-list` is a glob over job ids, or a target's name."""
    return pattern == job.target or fnmatchcase(job.id, pattern)


def check_names(patterns: Iterable[str], jobs: Sequence[Job]) -> None:
    for pattern in patterns:
        if not any(is_named(pattern, job) for job in jobs):
            raise InputError(f"{quoted(pattern)} matches no job. {suggestion(pattern, [job.id for job in jobs])}")
