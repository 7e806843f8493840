"""Runs the target's `bench` in turns on the base's outputs and on the change's. Start with `run` below.

A *side* is the base or the change. A *run* is the command once on one side, and a *round* is one run of each side.

one_run         runs the command once under the recorder
clean_checkout  puts the checkout back between two runs
side_code       tells whether a run used its own side's machine code and libraries
python_code     the same for its Python files
measurements    the times of all runs, with each kernel under one name
series          lines up the times of all runs, by kernel and shape
estimate        the ratio of two sides' times, and its uncertainty
comparison      the rows of the table, and the noise
verdicts        when the rounds are enough, and what is slower
shown_rows      which rows the comment shows
outcome         `bench.json`, the job result's part, and the messages of a failure

`series`, `estimate`, `comparison` and `verdicts` are the statistics. They do no I/O.
"""

import time

from ci_bot.errors import EnvironmentFault
from ci_bot.model.image import Problem
from ci_bot.model.slowdown import as_fraction
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.running_job import RunningJob
from ci_bot.worker.steps.bench.comparison import compare_times
from ci_bot.worker.steps.bench.measurements import Measurements
from ci_bot.worker.steps.bench.one_run import BaseCannotRun, BenchRunner, bench_runner
from ci_bot.worker.steps.bench.outcome import failure_of, hand_on
from ci_bot.worker.steps.bench.verdicts import MAX_ROUNDS, MIN_ROUNDS, is_clear, sides_in_round, with_verdicts

_MEND_THE_BASE = "Mend the cause and run the job again, or waive it."
_SPLIT_THE_CHANGE = "If the benchmark uses something new, waive the job, or edit the benchmark in a later change."


def run(running: RunningJob) -> None:
    limit = as_fraction(text) if (text := running.job.recipe.max_slowdown) else None
    base = running.base_outputs
    with bench_runner(running) as runner:
        if not base.received:
            runner.run("change")
            _leave_uncompared(running, runner, base.why_none, _MEND_THE_BASE if base.is_broken else "")
            return
        try:
            measured = _run_rounds(running, runner, limit)
        except BaseCannotRun as error:
            _leave_uncompared(running, runner, str(error), _SPLIT_THE_CHANGE, error.log_tail)
            return
        comparison = with_verdicts(compare_times(measured.times), limit)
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
            if not has_time or is_clear(measured.times, limit):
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


def _leave_uncompared(running: RunningJob, runner: BenchRunner, why: str, remedy: str, log_tail: str = "") -> None:
    """Without a `remedy`, nothing is wrong."""
    measured = runner.measurements("change")
    hand_on(running, runner.driver.gpus[0].name, measured, compare_times(measured.times), not_compared=why)
    if remedy and running.job.recipe.max_slowdown:
        rule = "Under max_slowdown that fails the job, as it could hide a slowdown."
        raise JobFailed(Problem(f"not compared: {why}."), Problem(f"{rule} {remedy}"), log_tail=log_tail)
