"""A job's result as text, as JSON, and as annotations for GitHub."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from ci_bot.cli.output import printable, table
from ci_bot.errors import counted
from ci_bot.model.image import Problem
from ci_bot.model.launches import LaunchSummary
from ci_bot.model.result import CompileTime, JobResult
from ci_bot.model.timing import Timing, time_text

SLOWEST_SHOWN = 20


def job_text(result: JobResult) -> str:
    cubins = f" ({result.compiled} compiled, {result.cached} cached)" if result.compiled or result.cached else ""
    fault = {"runner": f", a runner fault on {result.machine}", "build failed": ", as its build failed", None: ""}
    details = [
        *(f"error: {problem}" for problem in result.problems),
        *(f"failed test: {test.name}: {test.message}" for test in result.failed_tests),
        *(f"flaky test: {test.name}: {test.message}" for test in result.flaky_tests),
        *(f"quarantined test: {test.name}: {test.message or 'passed'}" for test in result.quarantined_tests),
        *_launch_lines(result.launches),
        *_timing_lines(result.timing),
        *(f"kernel time: {time_text(row.total_ns)} in {row.kernel}" for row in result.kernel_times),
        *(f"warning: {warning}" for warning in result.warnings),
        *(f"note: {note}" for note in result.notes),
    ]
    return "\n  ".join([f"{result.job_id}: {result.state}{fault[result.fault]}{cubins}", *map(_one_line, details)])


def _launch_lines(launches: LaunchSummary | None) -> list[str]:
    if not launches:
        return []
    if launches.gaps:
        return [f"launches unknown: {gap}" for gap in launches.gaps]
    return [f"launched: {launches.built_and_launched} of the build's {counted(launches.built, 'kernel')}"]


def _timing_lines(timing: Timing | None) -> list[str]:
    if not timing:
        return []
    rows = [row for row in (*timing.rows, timing.total) if row and row.ratio]
    ratios = [f"against the base: {row.ratio_text} for {row.label}" for row in rows]
    return [*([f"not compared: {timing.not_compared}"] if timing.not_compared else []), *ratios]


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def job_data(result: JobResult) -> dict[str, object]:
    return {
        "id": result.job_id,
        "state": result.state,
        "compiled": result.compiled,
        "cached": result.cached,
        "problems": [_problem_data(problem) for problem in result.problems],
        "warnings": [_problem_data(warning) for warning in result.warnings],
        "notes": result.notes,
        **tests_data(result),
    }


def tests_data(result: JobResult | None) -> dict[str, object]:
    """What became of `retries` and the quarantine. A job that used neither has none of these fields."""
    if result is None or not (result.retries or result.quarantined_tests):
        return {}
    return {
        "retries": result.retries,
        "flaky_tests": [{"name": test.name, "message": test.message} for test in result.flaky_tests],
        "quarantined_tests": [asdict(test) for test in result.quarantined_tests],
    }


def _problem_data(problem: Problem) -> dict[str, object]:
    return {"path": problem.path, "line": problem.line, "message": problem.message, "source": problem.source}


def times_text(times: Sequence[CompileTime]) -> str:
    """A table of the slowest compiles, and of the total compile time for each architecture."""
    by_arch: dict[str, float] = {}
    for time in times:
        by_arch[time.arch] = by_arch.get(time.arch, 0) + time.seconds
    slowest = sorted(times, key=lambda time: -time.seconds)[:SLOWEST_SHOWN]
    rows = [(f"{time.seconds:.2f}", time.arch, time.source + (" (cached)" if time.cached else "")) for time in slowest]
    totals = [(f"{seconds:.2f}", arch, "all files") for arch, seconds in by_arch.items()]
    heading = f"Compile times, the slowest of {counted(len(times), 'compile')} first:"
    return f"{heading}\n{table([('seconds', 'architecture', 'file'), *rows, *totals])}"


def annotate(results: Iterable[JobResult]) -> None:
    """Prints the workflow commands that make GitHub show each problem and warning at its file and line.

    They go to standard error, which the Actions runner reads too, so that `--json` stays clean.
    """
    for result in results:
        for level, problems in (("error", result.problems), ("warning", result.warnings)):
            for problem in problems:
                place = {"file": problem.path, "line": problem.line, "title": result.job_id}
                fields = ",".join(f"{key}={_escaped(str(value), ':,')}" for key, value in place.items() if value)
                print(f"::{level} {fields}::{_escaped(problem.message)}", file=sys.stderr)


def _escaped(text: str, reserved: str = "") -> str:
    return "".join(f"%{ord(char):02X}" if char in f"%\n{reserved}" else char for char in printable(text))
