"""Turns a comparison of times into what a job hands on: `bench.json`, its part of the job result, and its failure."""

import json
from collections.abc import Sequence
from dataclasses import replace

from ci_bot.binaries.kernel_key import kernel_key
from ci_bot.binaries.kernel_names import name_without_parameters, short_name
from ci_bot.errors import listed, quoted
from ci_bot.folders import write_atomically
from ci_bot.model.image import Kernel, Problem
from ci_bot.model.recipe import Recipe
from ci_bot.model.timing import TimeRow, Timing, size_text, time_text
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.running_job import RunningJob
from ci_bot.worker.steps.bench.comparison import ComparedSeries, TimeComparison
from ci_bot.worker.steps.bench.measurements import Measurements
from ci_bot.worker.steps.bench.series import SIDES, ComparedShape, Side
from ci_bot.worker.steps.bench.shown_rows import worst_first, worth_showing

BENCH_FILE = "bench.json"
MAX_PROBLEMS = 5
_MAX_NAME_CHARACTERS = 300
_COUNTS_VARY = (
    "The benchmark may not make a fixed number of launches, so both totals use the base's counts. "
    "A change that launches a kernel more often can go unseen."
)


def hand_on(
    running: RunningJob, gpu: str, measured: Measurements, comparison: TimeComparison, not_compared: str = ""
) -> Timing:
    measured = replace(measured, readable={name: running.mask(text) for name, text in measured.readable.items()})
    if comparison.is_in_doubt:
        not_compared = _doubt_text(comparison, measured)
    elif not (comparison.has_fixed_counts or not_compared):
        running.add_notes([_COUNTS_VARY])
    parts = worst_first(comparison.parts)
    shown = worth_showing(parts, measured.changed)
    timing = Timing(
        gpu=gpu,
        rounds=sum(run.side == "change" for run in measured.times.runs),
        not_compared=running.mask(not_compared),
        total=_time_row(comparison.total, measured),
        rows=tuple(_time_row(row, measured) for row in shown),
        noise=comparison.noise,
        lacks_base_outputs=running.base_outputs.is_missing,
    )
    running.update_result(timing=timing)
    rows = [_row_data(row, measured) for row in parts]
    write_bench_file(
        running, timing, [run.side for run in measured.times.runs], _row_data(comparison.total, measured), rows
    )
    return timing


def _doubt_text(comparison: TimeComparison, measured: Measurements) -> str:
    names = listed((quoted(short_name(measured.readable[kernel])) for kernel in comparison.unmatched_kernels), 3)
    cause = f"only some runs launch {names}, or in these shapes" if names else "the change makes more"
    return f"the benchmark may not make a fixed number of launches, and {cause}. So the totals cannot be compared"


def write_bench_file(
    running: RunningJob, timing: Timing, sides: Sequence[Side] = (), total: object = None, rows: Sequence[object] = ()
) -> None:
    """docs/speed.md describes the file."""
    baseline = running.job.baseline
    data = {
        "version": 1,
        "gpu": timing.gpu or None,
        "base_commit": (baseline and baseline.commit) or None,
        "max_slowdown": running.job.recipe.max_slowdown,
        "not_compared": timing.not_compared or None,
        "runs": sides,
        "noise": timing.noise,
        "total": total,
        "kernels": rows,
    }
    write_atomically(running.folder.staging / BENCH_FILE, json.dumps(data).encode())


def _shape_text(shape: ComparedShape) -> str:
    """As CUDA writes a launch: the grid, the block and any dynamic shared memory."""
    sizes = [size_text(shape.grid), size_text(shape.block), *filter(None, [shape.dynamic_shared_bytes])]
    cluster = f" cluster {size_text(shape.cluster)}" if max(shape.cluster) > 1 else ""
    return f"<<<{', '.join(map(str, sizes))}>>>{cluster}"


def _time_row(row: ComparedSeries, measured: Measurements) -> TimeRow:
    kernel, estimate = row.series.kernel, row.estimate
    shapes = dict.fromkeys(filter(None, [row.series.base_shape, row.series.shape]))
    times = TimeRow(
        kernel=name_without_parameters(measured.readable.get(kernel, ""))[:_MAX_NAME_CHARACTERS],
        shape=" → ".join(map(_shape_text, shapes)),
        base_ns=row.base_ns,
        change_ns=row.change_ns,
        ratio=estimate.ratio if estimate else None,
        uncertainty=estimate.ratio * estimate.margin if estimate else None,
        share=row.share,
        is_identical=row.is_identical,
        verdict=row.verdict,
    )
    if not kernel:
        return times
    base, change = (measured.figures.get((side, kernel), Kernel(kernel)) for side in SIDES)
    return replace(
        times,
        keys=(kernel_key(base.name), kernel_key(change.name)),
        registers=(base.registers, change.registers),
        stack_bytes=(base.stack_bytes, change.stack_bytes),
    )


def _row_data(row: ComparedSeries, measured: Measurements) -> dict[str, object]:
    shown, series = _time_row(row, measured), row.series
    figures = ("base_ns", "change_ns", "ratio", "uncertainty", "verdict")
    data = {name: getattr(shown, name) for name in figures} | {"times_ns": series.times, "launches": series.launches}
    if not series.kernel:
        return data
    return {
        "name": measured.readable[series.kernel],
        "shape": series.shape and series.shape._asdict(),
        "base_shape": series.base_shape and series.base_shape._asdict(),
        "share": row.share,
        "identical": row.is_identical,
        "registers": dict(zip(SIDES, shown.registers, strict=True)),
        "stack_bytes": dict(zip(SIDES, shown.stack_bytes, strict=True)),
        **data,
    }


def failure_of(recipe: Recipe, comparison: TimeComparison, timing: Timing) -> JobFailed | None:
    """A clear slowdown comes first, because no other run of the job would take that away."""
    limit, rows = recipe.max_slowdown, [row for row in (*timing.rows, timing.total) if row]
    verdicts = {row.verdict for row in (*comparison.parts, comparison.total)}
    if limit and "slower" in verdicts:
        slower = [Problem(_slower_text(row, limit)) for row in rows if row.verdict == "slower"]
        return JobFailed(*slower[:MAX_PROBLEMS])
    if limit and comparison.is_in_doubt:
        remedy = "Make a fixed number of launches, with no autotuning and no do_bench in the inputs. Or waive the job."
        return JobFailed(Problem(f"{timing.not_compared}."), Problem(remedy))
    if limit and "unclear" in verdicts:
        cause = f"the GPU is too noisy to tell a slowdown of {limit}, after {timing.rounds} rounds."
        remedy = "Run the job again. If this stays, launch each kernel more often, lock the clocks or raise the limit."
        unclear = [Problem(f"{row.label} has a ratio of {row.ratio_text}.") for row in rows if row.verdict == "unclear"]
        return JobFailed(Problem(f"{cause} {remedy}"), *unclear[:MAX_PROBLEMS], fault="runner")
    return None


def _slower_text(row: TimeRow, limit: str) -> str:
    assert row.ratio and row.base_ns and row.change_ns
    times = f"{time_text(row.change_ns)} against the base's {time_text(row.base_ns)}"
    return f"{row.label} is {row.ratio - 1:.1%} slower, and max_slowdown is {limit}: {times}."
