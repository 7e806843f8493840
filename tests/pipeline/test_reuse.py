"""No work twice, and never a result from other inputs."""

import re

import pytest

from tests.support.github.scene import MATRIX, MATRIX_FILE, POLICY, POLICY_FILE, gemm

GONE = "a" * 40


def test_only_jobs_whose_inputs_changed_run_again(two_targets):
    two_targets.comment("/bot run").finish()
    for factor in range(3, 9):
        two_targets.push(gemm(factor))
        pipeline = two_targets.comment("/bot run").finish()
        assert (pipeline.job_ids, two_targets.gate.state) == (["gemm-sm_90a"], "success")
    assert "✅ reused" in two_targets.reply
    assert len(pipeline.planned.requests) + len(pipeline.reported.requests) <= 40


def test_results_come_from_the_merge_base(github, two_targets):
    github.push().finish()
    assert github.open_pull().comment("/bot run").job_ids == ["gemm-sm_90a"]


def test_reuse_pipeline_passes_a_commit_whose_inputs_are_the_same(pull):
    pull.comment("/bot run").finish()
    pull.push({"README.md": "Better words."})
    assert pull.comment("/bot reuse-pipeline", by="writer").job_ids == []
    assert pull.gate == ("success", "2 passed, 0 on a GPU")


def test_a_refused_reuse_names_the_jobs_and_the_files_and_changes_nothing(two_targets):
    running = two_targets.comment("/bot run").end_job("sort-sm_90a")
    two_targets.push({**gemm(3), "README.md": "Other words."})
    gate = two_targets.gate
    reply = two_targets.comment("/bot reuse-pipeline").reply
    assert ("gemm-sm_90a" in reply, "kernels/gemm.cu" in reply) == (True, True)
    assert ("sort" in reply, "README" in reply) == (False, False)
    assert (two_targets.gate, running.cancelled) == (gate, False)


def test_a_failure_is_never_reused_as_a_pass(pull):
    pull.comment("/bot run").finish()
    pull.push({"README.md": "1"})
    pull.comment("/bot run --disable-reuse-test").finish(fail="*-sm_80")
    pull.push({"README.md": "2"})
    assert "gemm-sm_80" in pull.comment("/bot reuse-pipeline").reply
    assert pull.comment("/bot run").job_ids == ["gemm-sm_80"]


@pytest.mark.parametrize("change", ["age", "epoch", "reuse"])
def test_what_ends_reuse(github, change):
    github.commit({MATRIX_FILE: MATRIX + ("    reuse: false\n" if change == "reuse" else "")})
    pull = github.open_pull()
    pull.comment("/bot run").finish()
    github.age(days=15 if change == "age" else 13)
    github.commit({POLICY_FILE: POLICY + ("epoch: 2\n" if change == "epoch" else "")})
    pull.comment("/bot kill")
    assert pull.gate.state == "success", "a green outlives all three"
    pull.push({"README.md": "Other words."})
    assert len(pull.comment("/bot run").job_ids) == 2


def test_a_comment_that_was_edited_cannot_vouch_for_a_commit(github, pull):
    tested = pull.sha
    pipeline = pull.comment("/bot run").finish()
    pull.push({"README.md": "Other words."})
    for status in github.repo.statuses_of(tested):
        status.creator = "writer"
    assert pipeline.url in pull.reply
    assert len(pull.comment("/bot run").job_ids) == 2


@pytest.mark.parametrize(
    "marker",
    [
        "",
        "<!-- ci-bot {broken} -->",
        '<!-- ci-bot {"live":true,"commits":["../x"]} -->',
        f'<!-- ci-bot {{"live":true,"commits":["{GONE}"]}} -->',
    ],
)
def test_a_damaged_live_comment_costs_only_reuse(pull, marker):
    pull.comment("/bot run --archs 8.0").finish()
    pull.replies[-1].body = re.sub("^.*", marker, pull.reply)
    assert pull.comment("/bot run").finish().job_ids == ["gemm-sm_90a"]
    assert pull.gate.state == "success"


def test_a_truncated_tree_gives_the_same_fingerprints(github, pull):
    pull.push({f"kernels/{folder}/{name}.cuh": name for folder in "abc" for name in "xyz"})
    pull.comment("/bot run").finish()
    github.faults.tree_limit = 5
    pull.push({"README.md": "Other words."})
    assert pull.comment("/bot run").job_ids == []
    pull.push({"kernels/c/z.cuh": "edited"})
    assert len(pull.comment("/bot run").job_ids) == 2


def test_tests_run_on_gpus_with_what_a_cpu_built(two_stages):
    pipeline = two_stages.comment("/bot run --gpu-type H100")
    assert [(entry["id"], entry["labels"][-1]) for entry in pipeline.entries("build")] == [("gemm-sm_90a", "cpu")]
    assert [(entry["id"], entry["labels"][-1]) for entry in pipeline.entries("test")] == [("check-sm_90a", "h100")]
    assert pipeline.entry("check-sm_90a")["needs_artifact"] == pipeline.entry("gemm-sm_90a")["outputs_artifact"]
    pipeline.finish()
    two_stages.comment("/bot run").finish()
    assert two_stages.gate == ("success", "4 passed, 2 on a GPU")


def test_a_failed_test_runs_again_without_its_build_until_the_outputs_expire(two_stages):
    first = two_stages.comment("/bot run").finish(fail="check-sm_80")
    second = two_stages.comment("/bot run").finish(fail="check-sm_80")
    assert (second.job_ids, second.entry("check-sm_80")["needs_run"]) == (["check-sm_80"], str(first.run.id))

    first.expire_artifacts()
    third = two_stages.comment("/bot run").finish()
    assert (third.job_ids, third.entry("check-sm_80")["needs_run"]) == (["gemm-sm_80", "check-sm_80"], "")
    assert two_stages.gate.state == "success"


def test_a_fresh_rerun_does_not_renew_its_runs_old_passes(github, pull):
    old = pull.comment("/bot run").finish()
    github.age(days=15)
    old.rerun_job("gemm-sm_90a").finish()
    pull.push({"README.md": "Other words."})
    pull.comment("/bot run").end_job("gemm-sm_80", "cancelled").finish()
    assert pull.gate.state == "error"


def test_a_job_that_sees_the_history_is_not_reused_on_another(github):
    github.commit({MATRIX_FILE: MATRIX + "    checkout: {history: true}\n"})
    pull = github.open_pull()
    pull.comment("/bot run").finish()
    assert pull.comment("/bot run").job_ids == []
    pull.push({})
    assert len(pull.comment("/bot run").job_ids) == 2
