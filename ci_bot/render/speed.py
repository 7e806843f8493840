"""Lays out what each benchmark measured, beside what the kernel diff knows of the same kernels."""

from collections.abc import Mapping
from dataclasses import dataclass

from ci_bot.binaries.kernel_key import kernel_key
from ci_bot.model.image import Kernel
from ci_bot.model.result import JobResult
from ci_bot.model.timing import TimeRow, Timing
from ci_bot.render.kernels import change_text
from ci_bot.render.report import CommitReport, JobRow

#: A gain is marked if it is at least this large, and beyond its uncertainty.
_SMALLEST_GAIN = 0.01


@dataclass(frozen=True)
class SpeedLine:
    """One row of a benchmark's table. The texts hold only numbers and the bot's own words."""

    row: TimeRow
    ratio: str
    registers: str
    spills: str


@dataclass(frozen=True)
class SpeedTable:
    """One job with `bench`. The last of its lines is the total."""

    job: str
    timing: Timing
    lines: list[SpeedLine]

    @property
    def has_base(self) -> bool:
        return any(line.row.base_ns for line in self.lines)


def speed_tables(report: CommitReport) -> list[SpeedTable]:
    """The jobs that failed come first."""
    rows = {row.job.id: row for row in report.rows}
    tables = []
    for row in sorted(report.rows, key=lambda row: row.state != "failed"):
        if row.job.is_bench and row.result and (timing := row.result.timing):
            spills = _spills(report, row, rows.get(row.job.needs))
            lines = [_line(each, spills) for each in (*timing.rows, timing.total) if each]
            tables.append(SpeedTable(row.job.id, timing, lines))
    return tables


def _spills(report: CommitReport, bench: JobRow, build: JobRow | None) -> list[Mapping[str, int]]:
    """For the base and the change, the spills by kernel key. Only the log of the bot's own compile tells those."""

    def of(result: JobResult | None) -> dict[str, int]:
        images = [image for image in (result.images if result else ()) if bench.job.arch in ("", image.arch.sm)]
        kernels: list[Kernel] = [kernel for image in images for kernel in image.kernels]
        known = sorted((kernel.spill_bytes, kernel.name) for kernel in kernels if kernel.spill_bytes is not None)
        return {kernel_key(name): spills for spills, name in known}

    return [of(report.result_of(build.base)), of(build.result)] if build else []


def _line(row: TimeRow, spills: list[Mapping[str, int]]) -> SpeedLine:
    spilled = change_text(*(side.get(key) for side, key in zip(spills, row.keys, strict=False)))
    stack = change_text(*row.stack_bytes)
    # A register that is spilled goes to the stack, which every binary tells.
    spilled = spilled or (f"stack {stack}" if any(row.stack_bytes) else stack)
    return SpeedLine(row, _ratio_text(row), change_text(*row.registers), spilled)


def _ratio_text(row: TimeRow) -> str:
    if row.ratio is None:
        return "removed" if row.change_ns is None else "added" if row.base_ns is None else "unknown"
    if row.verdict:
        return f"❌ **{row.ratio_text}**" if row.verdict == "slower" else f"❓ {row.ratio_text}"
    is_a_gain = 1 - row.ratio > max(row.uncertainty or 0, _SMALLEST_GAIN)
    return f"🟢 {row.ratio_text}" if is_a_gain else row.ratio_text
