"""Real jobs on a runner, between the plan that describes them and the artifacts that they leave."""

import json
import re

import pytest

from tests.support.github.scene import MATRIX_FILE, POLICY_FILE
from tests.support.project import ci_bot


def pipeline_of(github, targets, files=None):
    matrix = {MATRIX_FILE: f"TORCH_CUDA_ARCH_LIST: 8.0\ntargets:\n  {targets}\n"}
    github.commit({**matrix, **(files or {})})
    return github.open_pull().comment("/bot run")


@pytest.mark.parametrize(
    ("label", "keys", "minutes"),
    [("ubuntu-24.04", "", 360), ("ubuntu-24.04", ", timeout_minutes: 20", 50), ("self-hosted", "", 390)],
)
def test_the_workflows_limit_stays_within_a_hosted_runners(github, label, keys, minutes):
    pipeline = pipeline_of(
        github, f"k: {{command: make{keys}}}", {POLICY_FILE: f"runners: [{{name: r, labels: {label}}}]"}
    )
    assert pipeline.entry("k-sm_80")["timeout_minutes"] == minutes


@pytest.mark.parametrize(("keys", "state"), [("", "success"), (", env: {CUDA_HOME: /usr}", "failure")])
def test_the_bots_toolkit_stands_in_for_an_images_but_not_for_one_that_the_matrix_names(github, tmp_path, keys, state):
    github.variables["CUDA_HOME"] = str(tmp_path)
    keys = keys.replace("/usr", str(tmp_path))
    pipeline = pipeline_of(
        github, f"k: {{sources: kernels/gemm.cu, test: 'test $CUDA_HOME = {tmp_path}', gpus: 0{keys}}}"
    )
    pipeline.finish(really=True)
    assert pipeline.record("k-sm_80").conclusion == state
    assert ("which lacks the compiler" in pipeline.reply) == (state == "success")


def test_names_that_an_artifact_cannot_hold_reach_the_test_all_the_same(github):
    build = 'mkdir "$CI_BOT_OUT/a:b"; echo 1 > "$CI_BOT_OUT/a:b/c?d"; touch "log 12:30"'
    test = 'cat "$CI_BOT_IN/a:b/c?d"'
    targets = f"k: {{command: '{build}', artifacts: 'log*'}}\n  t: {{needs: k, gpus: 0, test: '{test}'}}"
    pipeline = pipeline_of(github, targets).finish(really=True)
    names = [name for artifact in pipeline.run.artifacts for name in artifact.files]
    assert ([name for name in names if re.search("[:?]", name)], "artifacts/log 12%3A30" in names) == ([], True)
    assert pipeline.record("t-sm_80").conclusion == "success"


def test_a_job_uploads_nothing_that_an_earlier_job_left(github, tmp_path):
    entry = pipeline_of(github, "k: {command: 'true'}").entry("k-sm_80")
    github.repo.objects.check_out(entry["sha"], tmp_path / "checkout")
    for left in ("result/earlier.json", "out/k-sm_80/earlier"):
        (tmp_path / "ci-bot-job" / left).parent.mkdir(parents=True)
        (tmp_path / "ci-bot-job" / left).touch()
    env = {"CI_BOT_JOB": json.dumps(entry), "RUNNER_TEMP": str(tmp_path)}
    assert ci_bot("event", "job", cwd=tmp_path / "checkout", env=env).status == 0
    assert list(tmp_path.rglob("earlier*")) == []
