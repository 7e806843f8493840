"""Runs the target's `bench` in turns on the base's outputs and on the change's. Start with `run` below.

A *side* is the base or the change. A *run* is the command once on one side, and a *round* is one run of each side.

one_run         runs the command once under the recorder
clean_checkout  puts the checkout back between two runs
side_code       tells whether a run used its own side's code
measurements    the times of all runs, with each kernel under one name
series          lines up the times of all runs, by kernel and shape
estimate        the ratio of two sides' times, and its uncertainty
comparison      from all runs' times to the rows of the table and their verdicts
outcome         `bench.json`, the job result's part, and the messages of a failure

`series`, `estimate` and `comparison` are the statistics. They do no I/O.
"""

import time

from ci_bot.errors import EnvironmentFault
from ci_bot.model.image import Problem
from ci_bot.model.slowdown import as_fraction
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.running_job import RunningJob
from ci_bot.worker.steps.bench.comparison import MAX_ROUNDS, MIN_ROUNDS, compare_times, is_clear, sides_in_round
from ci_bot.worker.steps.bench.measurements import Measurements
from ci_bot.worker.steps.bench.one_run import BaseCannotRun, BenchRunner, bench_runner
from ci_bot.worker.steps.bench.outcome import failure_of, hand_on


def run(running: RunningJob) -> None:
    limit = as_fraction(text) if (text := running.job.recipe.max_slowdown) else None
    base = running.base_outputs
    with bench_runner(running) as runner:
        if not base.received:
            runner.run("change")
            _leave_uncompared(running, runner, base.why_none, is_a_failure=base.is_broken)
            return
        try:
            measured = _run_rounds(running, runner, limit)
        except BaseCannotRun as error:
            _leave_uncompared(running, runner, str(error), is_a_failure=True, log_tail=error.log_tail)
            return
        comparison = compare_times(measured.runs, measured.identical, limit)
        timing = hand_on(running, runner.driver.gpus[0].name, measured, comparison)
        if failure := failure_of(running.job.recipe, comparison, timing):
            raise failure


def _run_rounds(running: RunningJob, runner: BenchRunner, limit: float | None) -> Measurements:
    _require_an_idle_gpu(running, runner)
    for number in range(1, MAX_ROUNDS + 1):
        started = time.monotonic()
        for side in sides_in_round(number):
            runner.run(side)
            _require_an_idle_gpu(running, runner)
        has_time = running.clock.deadline - time.monotonic() > 1.5 * (time.monotonic() - started)
        if number >= MIN_ROUNDS:
            measured = runner.measurements("base", "change")
            if not has_time or is_clear(measured.runs, measured.identical, limit):
                break
    return measured


def _require_an_idle_gpu(running: RunningJob, runner: BenchRunner) -> None:
    """None of the job's own processes is running now, so whatever uses the GPU is another's."""
    use = runner.driver.other_use(running.job.gpus)
    if use and use.is_known and running.job.recipe.max_slowdown:
        raise EnvironmentFault(
            f"{use.text}, so no time can be trusted. Run the job again when it has the GPU to itself."
        )
    if use and (warning := Problem(f"{use.text}, so the times may be wrong.")) not in running.result.warnings:
        running.add_warnings([warning])


def _leave_uncompared(
    running: RunningJob, runner: BenchRunner, why: str, *, is_a_failure: bool, log_tail: str = ""
) -> None:
    measured = runner.measurements("change")
    hand_on(running, runner.driver.gpus[0].name, measured, compare_times(measured.runs, (), None), not_compared=why)
    if is_a_failure and running.job.recipe.max_slowdown:
        remedy = (
            "Under max_slowdown that fails the job, as it could hide a slowdown. "
            "If the benchmark uses something new, waive the job, or edit the benchmark in a later change."
        )
        raise JobFailed(Problem(f"not compared: {why}."), Problem(remedy), log_tail=log_tail)
