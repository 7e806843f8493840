"""`run`, `kill`, `status` and `help`."""

import pytest

from tests.support.github.scene import MATRIX, MATRIX_FILE, POLICY, POLICY_FILE, gemm

BOTH = ["gemm-sm_80", "gemm-sm_90a"]


def test_from_the_comment_to_a_green_gate(pull):
    pipeline = pull.comment("/bot run")
    assert (pipeline.job_ids, pipeline.fail_fast, pipeline.comment.reactions) == (BOTH, True, ["eyes"])
    assert [(entry["sha"], entry["labels"]) for entry in pipeline.entries()] == [(pull.sha, ["self-hosted", "cpu"])] * 2
    assert pull.gate == ("pending", "Running 2 jobs")
    assert "| `gemm` | ⏳ running | ⏳ running |" in pull.reply

    pipeline.finish()
    assert pull.gate == ("success", "2 passed, 0 on a GPU")
    assert "| Target | sm_80 | sm_90a |" in pull.reply
    assert [reply.minimized for reply in pull.replies] == [True, False]
    assert len(pipeline.planned.requests) + len(pipeline.reported.requests) <= 40


def test_partial_runs_add_up_to_a_pass(pull):
    pull.comment("/bot run --archs 8.0").finish()
    assert pull.gate == ("pending", "1 of 2 passed; /bot run for the rest")

    pipeline = pull.comment("/bot run").finish()
    assert pipeline.job_ids == ["gemm-sm_90a"]
    assert pull.gate.state == "success"


