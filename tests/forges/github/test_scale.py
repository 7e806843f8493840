"""The largest pipeline that GitHub allows fits into the outputs of `plan`."""

import random

import pytest

from tests.support.github.scene import MATRIX_FILE, POLICY, POLICY_FILE, GitHub

IMAGE = "ghcr.io/acme/kernels-ci@sha256:" + "0123456789abcdef" * 4


def noise(seed, characters):
    return random.Random(seed).randbytes(characters // 2).hex()


def matrix(characters):
    axes = f"axes: {{PART: {list(range(128))}}}, container: '{IMAGE}', inputs: kernels"
    return f"""\
TORCH_CUDA_ARCH_LIST: "8.0;9.0a"
targets:
  attention-kernels: {{command: "echo built $PART # {noise(1, characters)}", {axes}}}
  attention-kernel-tests: {{needs: attention-kernels, test: "./check {noise(2, characters)}", {axes}}}
"""


@pytest.fixture
def github():
    with GitHub(described=False) as github:
        yield github


@pytest.mark.parametrize(("characters", "is_old"), [(0, False), (20_000, True)])
def test_256_jobs_in_each_stage_fit(github, characters, is_old):
    github.has_old_workflow = is_old
    quarantine = "".join(f"  '*test_{noise(number, 40)}': It hangs at times.\n" for number in range(48))
    github.commit({MATRIX_FILE: matrix(characters), POLICY_FILE: f"{POLICY}quarantine:\n{quarantine}"})
    github.push().finish()
    pull = github.open_pull()
    pipeline = pull.comment("/bot run")
    assert (len(pipeline.entries("build")), len(pipeline.entries("test"))) == (256, 256)
    outputs = pipeline.planned.outputs
    assert sum(len((name + value).encode("utf-16")) for name, value in outputs.items()) < 1_000_000
    assert len(outputs["pipeline"]) < 128 << 10

    entry = next(entry for entry in pipeline.entries("build") if "job_file" in entry or not characters)
    assert f"built {entry['id'].rpartition('-')[2]}" in pipeline.run_job(entry["id"]).ran[entry["id"]].output
    pipeline.finish()
    assert pull.gate == ("success", "512 passed, 256 on a GPU")
    assert len(pipeline.requests) <= 40
    assert "artifacts are on the page of [the run]" in pipeline.reply


def test_a_large_runs_results_are_found_also_while_it_runs_and_after_a_rerun(github):
    target = "t: {gpus: 0, test: ./check, shards: 160}"
    pull = github.open_pull({MATRIX_FILE: f'TORCH_CUDA_ARCH_LIST: "8.0"\ntargets:\n  {target}\n'})
    pipeline = pull.comment("/bot run --disable-fail-fast")
    job = pipeline.job_ids[0]
    pipeline.end_job(job, "failure", result={"log_tail": "the first failure"})
    assert "the first failure" in pull.comment("/bot status").reply
    assert "the first failure" in pipeline.finish().reply
    pipeline.rerun_failed_jobs().end_job(job, "failure", result={"log_tail": "the second failure"})
    assert "the second failure" in pull.comment("/bot status").reply


def test_a_pipeline_that_fits_needs_no_artifact(github):
    pipeline = github.open_pull().comment("/bot run")
    assert (pipeline.run.artifacts, ["job" in entry for entry in pipeline.entries()]) == ([], [True, True])


@pytest.mark.parametrize("trouble", ["expired", "replaced"])
def test_a_job_whose_definition_is_lost_or_replaced_fails(github, trouble):
    targets = "".join(
        f'  {name}: {{gpus: 0, axes: {{N: {list(range(9))}}}, test: "{name} # {noise(name, 90_000)}"}}\n'
        for name in ("true", "false")
    )
    pull = github.open_pull({MATRIX_FILE: f'TORCH_CUDA_ARCH_LIST: "8.0"\ntargets:\n{targets}'})
    pipeline = pull.comment("/bot run")
    entry, other = [entry for entry in pipeline.entries() if "job_file" in entry][:2]
    if trouble == "expired":
        pipeline.expire_artifacts()
    else:
        files = pipeline.run.artifact("ci-bot-plan").files
        files[entry["job_file"]] = files[other["job_file"]]
    done = pipeline.run_job(entry["id"]).finish().ran[entry["id"]]
    assert (done.status, pull.gate.state) == (3, "failure")
    assert "Start a new run" in done.output
