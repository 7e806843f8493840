"""What happens without a comment."""

import pytest

from tests.support.github.scene import MATRIX, MATRIX_FILE, POLICY, POLICY_FILE, gemm


def test_a_hint_goes_only_where_there_is_no_gate(pull):
    assert pull.gate == ("pending", "Comment /bot run to build and test this commit")
    tested = pull.sha
    pull.comment("/bot run").finish()
    pull.push(gemm(3))
    pull.push(to=tested)
    assert pull.gate.state == "success"


def test_a_hint_does_not_bury_a_gate_that_came_in_between(github, pull):
    late = pull.push(gemm(3), queued=True)
    github.faults.before("POST .*/statuses", lambda: pull.comment("/bot run").finish())
    late.plan()
    assert pull.gate.state == "success"


def test_the_policy_can_run_branches_at_once_but_never_forks(github):
    github.commit({POLICY_FILE: POLICY + "events: {pull_request: run}\n"})
    pull, fork = github.open_pull(), github.open_pull(fork=True)
    assert pull.push(gemm(3)).finish().job_ids == ["gemm-sm_80", "gemm-sm_90a"]
    assert (pull.opened.cancelled, pull.gate.state, fork.gate) == (True, "success", None)


def test_a_pull_request_cannot_set_its_own_policy(github):
    assert github.open_pull({POLICY_FILE: POLICY + "events: {pull_request: run}\n"}).opened.job_ids == []


def test_closing_cancels(pull):
    pipeline = pull.comment("/bot run")
    pull.close()
    assert pipeline.cancelled


def test_a_push_builds_its_tier_and_reuses_the_push_before(github, two_targets):
    assert len(github.push().finish().job_ids) == 4
    assert github.push(gemm(3)).finish().job_ids == ["gemm-sm_80", "gemm-sm_90a"]
    assert (github.gate(github.sha), github.gate(github.sha, "gpu-ci/post-merge").state) == (None, "success")


def test_without_the_tier_a_push_builds_the_required_list(github):
    assert github.push().finish().job_ids == ["gemm-sm_80", "gemm-sm_90a"]


@pytest.mark.parametrize(("tier", "status"), [("off", None), ("postmerge", "error")])
def test_a_tier_that_the_policy_turns_off_or_misspells(github, tier, status):
    assert github.push({POLICY_FILE: f"events: {{push: {tier}}}"}).job_ids == []
    assert (github.gate(github.sha, f"gpu-ci/{tier}") or [None])[0] == status


def test_the_merge_queue_reuses_what_the_merge_left_alone(github, two_targets):
    two_targets.comment("/bot run").finish()
    github.commit({"sort/sort.cu": "2"})
    queued = two_targets.enqueue().finish()
    assert (queued.job_ids, github.gate(queued.run.sha).state) == (["sort-sm_90a"], "success")


def test_overrides_stay_out_of_the_merge_queue_and_drops_do_not_hold_it_up(github):
    pull = github.open_pull({MATRIX_FILE: MATRIX.replace("8.0;", "")})
    pull.comment('/bot skip --comment "urgent"')
    queued = pull.enqueue().finish()
    assert (queued.job_ids, github.gate(queued.run.sha).state) == (["gemm-sm_90a"], "success")


def test_a_merge_that_cannot_be_planned_does_not_leave_the_queue_waiting(github, pull):
    github.commit({MATRIX_FILE: "targets: {}"})
    gate = github.gate(pull.enqueue().run.sha)
    assert (gate.state, "arch_matrix.yaml:1" in gate.description) == ("error", True)


def test_a_dispatch_builds_the_tier_that_it_names(github, two_targets):
    assert github.dispatch("nightly").finish().job_ids == ["gemm-sm_75", "gemm-sm_90a", "sort-sm_75", "sort-sm_90a"]
    assert len(github.dispatch().finish().job_ids) == 2
    assert github.gate(github.sha, "gpu-ci/required").state == "success"
    assert 'Did you mean "nightly"?' in github.dispatch("nihgtly").planned.stderr
    assert github.dispatch(by="triager").job_ids == []


def test_a_schedule_reuses_nothing(github):
    github.schedule().finish()
    second = github.schedule()
    assert len(second.job_ids) == 2
    second.cancel().finish()
    assert github.gate(github.sha, "gpu-ci/nightly").state == "error"


def test_one_issue_follows_a_failing_schedule_until_it_passes(github):
    assert "| Target | sm_80 | sm_90a |" in github.schedule().finish().reported.summary
    passed, first = github.sha, github.commit(gemm(3))
    github.schedule().finish(fail="*-sm_80")
    (issue,) = github.issues
    assert f"1 commit since the last pass, on {passed}" in issue.body
    assert (first in issue.body, "❌ `gemm-sm_80`" in issue.body) == (True, True)

    second = github.commit(gemm(4))
    github.schedule().finish(fail="*-sm_90a")
    assert github.issues == [issue]
    assert (second in issue.body, "❌ `gemm-sm_80`" in issue.body, bool(issue.closed)) == (True, False, False)

    github.schedule().finish()
    assert issue.closed


def test_the_local_command_names_a_tier_only_where_the_matrix_has_it(github, pull):
    for pipeline in (pull.enqueue(), github.schedule(), github.dispatch(), pull.merge()):
        assert 'ci-bot local "/bot run --stage-list gemm-sm_80"' in pipeline.finish(fail="*-sm_80").reported.summary


def test_a_schedule_that_cannot_be_planned_gets_its_issue_too(github):
    github.commit({MATRIX_FILE: "targets: {}"})
    github.schedule()
    github.reconcile()
    github.reconcile()
    (issue,) = github.issues
    assert "arch_matrix.yaml:1" in issue.body


def test_a_dispatch_that_fails_on_a_pull_requests_commit_shuts_its_gate(github, pull):
    pull.comment("/bot run").finish()
    github.dispatch(branch=pull.issue.head.branch).finish(fail="*-sm_80")
    pull.comment("/bot kill")
    assert pull.gate.state == "failure"
    assert (pull.comment("/bot run").finish().job_ids, pull.gate.state) == (["gemm-sm_80"], "success")


def test_a_second_dispatch_does_not_erase_the_failure_of_the_first(github, pull):
    pull.comment("/bot run").finish()
    github.dispatch(branch=pull.issue.head.branch).finish(fail="*-sm_80")
    github.dispatch(branch=pull.issue.head.branch).cancel().finish()
    assert (pull.gate.state, pull.enqueue().job_ids) == ("failure", ["gemm-sm_80"])


def test_the_bases_pass_is_not_reused_while_the_nightly_after_a_failed_one_runs(github):
    github.push().finish()
    github.schedule().finish(fail="*-sm_80")
    github.schedule()
    assert github.open_pull({"README.md": "Other words."}).comment("/bot run").job_ids == ["gemm-sm_80"]
