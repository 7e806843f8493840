"""For a benchmark: checks the outputs of the base's build, and ends the job here if there is nothing to time."""

from ci_bot.model.timing import Timing
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.received import BaseOutputs, ReceivedOutputs
from ci_bot.worker.running_job import RunningJob
from ci_bot.worker.steps.bench.outcome import write_bench_file

_SAME_BYTES = "the build gives the same loaded bytes as the base's"


def run(running: RunningJob) -> None:
    baseline, own = running.job.baseline, running.own_outputs
    assert baseline and own
    if (build := baseline.build) is None:
        running.base_outputs = BaseOutputs(why_none=baseline.why_none, is_broken=baseline.is_broken)
        return
    try:
        base = ReceivedOutputs.checked(running.build_folders.get(build.id), build)
    except JobFailed:
        # With a digest, the job was sent to a runner without a GPU, where it cannot go on.
        if build.loaded_digest:
            raise
        why = f"{build.id} failed, or its outputs did not arrive"
        running.base_outputs = BaseOutputs(why_none=why, is_broken=True, is_missing=True)
        return
    if not own.paths:
        # A build that hands on nothing leaves its work on the machine, where both sides would find the same.
        running.base_outputs = BaseOutputs(why_none="the build hands on no file. Give it `outputs`", is_broken=True)
    elif base.loaded_digest != own.loaded_digest:
        running.base_outputs = BaseOutputs(base)
    elif not baseline.has_same_benchmark:
        # A benchmark that was broken unseen would fail every later pull request.
        running.base_outputs = BaseOutputs(
            why_none=f"{_SAME_BYTES}, so the benchmark ran only once, to show that it works"
        )
    else:
        timing = Timing(not_compared=_SAME_BYTES)
        running.update_result(timing=timing, ran_no_test=True)
        write_bench_file(running, timing)
        running.has_nothing_left = True
