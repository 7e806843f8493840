"""The kernel diff of many jobs as one table. It informs, and never moves the gate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from ci_bot.binaries.demangle import demangle
from ci_bot.binaries.diff import ArchDiff, diff_kernels
from ci_bot.model.image import GpuImage, Kernel
from ci_bot.model.result import JobResult
from ci_bot.render.report import CommitReport

FIGURES = {
    "registers": "Registers",
    "spill_bytes": "Spills",
    "stack_bytes": "Stack",
    "shared_bytes": "Shared",
    "code_bytes": "Code",
}


@dataclass(frozen=True)
class KernelRow:
    job: str
    arch: str
    name: str
    before: Kernel | None
    after: Kernel | None

    @property
    def change(self) -> str:
        return "changed" if self.before and self.after else "added" if self.after else "removed"

    @property
    def figures(self) -> list[str]:
        """One for each of `FIGURES`: `32 → 40`, or one number where there is only one."""
        pairs = [[getattr(kernel, figure, None) for kernel in (self.before, self.after)] for figure in FIGURES]
        return [" → ".join(dict.fromkeys(str(value) for value in pair if value is not None)) or "-" for pair in pairs]


@dataclass
class ArchTally:
    identical: int = 0
    changed: int = 0
    added: int = 0
    removed: int = 0


@dataclass
class KernelReport:
    tallies: dict[str, ArchTally] = field(default_factory=dict)
    #: The changed kernels, worst first; then those added and removed.
    rows: list[KernelRow] = field(default_factory=list)
    #: Jobs that have kernels, and no figures from the base to hold them against.
    without_base: list[str] = field(default_factory=list)


def kernel_report(
    pairs: Iterable[tuple[str, Sequence[GpuImage] | None, Sequence[GpuImage]]], shown: int | None = None
) -> KernelReport:
    """From each job's id, its images on the base if they are known, and its images now.

    Only the first `shown` rows get their names demangled.
    """
    report, diffs = KernelReport(), list[tuple[str, ArchDiff]]()
    for job, before, after in pairs:
        if before is None:
            report.without_base.append(job)
        else:
            diffs += [(job, diff) for diff in diff_kernels(before, after)]
    for _, diff in diffs:
        tally = report.tallies.setdefault(diff.arch, ArchTally())
        tally.identical += diff.identical
        tally.changed += len(diff.changed)
        tally.added += len(diff.added)
        tally.removed += len(diff.removed)
    changes = [(job, diff.arch, change) for job, diff in diffs for change in diff.changed]
    changes.sort(key=lambda each: each[2].badness, reverse=True)
    rows = [KernelRow(job, arch, change.name, change.before, change.after) for job, arch, change in changes]
    rows += [KernelRow(job, diff.arch, kernel.name, None, kernel) for job, diff in diffs for kernel in diff.added]
    rows += [KernelRow(job, diff.arch, kernel.name, kernel, None) for job, diff in diffs for kernel in diff.removed]
    names = demangle(row.name for row in rows[:shown])
    report.rows = [replace(row, name=names[row.name]) for row in rows[:shown]] + rows[shown or len(rows) :]
    return report


def has_figures(result: JobResult) -> bool:
    """A job that failed to compile lacks some of its cubins, which would pass for kernels that were removed."""
    return bool(result.images) and not result.uncompiled


def board_kernels(board: CommitReport, shown: int) -> KernelReport:
    added = board.standings[0].checklist.changes.added
    pairs: list[tuple[str, Sequence[GpuImage] | None, Sequence[GpuImage]]] = []
    for line in board.lines:
        if line.result and has_figures(line.result):
            is_as_on_base = line.base and line.base.fingerprint == line.item.fingerprint
            base = line.result if is_as_on_base else board.result_of(line.base)
            before = () if line.item.id in added else base.images if base and has_figures(base) else None
            pairs.append((line.item.id, before, line.result.images))
    return kernel_report(pairs, shown)
