"""An advisory job runs and is shown, and nothing that becomes of it decides a status."""

import pytest

from tests.support.github.faults import ALWAYS
from tests.support.github.scene import MATRIX, MATRIX_FILE

LINT = "  lint: {command: lint, per_arch: false, inputs: kernels, required: false}\n"
LINT_TEST = "  lint-test: {test: check, needs: lint, archs: '8.0', inputs: kernels, required: false}\n"
CHECK = "  check: {test: check, needs: gemm, archs: '8.0', inputs: kernels}\n"
STRANDED = "  new: {test: check, archs: '12.0', required: false}\n"
REQUIRED = ["gemm-sm_80", "gemm-sm_90a"]
GREEN = ("success", "2 passed, 0 on a GPU")
GREEN_BUT_FOR_LINT = ("success", "2 passed, 0 on a GPU; 1 advisory job failed: lint")


def pull_with(github, *targets):
    github.commit({MATRIX_FILE: MATRIX + "".join(targets)})
    return github.open_pull()


def with_only_lint_left(pull):
    return pull.comment("/bot run").end_job(REQUIRED[0]).end_job(REQUIRED[1])


def test_a_failure_is_shown_and_stops_nothing(github):
    pull = pull_with(github, LINT, CHECK)
    pipeline = pull.comment("/bot run").end_job("lint", "failure").finish()
    assert pull.gate == ("success", "3 passed, 1 on a GPU; 1 advisory job failed: lint")
    assert pipeline.reported.status == 0
    assert "⚠️ failed (advisory)" in pull.reply and "#### ⚠️ `lint` (advisory)" in pull.reply
    assert "❌" not in pull.reply


def test_a_required_failure_is_counted_alone_and_comes_first(github):
    github.commit({MATRIX_FILE: MATRIX.replace("targets:\n", "targets:\n" + LINT)})
    pull = github.open_pull()
    pull.comment("/bot run").finish(fail=["lint", "gemm-sm_80"])
    assert pull.gate == ("failure", "1 of 2 failed: gemm-sm_80")
    assert pull.reply.index("#### ❌") < pull.reply.index("#### ⚠️")


def test_a_test_whose_advisory_build_failed_decides_nothing(github):
    pull = pull_with(github, LINT, LINT_TEST)
    pull.comment("/bot run").finish(fail="lint")
    assert (pull.gate.state, "`lint-test-sm_80` (advisory): build failed" in pull.reply) == ("success", True)


@pytest.mark.parametrize("conclusion", ["cancelled", "timed_out", "lost"])
def test_an_advisory_job_need_not_finish(github, conclusion):
    pull = pull_with(github, LINT)
    with_only_lint_left(pull).end_job("lint", conclusion).finish()
    assert pull.gate.state == "success"


def test_an_advisory_result_does_not_stand_in_for_a_cancelled_job(github):
    pull = pull_with(github, LINT)
    pipeline = pull.comment("/bot run").end_job("lint").end_job(REQUIRED[0])
    github.reconcile()
    assert pull.gate == ("pending", "Running 3 jobs")
    pipeline.cancel().finish()
    assert pull.gate == ("error", "Cancelled: 1 of 2 passed; /bot run for the rest")


@pytest.mark.parametrize("conclusion", ["success", "cancelled"])
def test_running_only_the_advisory_job_is_no_pass(github, conclusion):
    pull = pull_with(github, LINT)
    pull.comment("/bot run --stage-list lint").end_job("lint", conclusion).finish()
    assert pull.gate == ("pending", "0 of 2 passed; /bot run for the rest")


def test_a_matrix_of_advisory_jobs_alone_never_passes(github):
    pull = pull_with(github, "    required: false\n")
    assert pull.comment("/bot run").finish().job_ids == REQUIRED
    assert (pull.gate.state, "make a target required" in pull.gate.description) == ("error", True)
    assert github.gate(pull.enqueue().finish().run.sha).state == "error"


@pytest.mark.parametrize("key", ["required: false", "tiers: nightly"])
def test_taking_a_target_out_of_the_gate_takes_the_override_role(github, key):
    matrix = MATRIX + "  lint: {command: lint, per_arch: false%s}\ntiers: {nightly: '8.0'}\n"
    github.commit({MATRIX_FILE: matrix % ""})
    pull = github.open_pull({MATRIX_FILE: matrix % f", {key}"})
    pull.comment("/bot run", by="writer").finish(fail="lint")
    assert (pull.gate.state, pull.gate.description.startswith("Drops 1 required job")) == ("pending", True)
    pull.comment("/bot run").finish(fail="lint")
    assert pull.gate.state == "success"


@pytest.mark.parametrize("is_deleted", [False, True])
def test_becoming_required_again_keeps_the_failure(github, is_deleted):
    required = {MATRIX_FILE: MATRIX + LINT.replace("false}", "true}")}
    github.commit(required)
    pull = github.open_pull()
    pull.comment("/bot run").finish()
    pull.push({MATRIX_FILE: MATRIX + LINT})
    failed = pull.comment("/bot run --disable-reuse-test").finish(fail="lint")
    assert pull.gate == GREEN_BUT_FOR_LINT
    if is_deleted:
        failed.delete()
    pull.push(required)
    assert pull.comment("/bot reuse-pipeline").planned.status == 2
    assert "lint" in pull.comment("/bot run").finish(fail="lint").job_ids
    assert pull.gate.state == "failure"


