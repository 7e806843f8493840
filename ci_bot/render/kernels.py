"""Joins the kernel diffs of many jobs into one table. It is for the reviewer, and never changes the gate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ci_bot.binaries.diff import ArchDiff, diff_kernels
from ci_bot.model.image import GpuImage, Kernel
from ci_bot.model.result import JobResult
from ci_bot.render.kernel_alerts import KernelAlert, merged, setbacks

FIGURES = {
    "registers": "Registers",
    "spill_bytes": "Spills",
    "stack_bytes": "Stack",
    "shared_bytes": "Shared",
    "code_bytes": "Code",
}


@dataclass(frozen=True)
class KernelRow:
    """One kernel that was changed, added or removed, in one job and for one architecture."""

    job: str
    arch: str
    name: str
    before: Kernel | None
    after: Kernel | None
    #: What got worse enough to be said above the grid, such as `starts to spill (40 bytes)`.
    setbacks: tuple[str, ...] = ()

    @property
    def change(self) -> str:
        return "changed" if self.before and self.after else "added" if self.after else "removed"

    @property
    def figures(self) -> list[str]:
        """A text for each of `FIGURES`, such as `32 → 40`. A figure that did not change is one number."""
        before, after = self.before, self.after
        if before and after and before.dynamic_shared is None:
            # An earlier release did not look for dynamic shared memory, so the kernel may have had it all along.
            before = replace(before, dynamic_shared=after.dynamic_shared)
        pairs = [[kernel and _figure(kernel, figure) for kernel in (before, after)] for figure in FIGURES]
        return [change_text(*pair) or "-" for pair in pairs]


@dataclass
class KernelChangeCounts:
    """How many kernels of one architecture stayed the same, and how many did not."""

    identical: int = 0
    changed: int = 0
    added: int = 0
    removed: int = 0


@dataclass
class KernelDiffReport:
    """What a change did to the kernels of all its jobs."""

    tallies: dict[str, KernelChangeCounts] = field(default_factory=dict)
    #: A row for each kernel with an alert, then the other changes, worst first, and then what was added or removed.
    rows: list[KernelRow] = field(default_factory=list)
    #: The jobs that have kernels, but no figures from the base to compare them with.
    without_base: list[str] = field(default_factory=list)

    @property
    def alerts(self) -> list[KernelAlert]:
        return merged((row.name, row.arch, row.setbacks) for row in self.rows if row.setbacks)

    def with_names(self, readable: Mapping[str, str]) -> "KernelDiffReport":
        """The report with readable C++ names in place of mangled ones, as far as `readable` has them."""
        return replace(self, rows=[replace(row, name=readable.get(row.name, row.name)) for row in self.rows])


def change_text(*figures: object) -> str:
    """Such as `32 → 40`. Equal figures are shown once, and one that is None is left out."""
    return " → ".join(dict.fromkeys(str(figure) for figure in figures if figure is not None))


def kernel_report(
    pairs: Iterable[tuple[str, Sequence[GpuImage] | None, Sequence[GpuImage]]],
) -> KernelDiffReport:
    """Each of `pairs` is a job's id, its images on the base if those are known, and its images now."""
    report, diffs = KernelDiffReport(), list[tuple[str, ArchDiff]]()
    for job, before, after in pairs:
        if before is None:
            report.without_base.append(job)
        else:
            diffs += [(job, diff) for diff in diff_kernels(before, after)]
    for _, diff in diffs:
        tally = report.tallies.setdefault(diff.arch, KernelChangeCounts())
        tally.identical += diff.identical
        tally.changed += len(diff.changed)
        tally.added += len(diff.added)
        tally.removed += len(diff.removed)
    changes = [(job, diff.arch, change) for job, diff in diffs for change in diff.changed]
    changes.sort(key=lambda each: each[2].badness, reverse=True)
    rows = _alerts_first(
        KernelRow(job, arch, each.name, each.before, each.after, setbacks(each.arch, each.before, each.after))
        for job, arch, each in changes
    )
    rows += [KernelRow(job, diff.arch, kernel.name, None, kernel) for job, diff in diffs for kernel in diff.added]
    rows += [KernelRow(job, diff.arch, kernel.name, kernel, None) for job, diff in diffs for kernel in diff.removed]
    report.rows = rows
    return report


def _alerts_first(rows: Iterable[KernelRow]) -> list[KernelRow]:
    """Moves one row of each kernel with an alert to the front, so that a table that is cut short still has it."""
    first, others = dict[str, KernelRow](), []
    for row in rows:
        if row.setbacks and row.name not in first:
            first[row.name] = row
        else:
            others.append(row)
    return [*first.values(), *others]


def _figure(kernel: Kernel, figure: str) -> object:
    return kernel.shared_text if figure == "shared_bytes" else getattr(kernel, figure)


def has_figures(result: JobResult) -> bool:
    """A job that failed to compile lacks some of its cubins, whose kernels would look as if they were removed."""
    return bool(result.images) and not result.uncompiled
