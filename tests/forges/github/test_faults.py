"""GitHub on a bad day: no second status or comment, no false green, and a bounded wait."""

import pytest

from tests.support.github.faults import ALWAYS
from tests.support.github.scene import MATRIX_FILE

STRIKES = {
    "502": lambda faults, pattern: faults.fail(pattern, 502, times=2),
    "502 after the write": lambda faults, pattern: faults.fail(pattern, 502, after_write=True),
    "no answer after the write": lambda faults, pattern: faults.hang_up(pattern),
    "403 with Retry-After": lambda faults, pattern: faults.rate_limit(pattern, 403, retry_after=5),
    "403 until a reset": lambda faults, pattern: faults.rate_limit(pattern, 403, reset_in=5),
    "429 alone": lambda faults, pattern: faults.rate_limit(pattern, 429),
}


@pytest.mark.parametrize("pattern", ["POST .*/statuses", "POST .*/comments$", "GET .*/statuses"])
@pytest.mark.parametrize("strike", STRIKES.values(), ids=STRIKES)
def test_a_passing_fault_leaves_no_trace(github, pull, strike, pattern):
    strike(github.faults, pattern)
    pipeline = pull.comment("/bot run").end_jobs()
    strike(github.faults, pattern)
    pipeline.report()
    assert [status.state for status in pull.statuses] == ["pending", "pending", "success"]
    assert len(pull.replies) == 2


def test_a_write_that_times_out_is_not_sent_again(github, pull):
    github.faults.time_out("POST .*/statuses")
    assert len(pull.comment("/bot run").job_ids) == 2
    assert len(pull.statuses) == 2


def test_a_wait_past_the_bots_patience_is_not_begun(github, pull):
    github.variables["CI_BOT_PATIENCE"] = "90"
    github.faults.rate_limit("GET .*/pulls", retry_after=3000, times=ALWAYS)
    pipeline = pull.comment("/bot run")
    assert (pipeline.planned.status, sum("/pulls" in str(request) for request in pipeline.planned.requests)) == (3, 1)


@pytest.mark.parametrize(
    "pattern", ["/permission", "/pulls", "/compare", "/git/trees", "/contents/arch", "/contents/config", "/statuses"]
)
def test_a_lasting_fault_starts_nothing_and_is_told(github, pull, pattern):
    github.faults.fail(pattern, 500, times=ALWAYS)
    pipeline = pull.comment("/bot run")
    assert (pipeline.planned.status, pipeline.job_ids, len(pull.statuses)) == (3, [], 1)
    assert "The bot failed" in pull.reply


@pytest.mark.parametrize("pattern", ["/reactions", "/graphql", "/artifacts$", "/zip", "POST .*/comments$"])
def test_the_gate_needs_none_of_these(github, pull, pattern):
    github.faults.fail(pattern, 500, times=ALWAYS)
    pull.comment("/bot run").finish()
    assert pull.gate.state == "success"


def test_a_report_that_cannot_read_the_jobs_leaves_the_gate_to_reconcile(github, pull):
    pipeline = pull.comment("/bot run").end_jobs()
    github.faults.fail("/jobs", 500, times=ALWAYS)
    assert (pipeline.report().reported.status, pull.gate.state) == (3, "pending")
    assert "The bot failed" in pull.reply
    github.faults.clear()
    github.reconcile()
    assert pull.gate.state == "success"


def test_report_waits_for_a_list_that_lags(github, pull):
    pipeline = pull.comment("/bot run")
    github.faults.lag("jobs", reads=2)
    pipeline.finish()
    assert pull.gate.state == "success"


@pytest.mark.parametrize("before_the_jobs_exist", [False, True])
def test_a_list_that_hides_a_failure_does_not_let_an_older_pass_stand(github, pull, before_the_jobs_exist):
    pull.comment("/bot run").finish()
    github.age(minutes=1)
    pipeline = pull.comment("/bot run --disable-reuse-test")
    github.faults.lag("jobs", reads=ALWAYS, seconds=30 * before_the_jobs_exist)
    pipeline.finish(fail="*-sm_80")
    assert pull.gate.state == "pending"
    github.faults.clear()
    github.reconcile()
    assert pull.gate.state == "failure"


def test_a_writer_in_between_makes_the_verdict_be_worked_out_again(github, pull):
    twin = github.open_pull(sha=pull.sha)
    pipeline = pull.comment("/bot run").end_jobs()
    github.faults.before("POST .*/statuses", lambda: twin.comment("/bot run --disable-reuse-test"))
    pipeline.report()
    assert pull.gate == ("pending", "Running 2 jobs")


