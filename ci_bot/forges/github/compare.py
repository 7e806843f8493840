"""`ci-bot event compare` runs between the two stages, on a hosted runner. It has no token, and calls no API.

`plan` leaves it a file, in an artifact. Any job of the run can replace an artifact, so the file is named by the hash of
its content, and an output of `plan` holds that name. If this job fails in any way, every test starts as planned.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ci_bot.errors import EnvironmentFault, InputError
from ci_bot.forges.github.assignments import file_name
from ci_bot.forges.github.hosted_runners import HOSTED_LABELS
from ci_bot.forges.github.outputs import TEST_MATRICES, compact_json, placed_without_gpu
from ci_bot.forges.github.results import MAX_ARTIFACT_BYTES
from ci_bot.forges.github.workflow import WorkflowStep
from ci_bot.handlers.response import Response
from ci_bot.model import wire
from ci_bot.model.record import name_with_key
from ci_bot.model.result import JobResult
from ci_bot.pipeline.compare import ComparedTest, WaitingTest, compare, waiting_tests


@dataclass(frozen=True)
class _Comparison:
    """What `plan` hands to `compare`."""

    tests: tuple[WaitingTest, ...]
    #: The outputs of `plan` that are the test stage's job matrices, by name.
    matrices: dict[str, str]
    fork_pull: int | None = None
    #: The labels of a runner without a GPU, for the benchmarks that turn out to need none.
    cpu_labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class _SparedTests:
    """What `compare` hands to `report`."""

    tests: tuple[ComparedTest, ...]


def write_comparison(step: WorkflowStep, response: Response, outputs: dict[str, str]) -> str:
    """Writes the file for `compare`, and returns its name. That is empty if there is nothing to compare."""
    pipeline, tests = response.pipeline, waiting_tests(response.starts)
    if not (pipeline and tests):
        return ""
    matrices = {name: outputs[name] for name in TEST_MATRICES}
    cpu_labels = next((runner.labels for runner in pipeline.policy.runners if runner.arch is None), HOSTED_LABELS)
    word = wire.encode(_Comparison(tests, matrices, pipeline.entry.pull if pipeline.is_fork else None, cpu_labels))
    _folder(step).mkdir(exist_ok=True)
    (_folder(step) / file_name(word)).write_text(word)
    return file_name(word)


def compare_builds(step: WorkflowStep) -> list[ComparedTest]:
    """Sets the outputs that replace the job matrices of the test stage, and the one for `report`."""
    comparison = _read_comparison(step)
    fingerprints = {build for test in comparison.tests for build in (test.build, test.base_build) if build}
    builds = filter(None, (_result(step, build) for build in fingerprints))
    compared = compare(comparison.tests, builds, comparison.fork_pull)
    by_id = {test.id: test for test in compared}
    outputs = {
        name: compact_json(_entries(json.loads(text), by_id, comparison.cpu_labels))
        for name, text in comparison.matrices.items()
    }
    spared = tuple(test for test in compared if test.passed_in)
    # No output may be empty. GitHub would then keep its value from the attempt before.
    step.set_outputs({**outputs, "spared": wire.encode(_SparedTests(spared))})
    return compared


def read_spared_tests(step: WorkflowStep) -> tuple[ComparedTest, ...]:
    word = step.environ.get("CI_BOT_SPARED")
    return wire.decode(_SparedTests, word, "CI_BOT_SPARED").tests if word else ()


def _entries(
    planned: list[dict[str, Any]], compared: dict[str, ComparedTest], cpu_labels: tuple[str, ...]
) -> list[dict[str, Any]]:
    entries = []
    for entry in planned:
        if (test := compared.get(entry["id"])) is None:
            entries.append(entry)
        elif not test.passed_in:
            keyed = entry | {"name": name_with_key(entry["name"], test.key), "needs_digest": test.digest}
            moved = test.has_base_bytes and {"base_digest": test.digest, **placed_without_gpu(cpu_labels)}
            entries.append(keyed | (moved or {}))
    return entries


def _read_comparison(step: WorkflowStep) -> _Comparison:
    name = step.text("CI_BOT_COMPARISON")
    file = _folder(step) / name
    word = file.read_text(errors="replace") if file.is_file() else ""
    if file_name(word) != name:
        raise EnvironmentFault(
            "the run's artifact ci-bot-compare has expired, was changed or could not be downloaded. "
            "Nothing is lost but time: every test starts."
        )
    return wire.decode(_Comparison, word, "The artifact ci-bot-compare")


def _result(step: WorkflowStep, fingerprint: str) -> JobResult | None:
    file = Path(step.text("RUNNER_TEMP"), "ci-bot-results", f"{fingerprint}.json")
    with suppress(OSError, InputError), file.open("rb") as opened:
        return wire.from_json(JobResult, opened.read(MAX_ARTIFACT_BYTES), file.name)
    return None


def _folder(step: WorkflowStep) -> Path:
    return Path(step.text("RUNNER_TEMP"), "ci-bot-compare")
