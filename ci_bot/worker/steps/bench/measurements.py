"""All that a job has measured so far, with the base's kernels under the names that the change gives them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from ci_bot.binaries.demangle import demangle, stable_name
from ci_bot.binaries.kernel_names import name_without_parameters, short_name
from ci_bot.model.image import Kernel
from ci_bot.worker.launches.records import LaunchRecord
from ci_bot.worker.launches.summary import is_library_kernel
from ci_bot.worker.steps.bench.series import SIDES, ComparedShape, RunTimes, ShapeTime, Side, TimedRun

#: By stable name, the kernels of one side's build.
BuiltKernels = Mapping[str, Sequence[Kernel]]


@dataclass(frozen=True)
class Measurements:
    """Kernels go by their stable names."""

    times: RunTimes
    readable: Mapping[str, str]
    #: What is known of each side's kernels. Of one that is not the build's, that is only its registers.
    figures: Mapping[tuple[Side, str], Kernel]

    @property
    def changed(self) -> set[str]:
        """The kernels of the builds whose machine code is not the same on both sides."""
        return {name for (_, name), kernel in self.figures.items() if kernel.code_hash}.difference(self.times.identical)

    @classmethod
    def of(
        cls,
        records: Sequence[tuple[Side, LaunchRecord]],
        built: Mapping[Side, BuiltKernels],
        *,
        may_run_for_a_time: bool,
    ) -> "Measurements":
        figures = dict[tuple[Side, str], Kernel]()
        for side, record in records:
            for name, tally in record.kernels.items():
                launched = Kernel(name, registers=max(shape.registers for shape in tally.shapes))
                kernels = built[side].get(stable_name(name), [launched])
                figures[side, stable_name(name)] = max(kernels, key=lambda kernel: kernel.registers or 0)
        readable = demangle(name for _, name in figures)
        base, change = ({name for own, name in figures if own == side} for side in SIDES)
        renamed = new_names(base - change, change - base, readable)
        runs = [TimedRun(side, _times_in(record, renamed)) for side, record in records]
        return cls(
            RunTimes(runs, {name for name in base & change if _is_identical(name, built)}, may_run_for_a_time),
            readable,
            {(side, renamed.get(name, name)): kernel for (side, name), kernel in figures.items()},
        )


def new_names(removed: Collection[str], added: Collection[str], readable: Mapping[str, str]) -> dict[str, str]:
    """Finds the kernels that only have other parameters or template arguments, where just one can be meant.

    A library has one template for many purposes, so its kernels are not paired.
    """
    renamed: dict[str, str] = {}
    for plain in (name_without_parameters, short_name):
        old, new = (
            {name: plain(readable[name]) for name in names if not is_library_kernel(name)}
            for names in (set(removed) - renamed.keys(), set(added) - set(renamed.values()))
        )
        uses, by_plain = Counter([*old.values(), *new.values()]), {text: name for name, text in new.items()}
        renamed |= {name: by_plain[text] for name, text in old.items() if uses[text] == 2 and text in by_plain}
    return renamed


def _is_identical(name: str, built: Mapping[Side, BuiltKernels]) -> bool:
    """A kernel that is compiled during the run may have changed, unless it is a library's."""
    base, change = ({kernel.code_hash for kernel in kernels.get(name, ())} for kernels in built.values())
    return base == change and (bool(base) or is_library_kernel(name))


def _times_in(record: LaunchRecord, renamed: Mapping[str, str]) -> dict[str, dict[ComparedShape, ShapeTime]]:
    kernels = defaultdict[str, dict[ComparedShape, ShapeTime]](dict)
    for name, tally in record.kernels.items():
        shapes = kernels[renamed.get(stable_name(name), stable_name(name))]
        for shape, launches in tally.shapes.items():
            key = ComparedShape(shape.grid, shape.block, shape.cluster, shape.dynamic_shared_bytes)
            times = tally.times[shape]
            own = ShapeTime(launches, times.warm_ns / times.timed, max(times.warm_squares / times.warm_ns, 1))
            # Static kernels of several files can share a stable name, and then count as one.
            shapes[key] = _together(shapes[key], own) if key in shapes else own
    return dict(kernels)


def _together(*times: ShapeTime) -> ShapeTime:
    counts, sums = [each.launches for each in times], [each.launches * each.mean_ns for each in times]
    return ShapeTime(sum(counts), sum(sums) / sum(counts), fmean([each.weighed_mean_ns for each in times], sums))