def test_trying_an_advisory_job_again_leaves_the_gate_open(github):
    pull = pull_with(github, LINT)
    pull.comment("/bot run").finish(fail="lint")
    pipeline = pull.comment("/bot run")
    assert (pipeline.job_ids, pull.gate) == (["lint"], GREEN_BUT_FOR_LINT)
    pipeline.finish()
    assert (pull.gate, "✅ passed (advisory, flaky)" in pull.reply) == (GREEN, True)


@pytest.mark.parametrize("event", ["reconcile", "/bot kill", "/bot run", "/bot reuse-pipeline"])
def test_the_gate_does_not_wait_for_an_advisory_job_that_no_runner_picks_up(github, event):
    pull = pull_with(github, LINT)
    pipeline = with_only_lint_left(pull)
    github.reconcile() if event == "reconcile" else pull.comment(event)
    assert (pull.gate, pipeline.cancelled) == (GREEN, event != "reconcile")


def test_reconcile_decides_once_and_the_report_still_comes(github):
    pull = pull_with(github, LINT)
    pipeline = with_only_lint_left(pull)
    github.reconcile()
    written = len(pull.statuses), len(pull.replies)
    github.reconcile()
    assert (len(pull.statuses), len(pull.replies), "⏳ running (advisory)" in pull.reply) == (*written, True)
    pipeline.finish(fail="lint")
    assert pull.gate == GREEN_BUT_FOR_LINT


def test_a_required_test_that_has_not_begun_is_waited_for_though_it_passed_before(github):
    pull = pull_with(github, LINT, CHECK)
    pull.comment("/bot run").finish()
    pull.comment("/bot run --disable-reuse-test").end_job(REQUIRED[0]).end_job(REQUIRED[1])
    github.reconcile()
    assert pull.gate.state == "pending"


@pytest.mark.parametrize("seconds", range(1, 12))
def test_an_advisory_failure_does_not_explain_why_a_lagging_list_lacks_the_tests(github, seconds):
    pull = pull_with(github, LINT, CHECK)
    pull.comment("/bot run").finish()
    pipeline = pull.comment("/bot run --disable-reuse-test").end_job(REQUIRED[0]).end_job(REQUIRED[1])
    pipeline.end_job("lint", "failure").end_job("check-sm_80", "failure")
    pipeline.record("check-sm_80").created += 1
    github.faults.lag("jobs", seconds=seconds, reads=ALWAYS)
    pipeline.report()
    assert pull.gate.state != "success"


def test_a_merge_queue_starts_no_advisory_job_and_the_push_does(github):
    pull = pull_with(github, LINT)
    entry = pull.enqueue().finish()
    assert (entry.job_ids, github.gate(entry.run.sha)) == (REQUIRED, GREEN)
    push = github.push(to=entry.run.sha).finish(fail="lint")
    assert (push.job_ids, github.gate(github.sha, "gpu-ci/post-merge")) == (["lint"], GREEN_BUT_FOR_LINT)


def test_a_scheduled_build_opens_no_issue_for_an_advisory_failure(github):
    github.commit({MATRIX_FILE: MATRIX + LINT})
    github.schedule().finish(fail="lint")
    assert (github.gate(github.sha, "gpu-ci/nightly"), github.issues) == (GREEN_BUT_FOR_LINT, [])


def test_one_that_no_runner_can_take_is_left_out_with_those_that_need_it(github):
    builds = STRANDED.replace("test:", "command: make, test:")
    pull = pull_with(github, builds, "  user: {command: pack, needs: new, archs: '12.0', required: false}\n")
    assert pull.comment("/bot run").finish().job_ids == REQUIRED
    assert pull.gate == GREEN
    assert "`new-sm_120`, `user-sm_120`: advisory, and no runner can take it" in pull.reply
    assert pull.comment("/bot run --stage-list new").planned.status == 2
    assert "no runner of the policy has such hardware" in pull.reply


def test_no_waiver_is_offered_for_an_advisory_failure(github):
    github.commit({MATRIX_FILE: MATRIX + LINT})
    github.push().finish(fail="lint")
    reply = github.open_pull().comment("/bot run").finish(fail="lint").reply
    assert ("also failing on the base" in reply, "/bot skip" in reply) == (True, False)


@pytest.mark.parametrize(("flags", "outcome"), [("", "passed"), (" --stage-list lint", "failed")])
def test_an_experiment_goes_by_advisory_jobs_only_if_it_has_no_others(github, flags, outcome):
    pull = pull_with(github, LINT)
    pull.comment(f"/bot run --skip-test{flags}").finish(fail="lint")
    assert f"Experiment on {pull.sha[:12]}: {outcome}" in pull.reply