def test_any_number_of_partial_runs_add_up(github):
    archs = ["7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "12.0"]
    pull = github.open_pull({MATRIX_FILE: MATRIX.replace("8.0;9.0a", "9.0a;" + ";".join(archs))})
    for arch in [*archs, "9.0a"]:
        assert pull.gate.state == "pending"
        assert len(pull.comment(f"/bot run --archs {arch}").finish().job_ids) == 1
    assert pull.gate == ("success", "8 passed, 0 on a GPU")


@pytest.mark.parametrize(
    ("conclusion", "state"),
    [
        ("failure", "failure"),
        ("timed_out", "failure"),
        ("lost", "failure"),
        ("cancelled", "error"),
        ("skipped", "error"),
    ],
)
def test_only_a_success_passes(pull, conclusion, state):
    pipeline = pull.comment("/bot run").end_job("gemm-sm_80").end_job("gemm-sm_90a", conclusion).finish()
    assert (pull.gate.state, pipeline.reported.status) == (state, 1)


def test_a_job_without_a_record_does_not_pass(pull):
    pipeline = pull.comment("/bot run").end_jobs()
    pipeline.run.jobs.remove(pipeline.record("gemm-sm_80"))
    pipeline.report()
    assert pull.gate == ("error", "Cancelled: 1 of 2 passed; /bot run for the rest")


def test_a_jobs_own_word_does_not_move_the_gate(pull):
    pull.comment("/bot run").end_job("gemm-sm_80", "failure", result={"state": "passed"}).finish()
    assert pull.gate == ("failure", "1 of 2 failed: gemm-sm_80")


def test_rerunning_failed_jobs_counts_even_in_an_older_run(pull):
    first = pull.comment("/bot run").finish(fail="*-sm_80")
    for _ in range(3):
        pull.comment("/bot run").finish(fail="*-sm_80")
    first.rerun_failed_jobs().finish()
    assert pull.gate.state == "success"


def test_the_latest_result_wins(pull):
    pull.comment("/bot run").finish()
    assert pull.comment("/bot run --disable-reuse-test").finish(fail="*-sm_80").job_ids == BOTH
    assert pull.gate.state == "failure"


def test_a_second_attempt_of_plan_starts_nothing(pull):
    pipeline = pull.comment("/bot run").finish(fail="*")
    pull.push(gemm(3))
    assert pipeline.rerun_all_jobs().job_ids == []
    assert "re-run of an old command" in pull.reply
    assert "```\n/bot run\n```" in pull.reply


def test_a_result_goes_on_the_commit_that_was_tested(github, pull):
    tested, pipeline = pull.sha, pull.comment("/bot run")
    pull.push(gemm(3))
    pipeline.finish()
    assert (github.gate(tested).state, pull.gate.state) == ("success", "pending")
    assert "outdated" in pull.reply


def test_a_run_cancels_the_pipelines_before_it_and_keeps_the_live_comment(pull):
    old = pull.comment("/bot run")
    pull.push(gemm(3))
    new = pull.comment("/bot run")
    assert (old.cancelled, new.cancelled) == (True, False)
    old.finish()
    assert pull.gate == ("pending", "Running 2 jobs")
    assert (len(pull.replies), pull.sha[:12] in pull.reply) == (1, True)


def test_kill(pull):
    pipeline = pull.comment("/bot run").end_job("gemm-sm_80")
    assert pipeline.url in pull.comment("/bot kill").reply
    pipeline.finish()
    assert pull.gate == ("error", "Cancelled: 1 of 2 passed; /bot run for the rest")
    assert "nothing to cancel" in pull.comment("/bot kill").reply


@pytest.mark.parametrize("later", ["/bot kill", "/bot run --archs 8.0", '/bot skip --comment "docs"'])
def test_a_command_that_was_overtaken_does_nothing(pull, later):
    slow = pull.comment("/bot run", queued=True)
    fast = pull.comment(later)
    statuses = len(pull.statuses)
    assert "superseded" in slow.plan().reply
    assert (slow.job_ids, fast.cancelled, len(pull.statuses)) == ([], False, statuses)


@pytest.mark.parametrize(
    "body", ["/bot status", "/bot help", "/bot rnu", "/bot run --compiler nvrtc", "/bot run --archs 12.0"]
)
def test_what_never_writes_the_gate_and_cancels_nothing(pull, body):
    running = pull.comment("/bot run")
    statuses = len(pull.statuses)
    assert pull.comment(body).finish().replies
    assert (running.cancelled, len(pull.statuses)) == (False, statuses)


@pytest.mark.parametrize("flags", ["--skip-test", "--compiler nvcc", "--enable kernel_debug", "--disable fma"])
def test_an_experiment_never_counts(pull, flags):
    assert "Experiment" in pull.comment(f"/bot run {flags}").finish().reply
    assert pull.comment("/bot run").job_ids == BOTH


def test_kill_stops_an_experiment(pull):
    experiment = pull.comment("/bot run --compiler nvrtc")
    pull.comment("/bot kill")
    assert experiment.cancelled


def test_a_dump_runs_passed_jobs_again_and_links_their_files(pull):
    pull.comment("/bot run").finish()
    pipeline = pull.comment("/bot run --dump sass --archs 9.0").finish()
    assert (pipeline.job_ids, pull.gate.state) == (["gemm-sm_90a"], "success")
    assert f"[`gemm-sm_90a`]({pipeline.url}/artifacts/" in pull.reply


def test_a_tier_has_a_status_of_its_own(two_targets):
    pipeline = two_targets.comment("/bot run --post-merge").finish(fail="sort-sm_80")
    assert (len(pipeline.job_ids), pipeline.fail_fast) == (4, False)
    assert two_targets.gate.state == "success"
    assert two_targets.status("gpu-ci/post-merge") == ("failure", "1 of 4 failed: sort-sm_80")
    assert 'ci-bot local "/bot run --stage-list sort-sm_80 --tier post-merge"' in two_targets.reply


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ('--stage-list "nothing-*"', "nothing-*"),
        ("--gpu-type h100", "h100"),
        ("--archs 12.0", "Choose from: 8.0, 9.0a"),
        ("--post-merge", "no tier"),
    ],
)
def test_selecting_nothing_is_refused(pull, flags, cause):
    pipeline = pull.comment(f"/bot run {flags}")
    assert (pipeline.job_ids, pipeline.planned.status) == ([], 2)
    assert cause in pipeline.reply


