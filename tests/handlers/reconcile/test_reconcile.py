"""No stuck gate, and no command without an answer."""

import pytest

from tests.support.github.faults import ALWAYS
from tests.support.github.scene import gemm


def test_a_lost_report_is_made_up_for_once(github, pull):
    pull.comment("/bot run").finish(lose_report=True)
    assert pull.gate == ("pending", "Running 2 jobs")
    github.reconcile()
    assert (pull.gate.state, "✅ passed" in pull.reply) == ("success", True)

    written = len(pull.statuses), len(pull.replies)
    github.reconcile()
    assert (len(pull.statuses), len(pull.replies)) == written


def test_a_forced_cancel_is_reported_on_a_commit_that_is_no_longer_the_head(github, pull):
    tested = pull.sha
    pull.comment("/bot run").cancel(force=True)
    pull.push(gemm(3))
    github.reconcile()
    assert github.gate(tested).state == "error"


def test_a_lost_schedule_still_opens_its_issue(github):
    github.schedule().finish(fail="*", lose_report=True)
    github.reconcile()
    assert (github.gate(github.sha, "gpu-ci/nightly").state, len(github.issues)) == ("failure", 1)


def test_pipelines_that_nobody_wants_are_cancelled(github):
    pulls = current, moved, closed, tried = [github.open_pull() for _ in range(4)]
    pipelines = [pull.comment("/bot run --skip-test" if pull is tried else "/bot run") for pull in pulls]
    moved.push(gemm(3))
    tried.push(gemm(3))
    closed.close(queued=True)
    github.reconcile()
    assert [pipeline.cancelled for pipeline in pipelines] == [False, True, True, True]
    assert current.gate == ("pending", "Running 2 jobs")


def test_a_pipeline_that_no_runner_takes_is_cancelled_and_one_that_moves_is_not(github, pull):
    stuck, busy = pull.comment("/bot run"), github.open_pull().comment("/bot run").start_job("gemm-sm_80")
    github.age(hours=11)
    github.reconcile()
    assert not stuck.cancelled
    github.age(hours=2)
    github.reconcile()
    github.reconcile()
    assert (stuck.cancelled, busy.cancelled) == (True, False)
    assert sum("No runner took" in reply.body for reply in pull.replies) == 1


def test_a_command_whose_run_never_began_is_answered_once(github, pull):
    pull.comment("See a/b.cu", queued=True).cancel(force=True)
    pull.comment("/bot run --archs 8.0", queued=True).cancel(force=True)
    github.reconcile()
    github.reconcile()
    assert len(pull.replies) == 1
    assert "```\n/bot run --archs 8.0\n```" in pull.reply


def test_a_fault_holds_up_no_other_pull_request_and_is_tried_again(github):
    first, second = github.open_pull(), github.open_pull()
    for pull in (first, second):
        pull.comment("/bot run").finish(lose_report=True)
    github.age(hours=1)
    github.faults.fail(f"POST .*/statuses/{first.sha}", times=ALWAYS)
    assert github.reconcile().status == 3
    assert (first.gate.state, second.gate.state) == ("pending", "success")
    github.faults.clear()
    github.reconcile()
    assert first.gate.state == "success"


def test_an_idle_reconcile_does_not_look_at_pull_requests(github):
    for _ in range(6):
        github.open_pull().comment("/bot run").finish(fail="*")
    github.age(minutes=30)
    github.reconcile()
    assert len(github.reconcile().requests) <= 10


def test_two_lost_reports_notify_once(github, pull):
    pull.comment("/bot run").finish(fail="*", lose_report=True)
    pull.comment("/bot run").finish(lose_report=True)
    github.reconcile()
    assert (pull.gate.state, len(pull.replies)) == ("success", 2)


def test_an_entry_that_left_the_merge_queue_is_cancelled(github):
    kept, removed = github.open_pull().enqueue(), github.open_pull().enqueue()
    del github.repo.branches[removed.run.branch]
    github.reconcile()
    assert (kept.cancelled, removed.cancelled) == (False, True)


def test_a_run_that_can_never_be_reported_does_not_hold_reconcile_back(github, pull):
    github.start("pull_request", {}, title="pull 999", queued=True).cancel(force=True)
    assert github.reconcile().status == 0

    pull.comment("/bot run").finish(lose_report=True)
    github.faults.fail("POST .*/statuses", 403, times=ALWAYS)
    assert github.reconcile().status == 3
    github.age(days=2)
    assert github.reconcile().status == 0


def test_a_merge_queue_entry_whose_plan_never_ran_is_failed(github, pull):
    queued = pull.enqueue(queued=True).cancel(force=True)
    github.reconcile()
    assert github.gate(queued.run.sha).state == "error"


def test_rerunning_all_jobs_of_a_reported_run_leaves_nothing_to_report(github, pull):
    pull.comment("/bot run").finish().rerun_all_jobs()
    written = len(pull.statuses), len(pull.replies)
    github.reconcile()
    assert (len(pull.statuses), len(pull.replies)) == written


@pytest.mark.parametrize(("fail", "before", "after"), [((), "*", "success"), ("*", (), "failure")])
def test_the_rerun_of_an_old_run_counts_though_its_report_is_lost(github, pull, fail, before, after):
    old = pull.comment("/bot run --archs 8.0").finish()
    for _ in range(3):
        pull.comment("/bot run --disable-reuse-test --archs 8.0").finish(fail=before)
    pull.comment("/bot run --archs 9.0a").finish()
    old.rerun_job("gemm-sm_80").finish(fail=fail, lose_report=True)
    github.reconcile()
    assert pull.gate.state == after


def test_a_lost_run_that_is_cancelled_before_its_second_plan_is_reported(github, pull):
    pull.comment("/bot run").finish(lose_report=True).rerun_all_jobs(queued=True)
    pull.comment("/bot run")
    github.reconcile()
    assert pull.gate.state == "success"


@pytest.mark.parametrize("listing", ["runs", "filtered runs"])
def test_a_run_that_a_stale_list_hid_is_not_passed_over_for_ever(github, pull, listing):
    github.reconcile()
    pull.comment("/bot run").finish(lose_report=True)
    github.age(hours=1)
    github.faults.lag(listing, reads=ALWAYS, seconds=7200)
    assert "lists of runs are behind" in github.reconcile().stderr
    assert pull.gate.state == ("pending" if listing == "runs" else "success")
    github.faults.clear()
    github.age(minutes=30)
    assert (github.reconcile().status, pull.gate.state) == (0, "success")


def test_two_lost_reports_notify_once_while_a_third_pipeline_runs(github, pull):
    for _ in range(2):
        pull.comment("/bot run").finish(fail="*", lose_report=True)
    pull.comment("/bot run")
    before = len(pull.replies)
    github.reconcile()
    assert len(pull.replies) <= before + 1
