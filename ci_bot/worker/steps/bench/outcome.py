"""Turns a comparison of times into what a job hands on: `bench.json`, its part of the job result, and its failure."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace

from ci_bot.binaries.kernel_key import kernel_key
from ci_bot.binaries.kernel_names import name_without_parameters
from ci_bot.folders import write_atomically
from ci_bot.model.image import Kernel, Problem
from ci_bot.model.recipe import Recipe
from ci_bot.model.timing import TimeRow, Timing, size_text, time_text
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.running_job import RunningJob
from ci_bot.worker.steps.bench.comparison import MIN_SHARE, ComparedSeries, TimeComparison
from ci_bot.worker.steps.bench.measurements import Measurements
from ci_bot.worker.steps.bench.series import SIDES, ComparedShape, Side

BENCH_FILE = "bench.json"
MAX_ROWS = 12
MAX_PROBLEMS = 5
_MAX_NAME_CHARACTERS = 300
#: A ratio that is nearer to 1 than this is not worth a row, however certain it is.
_SMALLEST_SHOWN_MOVE = 0.01


def hand_on(
    running: RunningJob, gpu: str, measured: Measurements, comparison: TimeComparison, not_compared: str = ""
) -> Timing:
    if comparison.doubt:
        not_compared = f"the totals say nothing, because the counts of launches vary and {comparison.doubt}"
    elif comparison.has_varying_counts and not not_compared:
        running.add_notes(["The counts of launches vary from run to run, so both totals use the base's counts."])
    measured = replace(measured, readable={name: running.mask(text) for name, text in measured.readable.items()})
    parts = sorted(comparison.parts, key=_rank)
    shown = _worth_showing(parts, measured.changed)
    timing = Timing(
        gpu=gpu,
        rounds=sum(run.side == "change" for run in measured.runs),
        not_compared=running.mask(not_compared),
        total=_time_row(comparison.total, measured),
        rows=tuple(_time_row(row, measured) for row in shown),
        noise=comparison.noise,
    )
    running.update_result(timing=timing)
    rows = [_row_data(row, measured) for row in parts]
    write_bench_file(running, timing, [run.side for run in measured.runs], _row_data(comparison.total, measured), rows)
    return timing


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


def _rank(row: ComparedSeries) -> tuple[float, ...]:
    """Worst first. A kernel that was added comes after the slower ones, and one that was removed before the gains."""
    if row.estimate:
        move = row.estimate.ratio - 1 if _has_moved(row) else 0
    else:
        move = ((row.base_ns is None) - (row.change_ns is None)) * _SMALLEST_SHOWN_MOVE / 2
    return -(row.verdict == "slower"), -move, -row.share


def _has_moved(row: ComparedSeries) -> bool:
    if not row.estimate:
        return True
    return abs(row.estimate.ratio - 1) > max(
        row.estimate.ratio * row.estimate.margin, row.allowance(_SMALLEST_SHOWN_MOVE)
    )


def _worth_showing(parts: Sequence[ComparedSeries], changed: Collection[str]) -> list[ComparedSeries]:
    """The rows with a verdict, those that moved, and those whose code changed, in the order of `parts`."""
    with_moved_shapes = {
        row.series.kernel for row in parts if row.series.shape and row.share >= MIN_SHARE and _has_moved(row)
    }
    with_shapes = {row.series.kernel for row in parts if row.series.shape and row.share >= MIN_SHARE}
    with_judged_shapes = {row.series.kernel for row in parts if row.series.shape and row.verdict}

    def interest(row: ComparedSeries) -> int:
        kernel, is_whole = row.series.kernel, row.series.shape is None
        if row.verdict and not (is_whole and kernel in with_judged_shapes):
            return 4
        if is_whole and kernel in with_moved_shapes | with_judged_shapes:
            return 0
        if _has_moved(row):
            return 3 if row.share >= MIN_SHARE else 1
        return 2 * (row.share >= MIN_SHARE and kernel in changed and (not is_whole or kernel not in with_shapes))

    chosen = sorted((row for row in parts if interest(row)), key=lambda row: (-interest(row), -row.share))[:MAX_ROWS]
    return sorted(chosen, key=_rank)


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
    if limit and comparison.doubt:
        remedy = "Let the benchmark make a fixed number of launches, with no autotuning. Or waive the job."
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
