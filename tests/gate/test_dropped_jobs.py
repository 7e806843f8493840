"""Every way to require less than the base does takes the override role, whichever base that is."""

import pytest

from tests.support.github.scene import MATRIX, MATRIX_FILE, gemm

WHOLE_LIST = MATRIX + "    per_arch: false\n"
WITHOUT_AMPERE = {MATRIX_FILE: MATRIX.replace("8.0;", "")}


def run_by_a_writer(pull):
    pull.comment(f"/bot run --commit {pull.sha}", by="writer").finish()
    return pull.gate


@pytest.mark.parametrize(
    ("before", "after", "dropped"),
    [
        (MATRIX, None, "gemm-sm_80, gemm-sm_90a"),
        (WHOLE_LIST, WHOLE_LIST.replace("8.0;", ""), "gemm (sm_80)"),
        (WHOLE_LIST, WHOLE_LIST + "    archs: '>=9.0'\n", "gemm (sm_80)"),
    ],
)
def test_deleting_the_matrix_or_an_architecture_of_a_whole_list_job(github, before, after, dropped):
    github.commit({MATRIX_FILE: before})
    pull = github.open_pull({MATRIX_FILE: after})
    state, description = run_by_a_writer(pull)
    assert (state, description.endswith(f"from the override role: {dropped}")) == ("pending", True)
    assert f"`/bot run --commit {pull.sha}`" in pull.reply
    pull.comment("/bot run")
    assert pull.gate.state == "success"


def test_a_branch_that_began_before_the_matrix_drops_nothing(github):
    github.commit({MATRIX_FILE: None})
    pull = github.open_pull()
    github.commit({MATRIX_FILE: MATRIX})
    assert run_by_a_writer(pull).state == "success"


def green_on_a_lax_base(github, **options):
    """Its base has dropped gemm-sm_80. Against the default branch, it is this change that drops it."""
    pull = github.open_pull(gemm(3), base=github.branch("lax", WITHOUT_AMPERE), **options)
    assert run_by_a_writer(pull).state == "success"
    return pull


def test_another_base_decides_the_gate_again(github):
    pull = green_on_a_lax_base(github)
    assert pull.retarget("main").job_ids == []
    assert (pull.gate.description.startswith("Drops 1"), "The base has changed" in pull.reply) == (True, True)
    pull.comment("/bot kill")
    assert pull.gate.state == "pending"
    pull.retarget("lax")
    assert pull.gate.state == "success"


def test_an_approval_is_for_the_base_that_it_saw(github):
    pull = green_on_a_lax_base(github)
    pull.comment("/bot run")
    pull.retarget("main")
    assert pull.gate.state == "pending"
    pull.comment("/bot run")
    assert pull.gate.state == "success"


def test_a_pipeline_that_was_under_way_reports_against_the_new_base(github):
    pull = green_on_a_lax_base(github)
    pipeline = pull.comment("/bot run --disable-reuse-test", by="writer")
    pull.retarget("main")
    pipeline.finish()
    assert (pipeline.cancelled, pull.gate.state) == (False, "pending")


@pytest.mark.parametrize(("fork", "by_github"), [(True, False), (False, True)])
def test_reconcile_does_it_where_no_event_can(github, fork, by_github):
    pull = green_on_a_lax_base(github, fork=fork)
    pull.retarget("main", by_github=by_github)
    assert pull.gate.state == "success"
    github.reconcile()
    written = len(pull.statuses)
    github.reconcile()
    assert (pull.gate.state, len(pull.statuses)) == ("pending", written)


def test_a_second_pull_request_on_the_commit_can_shut_the_gate_and_cannot_open_it(github):
    pull = green_on_a_lax_base(github)
    github.open_pull(sha=pull.sha)
    assert pull.gate.state == "pending"
    github.open_pull(sha=pull.sha, base="lax")
    assert pull.gate.state == "pending"


def test_an_edit_of_the_title_does_nothing(github):
    pull = green_on_a_lax_base(github)
    assert pull.event("edited", changes={"title": {"from": "Old"}}).requests == []


def test_a_pull_request_that_replaces_a_closed_one_has_its_own_base(github):
    old = github.open_pull(gemm(3), base=github.branch("lax", WITHOUT_AMPERE))
    pipeline = old.comment("/bot run", by="writer").finish(fail="*")
    old.close()
    new = github.open_pull(sha=old.sha)
    pipeline.rerun_failed_jobs().finish()
    assert new.gate.description.startswith("Drops 1")


def test_a_fork_that_was_closed_when_reconcile_came_is_looked_at_when_it_reopens(github):
    pull = green_on_a_lax_base(github, fork=True)
    pull.retarget("main")
    pull.close()
    for _ in range(2):
        github.age(minutes=30)
        github.reconcile()
    pull.reopen()
    github.reconcile()
    assert pull.gate.state == "pending"


def test_a_tier_of_a_commit_without_a_matrix_follows_the_base_too(github):
    github.commit({MATRIX_FILE: MATRIX + "tiers: {nightly: '7.5;9.0a'}\n"})
    lax = github.branch("lax", {MATRIX_FILE: MATRIX + "tiers: {nightly: 9.0a}\n"})
    pull = github.open_pull({MATRIX_FILE: None}, base=lax)
    pull.comment("/bot run --tier nightly").finish()
    assert pull.status("gpu-ci/nightly").state == "success"
    pull.retarget("main")
    assert pull.status("gpu-ci/nightly").state == "pending"