def test_status_shows_the_table_before_and_during_a_run(pull):
    assert "| `gemm` | not run | not run |" in pull.comment("/bot status", by="stranger").reply
    pull.comment("/bot run").end_job("gemm-sm_80")
    row = pull.comment("/bot status").reply
    assert row.index("✅ passed") < row.index("⏳ running")


def test_talk_costs_one_request_and_gets_no_answer(github, pull):
    for pipeline in (pull.comment("Try `/bot run`"), pull.comment("/bot run", by=github.login)):
        assert (pipeline.replies, pipeline.job_ids, pipeline.planned.status) == ([], [], 0)
        assert len(pipeline.planned.requests) <= 1


def test_a_bad_matrix_is_told_with_its_line(pull):
    pull.push({MATRIX_FILE: MATRIX.replace("sources", "soruces")})
    pipeline = pull.comment("/bot run")
    assert (pipeline.planned.status, pull.gate.state) == (2, "pending")
    assert "arch_matrix.yaml:4" in pipeline.reply


def test_a_bad_policy_is_told_too(github, pull):
    github.commit({POLICY_FILE: "rolls: {}"})
    assert "config/ci-bot.yaml:1" in pull.comment("/bot run").reply


def test_a_commit_without_a_matrix_gets_its_bases(pull):
    pull.push({MATRIX_FILE: None})
    assert pull.comment("/bot run").job_ids == BOTH


def test_a_test_that_no_runner_can_run_fails_planning(github):
    pull = github.open_pull({MATRIX_FILE: MATRIX.replace("9.0a", "9.0a;12.0") + "    test: ./check\n"})
    assert "if_no_gpu" in pull.comment("/bot run").reply
    pull.comment('/bot run --archs "8.0;9.0a"').finish()
    assert pull.gate == ("pending", "2 of 3 passed; /bot run for the rest")


def test_the_policy_names_the_prefix_and_the_gate(github):
    github.commit({POLICY_FILE: POLICY + "prefix: /gpu\ngate: cuda\n"})
    pull = github.open_pull()
    assert pull.comment("/bot run").replies == []
    pull.comment("/gpu run --archs 8.0").finish()
    assert (pull.gate, pull.status("cuda")) == (None, ("pending", "1 of 2 passed; /gpu run for the rest"))


def test_a_branch_from_before_the_first_matrix_gets_the_default_branchs(github):
    github.commit({MATRIX_FILE: None})
    pull = github.open_pull()
    github.commit({MATRIX_FILE: MATRIX})
    assert pull.comment("/bot run").finish().job_ids == BOTH
    assert pull.gate.state == "success"


def test_a_change_that_breaks_the_policy_is_refused_and_one_that_only_has_it_is_not(github):
    breaks = github.open_pull({POLICY_FILE: "epoc: 2"})
    assert "config/ci-bot.yaml:1" in breaks.comment("/bot run").reply
    assert github.gate(breaks.enqueue().run.sha).state == "error"

    github.commit({POLICY_FILE: "epoc: 2"})
    innocent = github.open_pull()
    github.commit({POLICY_FILE: POLICY})
    assert innocent.comment("/bot run").job_ids == BOTH


@pytest.mark.parametrize("by_reconcile", [False, True])
def test_a_rerun_of_a_pipeline_from_long_ago_can_be_stopped(github, pull, by_reconcile):
    old = pull.comment("/bot run").finish(fail="*")
    for factor in range(3, 7):
        pull.push(gemm(factor))
        pull.comment("/bot run").finish()
    github.age(days=20)
    old.rerun_failed_jobs()
    if by_reconcile:
        github.reconcile()
    else:
        pull.comment("/bot kill")
    assert old.cancelled
