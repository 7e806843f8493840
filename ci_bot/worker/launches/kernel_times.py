"""Lists the GPU time of each kernel that a test launched, for `--dump kernel_times`."""

from collections.abc import Mapping

from ci_bot.model.timing import KernelTime
from ci_bot.worker.launches.records import LaunchRecord, ShapeTimes


def kernel_times(record: LaunchRecord, readable: Mapping[str, str]) -> list[KernelTime]:
    """A row for each kernel and shape, the longest first. Warm-up counts here, as the test has to wait for it too."""
    total = sum(times.total_ns for tally in record.kernels.values() for times in tally.times.values())
    rows = [
        KernelTime(
            kernel=readable[name],
            launches=launches,
            total_ns=(nanoseconds := tally.times.get(shape, ShapeTimes()).total_ns),
            share=nanoseconds / total if total else 0,
            grid=shape.grid,
            block=shape.block,
            registers=shape.registers,
            shared_bytes=shape.static_shared_bytes + shape.dynamic_shared_bytes,
        )
        for name, tally in record.kernels.items()
        for shape, launches in tally.shapes.items()
    ]
    return sorted(rows, key=lambda row: (-row.total_ns, row.kernel))