def test_long_lists_are_read_to_their_end(github, pull):
    for number in range(120):
        github.repo.add_comment(pull.number, "stranger", f"Remark {number}")
    first = pull.comment("/bot run --archs 8.0").finish()
    pull.push({"README.md": "Other words."})
    assert (first.job_ids, pull.comment("/bot run").job_ids) == (["gemm-sm_80"], ["gemm-sm_90a"])


@pytest.mark.parametrize("lose_report", [False, True])
@pytest.mark.parametrize("body", ["/bot kill", "/bot run", "/bot reuse-pipeline"])
def test_a_later_command_draws_no_verdict_from_a_list_that_is_behind(github, pull, body, lose_report):
    pull.comment("/bot run").finish()
    github.age(minutes=1)
    pull.comment("/bot run --disable-reuse-test").finish(fail="*-sm_80", lose_report=lose_report)
    gate = pull.gate
    github.faults.lag("jobs", reads=ALWAYS, seconds=30)
    assert "is behind" in pull.comment(body).reply
    assert pull.gate == gate


def test_reconcile_finds_a_pipeline_that_the_live_comment_never_heard_of(github, pull):
    tested = pull.sha
    github.faults.fail("POST .*/comments$", times=ALWAYS)
    pipeline = pull.comment("/bot run")
    github.faults.clear()
    pull.push({"README.md": "Other words."})
    github.reconcile()
    assert pipeline.cancelled
    pipeline.finish(lose_report=True)
    github.reconcile()
    assert github.gate(tested).state == "error"


def test_a_list_of_jobs_that_fails_in_pages_of_100_is_read_in_pages_of_30(github):
    github.commit(
        {MATRIX_FILE: f"TORCH_CUDA_ARCH_LIST: 8.0\ntargets:\n  k: {{command: make, axes: {{V: {[*range(70)]}}}}}"}
    )
    pull = github.open_pull()
    github.faults.fail(r"/jobs\?.*per_page=100", times=ALWAYS)
    pull.comment("/bot run").finish()
    assert pull.gate == ("success", "70 passed, 0 on a GPU")


@pytest.mark.parametrize("what", ["statuses", "jobs", "tree"])
def test_a_base_whose_results_cannot_be_read_stops_nothing(github, what):
    base = github.push().finish()
    pull = github.open_pull()
    patterns = {"statuses": f"{github.sha}/statuses", "jobs": f"{base.run.id}/jobs", "tree": f"trees/{github.sha}"}
    github.faults.fail(patterns[what], 500, times=ALWAYS)
    assert "base unknown" in pull.comment("/bot run").finish(fail="*-sm_80").reply
    assert (pull.comment("/bot status").planned.status, pull.gate.state) == (0, "failure")


def test_none_of_the_bases_passes_is_reused_while_one_of_its_runs_cannot_be_read(github):
    github.push().finish()
    failed = github.schedule().finish(fail="*")
    github.faults.fail(f"{failed.run.id}/jobs", 500, times=ALWAYS)
    assert len(github.open_pull({"README.md": "Other words."}).comment("/bot run").job_ids) == 2


@pytest.mark.parametrize("status", [422, 500, 502])
def test_a_change_too_large_to_compare_still_has_a_merge_base(github, pull, status):
    github.faults.fail(r"/compare/.*\?per_page=1$", status, times=ALWAYS)
    pull.comment("/bot run").finish()
    assert pull.gate.state == "success"


def test_the_nightlys_issue_opens_though_the_commits_cannot_be_listed(github):
    github.schedule().finish()
    github.faults.fail("/compare/", times=ALWAYS)
    github.schedule().finish(fail="*")
    assert "could not list the commits" in github.issues[0].body


@pytest.mark.parametrize(("reads", "state"), [(10, "success"), (ALWAYS, "pending")])
def test_report_gives_a_lagging_list_all_its_patience_and_then_offers_a_run(github, monkeypatch, reads, state):
    pull, waits = github.open_pull(fork=True), []
    pipeline = pull.comment(f"/bot run --commit {pull.sha}")
    monkeypatch.setattr("time.sleep", waits.append)
    github.variables["CI_BOT_PATIENCE"] = "90"
    github.faults.lag("jobs", reads=reads)
    pipeline.finish()
    assert pull.gate.state == state
    if state == "pending":
        assert (round(sum(waits)), f"```\n/bot run --commit {pull.sha}\n```" in pull.reply) == (90, True)


def test_no_record_of_pushes_is_no_proof_that_the_head_stood_still(github, pull):
    github.repo.pushes.clear()
    assert f"--commit {pull.sha}" in pull.comment("/bot skip --comment urgent").reply
    assert pull.gate.state == "pending"
    pull.comment(f"/bot skip --comment urgent --commit {pull.sha}")
    assert pull.gate.state == "success"
