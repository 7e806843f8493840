"""Does what GitHub Actions does between `plan` and `report`: it runs the jobs, and keeps their records and logs."""

import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TextIO

from ci_bot.compile.cache import cache_folder
from ci_bot.forges.local.forge import LocalForge
from ci_bot.forges.local.scratch import scratch_folder
from ci_bot.forges.local.store import RunFolder
from ci_bot.machine.gpu import find_gpus
from ci_bot.model.job import Job, JobStart
from ci_bot.model.record import JobRecord, job_name, name_with_key
from ci_bot.model.result import JobResult
from ci_bot.model.runner import THIS_MACHINE, Runner
from ci_bot.pipeline.compare import ComparedTest, compare, waiting_tests
from ci_bot.worker.listener import JobListener
from ci_bot.worker.run import run_jobs
from ci_bot.worker.source import CommitSource


def this_machine() -> Runner:
    """This machine as a runner. Its GPUs are the first visible one, and any others of the same architecture."""
    archs = [gpu.arch for gpu in find_gpus(os.environ)]
    if not archs:
        return Runner(name=THIS_MACHINE, labels=(THIS_MACHINE,))
    return Runner(name=THIS_MACHINE, labels=(THIS_MACHINE,), arch=archs[0].dotted, gpus=archs.count(archs[0]))


class JobRecorder(JobListener):
    """Keeps each job's record, log and result, and passes each event on to `shown`, which displays it."""

    def __init__(self, forge: LocalForge, run_id: int, jobs: Sequence[Job]) -> None:
        self.shown = JobListener()
        #: What was found between the two stages. It is empty until then.
        self.compared: Sequence[ComparedTest] = ()
        self._run = forge.store.run(run_id)
        self._lock = threading.Lock()
        self._logs: dict[str, TextIO] = {}
        self._records = {
            job.id: JobRecord(
                run_id,
                number,
                job_name(job),
                "waiting",
                created_at=time.time(),
                url=f"{forge.run_url(run_id)}/logs/{job.id}.log",
            )
            for number, job in enumerate(jobs, 1)
        }
        self._run.save_records(list(self._records.values()))
        for job in jobs:
            self._run.log(job.id).parent.mkdir(exist_ok=True)
            self._run.log(job.id).touch()

    def step(self, job: Job, text: str) -> None:
        if self._records[job.id].state == "waiting":
            self._update(job.id, replace(self._records[job.id], state="running", started_at=time.time()))
        self.shown.step(job, text)

    def output(self, job: Job, line: str) -> None:
        with self._lock:
            if job.id not in self._logs:
                self._logs[job.id] = self._run.log(job.id).open("a", buffering=1, encoding="utf-8", errors="replace")
            self._logs[job.id].write(f"{line}\n")
        self.shown.output(job, line)

    def finished(self, job: Job, result: JobResult) -> None:
        if job.recipe.container:
            note = f"It ran on this machine: the container {job.recipe.container} is passed over locally."
            result = replace(result, notes=(*result.notes, note))
        self._run.save_result(result)
        self._update(job.id, replace(self._records[job.id], state=result.state, completed_at=time.time()))
        self.shown.finished(job, result)

    def note_comparison(self, compared: Sequence[ComparedTest]) -> None:
        """As on GitHub, a spared test has no record, and any other has its bytes key in its name."""
        self.compared = compared
        for test in compared:
            record = self._records[test.id]
            self._records[test.id] = replace(record, name=name_with_key(record.name, test.key))
            if test.passed_in:
                del self._records[test.id]
                self._run.log(test.id).unlink(missing_ok=True)
        self._run.save_records(list(self._records.values()))

    def cancel_the_rest(self) -> None:
        for job_id, record in self._records.items():
            if record.is_unfinished:
                self._update(job_id, replace(record, state="cancelled", completed_at=time.time()))

    def _update(self, job_id: str, record: JobRecord) -> None:
        with self._lock:
            self._records[job_id] = record
            if not record.is_unfinished and job_id in self._logs:
                self._logs.pop(job_id).close()
            self._run.save_records(list(self._records.values()))


def run_starts(
    forge: LocalForge, run_id: int, starts: Sequence[JobStart], recorder: JobRecorder, *, fail_fast: bool
) -> None:
    run = forge.store.run(run_id)
    needed = [
        pair for each in starts for pair in ((each.job.needs, each.needs_run), (each.job.base_build, each.base_run))
    ]
    received = {build.id: forge.store.run(other).outputs_of(build) for build, other in needed if build and other}

    def spare(builds: Sequence[JobResult]) -> list[str]:
        recorder.note_comparison(compare(waiting_tests(starts), builds, fork_pull=None))
        return [test.id for test in recorder.compared if test.passed_in]

    try:
        with _stoppable(run):
            run_jobs(
                [start.job for start in starts],
                CommitSource(forge.repository, forge.head, scratch_folder(forge.repository)),
                run.out,
                received=received,
                fail_fast=fail_fast,
                cache=cache_folder(os.environ, fork=False),
                listener=recorder,
                spare=spare,
            )
    finally:
        recorder.cancel_the_rest()


@contextmanager
def _stoppable(run: RunFolder) -> Iterator[None]:
    """Within this block, another command's request to cancel the run has the same effect as Ctrl-C."""
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(0.1):
            if run.cancel_request.exists():
                os.kill(os.getpid(), signal.SIGINT)
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
