"""GitHub's button "Re-run", on a run that is no longer the last."""

import pytest

ENDS = {
    "passes": (lambda run: run.finish(), "success"),
    "fails": (lambda run: run.finish(fail="*"), "failure"),
    "is cancelled": (lambda run: run.cancel().finish(), "success"),
    "passes, and its report is lost": (lambda run: run.finish(lose_report=True), "success"),
    "fails, and its report is lost": (lambda run: run.finish(fail="*", lose_report=True), "failure"),
    "is cancelled by force": (lambda run: run.cancel(force=True), "success"),
}
however_it_ends = pytest.mark.parametrize(("end", "state"), ENDS.values(), ids=ENDS)


def bring_to_an_end(github, rerun, end):
    steps = len(rerun.steps)
    end(rerun)
    if len(rerun.steps) == steps:
        github.reconcile()


def superseded_run(pull, later_runs=2):
    old = pull.comment("/bot run").finish()
    for _ in range(later_runs):
        pull.comment("/bot run --disable-reuse-test").finish()
    return old


@however_it_ends
@pytest.mark.parametrize("later_runs", [1, 5])
def test_a_verdict_waits_for_the_rerun_of_a_superseded_run(github, pull, end, state, later_runs):
    old = superseded_run(pull, later_runs)
    last = pull.comment("/bot run --disable-reuse-test").end_jobs()
    old.rerun_job("gemm-sm_80")
    last.report()
    assert pull.gate.state == "pending"
    bring_to_an_end(github, old, end)
    assert pull.gate.state == state


def test_a_run_cancels_it(pull):
    old = superseded_run(pull).rerun_job("gemm-sm_80")
    pull.comment("/bot run")
    assert (old.cancelled, pull.gate.state) == (True, "pending")


def test_its_failure_counts_before_reconcile_has_come(pull):
    superseded_run(pull).rerun_job("gemm-sm_80").finish(fail="*", lose_report=True)
    assert pull.comment("/bot run").job_ids == ["gemm-sm_80"]


@however_it_ends
def test_a_later_commit_that_reuses_the_pass_waits_too(github, pull, end, state):
    old = pull.comment("/bot run").finish()
    pull.push({"README.md": "Other words."})
    pull.comment("/bot run")
    old.rerun_job("gemm-sm_80")
    pull.comment("/bot skip --stage-list *-sm_90a --comment slow")
    assert pull.gate.description.startswith("Waiting for the re-run")
    bring_to_an_end(github, old, end)
    assert (pull.gate.state, f"`gpu-ci`: {state} on {pull.sha[:12]}" in pull.reply) == (state, True)


@however_it_ends
def test_and_so_do_other_pull_requests_and_the_queue_for_the_bases_run(github, end, state):
    base = github.push().finish()
    github.age(days=10)
    base.rerun_job("gemm-sm_80")
    pulls = [github.open_pull({"README.md": words}) for words in ("one", "two")]
    for pull in pulls:
        pull.comment("/bot run")
    commits = [pulls[0].sha, pulls[1].sha, pulls[0].enqueue().run.sha]
    assert {github.gate(commit).state for commit in commits} == {"pending"}
    bring_to_an_end(github, base, end)
    assert {github.gate(commit).state for commit in commits} == {state}


def test_a_rerun_that_ends_just_before_the_wait_is_written_is_not_waited_for(github):
    base = github.push().finish().rerun_job("gemm-sm_80")
    pull = github.open_pull({"README.md": "Other words."})
    github.faults.before(f"POST .*/statuses/{pull.sha}", base.finish)
    pull.comment("/bot run")
    assert pull.gate.state == "success"


def test_rerunning_failed_jobs_does_not_look_at_other_commits(github, pull):
    pipeline = pull.comment("/bot run --disable-fail-fast").finish(fail="*-sm_80").rerun_failed_jobs().finish()
    assert [request for request in pipeline.reported.requests if request.path.endswith("/runs")] == []
    assert pull.gate.state == "success"


@pytest.mark.parametrize("on_a_new_commit", [False, True])
def test_an_old_nightly_that_passes_leaves_the_issue_of_a_newer_failure_open(github, on_a_new_commit):
    old = github.schedule().finish(fail="*")
    if on_a_new_commit:
        github.commit({"README.md": "Other words."})
    new = github.schedule().finish(fail="*")
    (issue,) = github.issues
    body = issue.body
    old.rerun_failed_jobs().finish()
    assert (issue.closed, issue.body) == (None, body)
    new.rerun_failed_jobs().finish()
    assert issue.closed


def test_an_old_nightly_that_fails_opens_no_issue_after_a_newer_pass(github):
    old = github.schedule().finish()
    github.commit({"README.md": "Other words."})
    github.schedule().finish()
    old.rerun_job("gemm-sm_80").finish(fail="*")
    assert github.issues == []
