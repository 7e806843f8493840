"""Records the launches of a job's test, under `record_launches` or `--dump kernel_times`.

Nothing here decides whether the job passes.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from ci_bot.binaries.demangle import demangle
from ci_bot.binaries.scan import scan
from ci_bot.model.image import Problem
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.launches.kernel_times import kernel_times
from ci_bot.worker.launches.library import INJECTION_VARIABLE, RecorderFolder
from ci_bot.worker.launches.records import LaunchRecord, read_records
from ci_bot.worker.launches.summary import launches_data, summarize
from ci_bot.worker.launches.watching import lost_variable, prepare_recorder, text_of_command
from ci_bot.worker.running_job import RunningJob

LAUNCHES_FILE, KERNEL_TIMES_FILE = "launches.json", "kernel_times.json"
MAX_KERNEL_TIMES_SHOWN = 20
_MAX_NAME_CHARACTERS = 300
#: A build has kernels with this in their names if any of its kernels launches another.
_DEVICE_RUNTIME = "_cuda_device_runtime_cu_"


@contextmanager
def recording_launches(running: RunningJob) -> Iterator[dict[str, str]]:
    """Gives the variables for the test. The launches of all its attempts add up."""
    recipe, is_timing = running.job.recipe, running.job.dumps_kernel_times
    # This is beside the job's folder, so a cluster's node sees it, and it is removed when the job ends.
    recorder = RecorderFolder(running.folder.staging.parent / "launches", is_timing=is_timing)
    # These are read first, because the test may change the files.
    kernels, unread = _kernels_of_the_build(running) if recipe.record_launches else (set(), [])
    scripts = text_of_command(running, recipe.test or "")
    key = "record_launches" if recipe.record_launches else "--dump kernel_times"
    obstacle = prepare_recorder(running, recorder, scripts, key=key)

    def hand_on(*gaps: str) -> None:
        record = LaunchRecord(gaps=[obstacle.text]) if obstacle else read_records(recorder.records)
        if not obstacle and (words := lost_variable(scripts)):
            record.add_gap(f"the test uses `{words}`, so some of its processes may run without the recorder.")
        if is_timing:
            _hand_on_times(running, record)
        if not recipe.record_launches:
            return
        built = {name for name in kernels if _DEVICE_RUNTIME not in name}
        if built != kernels:
            record.add_gap("the build's kernels can launch other kernels, and CUPTI does not record such launches.")
        if unread:
            record.add_gap(f"not all of the build's kernels are known. {unread[0]}")
        record.gaps += gaps
        _hand_on(running, record, built)

    try:
        yield {} if obstacle else {INJECTION_VARIABLE: str(recorder.library)}
    except JobFailed:
        hand_on("the test failed, so some of it may not have run.")
        raise
    hand_on()


def _kernels_of_the_build(running: RunningJob) -> tuple[set[str], list[Problem]]:
    """Their names, and the files that could not be read."""
    images, unread = list(running.result.images), []
    if files := [Path(name) for name in running.received_files]:
        found = scan(files, root=running.folder.received, pass_over_others=True)
        images += found.images
        unread = [problem for problem in found.problems if not problem.message.startswith("holds no GPU code")]
    return {kernel.name for image in images for kernel in image.kernels}, unread


def _hand_on(running: RunningJob, record: LaunchRecord, built: set[str]) -> None:
    gpu = running.job.runner.gpu
    running.update_result(launches=summarize(record, built, gpu.number if gpu else 0, running.mask))
    record.gaps = list(map(running.mask, record.gaps))
    for tally in record.kernels.values():
        tally.tests = set(map(running.mask, tally.tests))
    _write(running, LAUNCHES_FILE, launches_data(record, built, demangle([*record.kernels, *built])))


def _hand_on_times(running: RunningJob, record: LaunchRecord) -> None:
    rows = kernel_times(record, {name: running.mask(text) for name, text in demangle(record.kernels).items()})
    shown = (replace(row, kernel=row.kernel[:_MAX_NAME_CHARACTERS]) for row in rows[:MAX_KERNEL_TIMES_SHOWN])
    running.update_result(kernel_times=tuple(shown))
    gaps = list(map(running.mask, record.gaps))
    running.add_warnings(Problem(f"kernel times may be missing, because {gap}") for gap in gaps[:1])
    _write(running, KERNEL_TIMES_FILE, {"version": 1, "gaps": gaps, "kernels": list(map(asdict, rows))})


def _write(running: RunningJob, name: str, data: object) -> None:
    try:
        with (running.folder.staging / name).open("x", encoding="utf-8") as file:
            json.dump(data, file)
    except OSError as error:
        running.add_warnings([Problem(f"the bot could not write its record here: {error.strerror}.", name)])
