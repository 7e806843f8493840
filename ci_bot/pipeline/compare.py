"""The step between the two stages: it compares what the builds gave with what their tests have passed on before.

It is a pure function of what the plan knew and of the builds' results. On GitHub it is the workflow's job `compare`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ci_bot.gate.reuse import ReuseReason
from ci_bot.model.bytes_key import DIGEST_PATTERN, BytesCheck, bytes_key, without_fork
from ci_bot.model.job import Job, JobStart
from ci_bot.model.result import JobResult
from ci_bot.pipeline.plan import PipelineStatus
from ci_bot.pipeline.start import Pipeline


@dataclass(frozen=True)
class WaitingTest:
    """A job of the test stage that has a `BytesCheck`."""

    id: str
    #: The fingerprint of the build that it needs.
    build: str
    check: BytesCheck
    #: For a benchmark that the base has too, the fingerprint of the base's build.
    base_build: str = ""


@dataclass(frozen=True)
class ComparedTest:
    """A test whose build has passed, so that its bytes are known."""

    id: str
    digest: str
    key: str
    #: The run whose pass it takes. With None, the test starts.
    passed_in: int | None = None
    #: It is a benchmark whose two sides have the same bytes. It starts only to see that for itself, without a GPU.
    has_base_bytes: bool = False


def waiting_tests(starts: Iterable[JobStart]) -> tuple[WaitingTest, ...]:
    return tuple(
        WaitingTest(start.job.id, start.job.needs.fingerprint, start.bytes_check, _base_of_same_benchmark(start.job))
        for start in starts
        if start.job.needs and start.bytes_check
    )


def _base_of_same_benchmark(job: Job) -> str:
    baseline = job.baseline
    return baseline.build.fingerprint if baseline and baseline.build and baseline.has_same_benchmark else ""


def compare(tests: Iterable[WaitingTest], builds: Iterable[JobResult], fork_pull: int | None) -> list[ComparedTest]:
    """A test whose bytes are not known is left out of the answer, and starts as it was planned."""
    digests = {build.fingerprint: build.loaded_digest for build in builds if build.state == "passed"}
    compared = []
    for test in tests:
        digest = test.check.kept_digest or digests.get(test.build, "")
        # The code under test can write anything into a job result, and the digest is passed on to the workflow.
        if re.fullmatch(DIGEST_PATTERN, digest):
            key = bytes_key(test.check.basis, digest, fork_pull)
            base_digest = test.base_build and (test.check.kept_base_digest or digests.get(test.base_build))
            passed_in = test.check.passes.get(without_fork(key))
            compared.append(ComparedTest(test.id, digest, key, passed_in, has_base_bytes=digest == base_digest))
    return compared


def without_spared_tests(pipeline: Pipeline, compared: Sequence[ComparedTest]) -> Pipeline:
    """The pipeline as it really went, for its report."""
    spared = {test.id: test for test in compared if test.passed_in}
    # An entry's `started` counts the jobs of all the pipeline's statuses, so its `spared` does too.
    required = {job.id for status in pipeline.statuses for job in status.required.deciding if job.id in spared}
    reasons = {test.id: ReuseReason("same bytes", test.passed_in).describe() for test in spared.values()}
    return replace(
        pipeline,
        statuses=tuple(_with_links(status, spared, len(required)) for status in pipeline.statuses),
        started=tuple(job_id for job_id in pipeline.started if job_id not in spared),
        reasons=pipeline.reasons | reasons,
    )


def _with_links(status: PipelineStatus, spared: Mapping[str, ComparedTest], count: int) -> PipelineStatus:
    own = {job: spared[job.id] for job in status.required.jobs if job.id in spared}
    entry = status.entry
    links = {*entry.same_bytes, *((job.fingerprint, test.key) for job, test in own.items())}
    runs = {*entry.reuses, *(test.passed_in for test in own.values() if test.passed_in)}
    return replace(
        status, entry=replace(entry, same_bytes=tuple(sorted(links)), reuses=tuple(sorted(runs)), spared=count)
    )
