"""Advisory jobs, targets of one tier and shards under `plan`, `build` and `local`, with real compilers."""

import pytest

from tests.support.project import kernel

MATRIX = """\
TORCH_CUDA_ARCH_LIST: "8.0"
tiers: {nightly: "8.6"}
targets:
  draft: {sources: draft.cu, compiler: nvrtc, required: false}
  lint: {command: "false", required: false}
  k: {sources: k.cu, compiler: nvrtc}
  draft-test: {test: "true", gpus: 0, needs: draft, required: false}
  t: {test: "true", gpus: 0, needs: k, shards: 2}
  new: {test: "true", required: false}
  slow: {sources: k.cu, compiler: nvrtc, tiers: nightly}
"""
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def kernels(project):
    project.commit({"arch_matrix.yaml": MATRIX, "k.cu": kernel(), "draft.cu": kernel(body="x[0] = y;")})
    return project


def states(done):
    return {job["id"].replace("-sm_80", ""): job["state"] for job in done.json["jobs"]}


def test_local_goes_on_after_advisory_failures_and_exits_with_0(kernels):
    done = kernels.run("local", "/bot run", "--json", env=NO_GPU)
    assert (done.status, done.json["gate"]["state"]) == (0, "success")
    assert states(done) == {
        **dict.fromkeys(["draft", "lint", "draft-test"], "failed"),
        **dict.fromkeys(["k", "t-1of2", "t-2of2"], "passed"),
        "new": "not_run",
    }
    assert [job["id"] for job in done.json["jobs"] if job["required"]] == ["k-sm_80", "t-sm_80-1of2", "t-sm_80-2of2"]


def test_a_required_failure_still_stops_local(kernels):
    done = kernels.write({"k.cu": "broken"}).run("local", "/bot run", "--json", env=NO_GPU)
    assert (done.status, states(done)["k"], states(done)["lint"]) == (1, "failed", "cancelled")


def test_plan_marks_each_job_and_says_which_has_no_runner(kernels):
    done = kernels.run("plan", "--json")
    assert [(job["target"], job["required"], job["shard"], job["shards"]) for job in done.json["jobs"][2:]] == [
        ("k", True, 1, 1),
        ("draft-test", False, 1, 1),
        ("t", True, 1, 2),
        ("t", True, 2, 2),
    ]
    assert "new-sm_80 needs a GPU" in done.stderr and "the others start without it" in done.stderr
    assert "slow-sm_86" in kernels.run("plan", "/bot run --tier nightly").stdout


def test_build_fails_for_advisory_jobs_only_if_it_builds_no_others(kernels):
    done = kernels.run("build", "--fail-fast", "--json")
    assert (done.status, states(done)) == (0, {"draft": "failed", "lint": "failed", "k": "passed"})
    assert kernels.run("build", "lint").status == 1


def test_build_takes_a_tier(kernels):
    refused = kernels.run("build", "slow")
    assert (refused.status, "Add `--tier nightly`" in refused.stderr) == (2, True)
    assert states(kernels.run("build", "slow", "--tier", "nightly", "--json")) == {"slow-sm_86": "passed"}
    assert 'Did you mean "nightly"?' in kernels.run("build", "--tier", "nighty").stderr
