"""Roles, forks and overrides."""

import pytest

from tests.support.github.faults import ALWAYS
from tests.support.github.scene import MATRIX, MATRIX_FILE, POLICY, POLICY_FILE, gemm

SKIP = '/bot skip --comment "docs only"'


@pytest.mark.parametrize(
    ("body", "by", "role"),
    [
        ("/bot run", "stranger", "run"),
        ("/bot kill", "triager", "run"),
        ("/bot reuse-pipeline", "stranger", "run"),
        (SKIP, "writer", "override"),
    ],
)
def test_a_command_needs_its_role(pull, body, by, role):
    running, statuses = pull.comment("/bot run"), len(pull.statuses)
    refused = pull.comment(body, by=by)
    assert f"does not hold the {role} role" in refused.reply
    assert (refused.job_ids, running.cancelled, len(pull.statuses)) == ([], False, statuses)


def test_only_the_default_branch_gives_roles(github):
    policy = {POLICY_FILE: POLICY + "roles: {run: {users: [Stranger]}}\n"}
    pull = github.open_pull(policy)
    assert pull.comment("/bot run", by="stranger").job_ids == []
    github.commit(policy)
    assert len(pull.comment("/bot run", by="stranger").job_ids) == 2


@pytest.mark.parametrize("body", ["/bot run --archs 8.0", SKIP, "/bot reuse-pipeline"])
def test_a_fork_needs_the_full_sha_of_its_head(github, body):
    pull = github.open_pull(fork=True)
    reviewed = pull.sha
    pull.push(gemm(3))
    for commit in ("", f" --commit {pull.sha[:12]}", f" --commit {reviewed}"):
        refused = pull.comment(body + commit)
        assert (refused.job_ids, pull.gate) == ([], None)
        assert f"\n{body} --commit {pull.sha}\n" in refused.reply


def test_a_fork_runs_with_the_full_sha(github):
    pull = github.open_pull(fork=True)
    pull.comment(f"/bot run --commit {pull.sha.upper()}").finish()
    assert pull.gate.state == "success"


def test_a_closed_pull_request_starts_nothing(pull):
    pull.close()
    assert "closed" in pull.comment("/bot run").reply


def test_a_skip_holds_until_the_next_run(pull):
    running = pull.comment("/bot run").end_job("gemm-sm_80", "failure")
    pull.comment(SKIP)
    running.finish()
    pull.comment("/bot run --compiler nvrtc").finish(fail="*")
    assert (running.cancelled, pull.gate) == (True, ("success", "Skipped by maintainer: docs only"))

    pull.comment("/bot run").finish(fail="*")
    assert pull.gate.state == "failure"


def test_a_skip_is_for_one_commit(pull):
    pull.comment(SKIP)
    pull.push({"README.md": "Other words."})
    pull.comment("/bot reuse-pipeline")
    assert pull.gate.state == "pending"


def test_a_skip_works_where_the_matrix_does_not(pull):
    pull.push({MATRIX_FILE: "["})
    pull.comment(SKIP)
    assert pull.gate.state == "success"


@pytest.mark.parametrize("body", [SKIP, f"{SKIP} --stage-list gemm"])
def test_an_override_does_not_hold_for_a_push_in_between(pull, body):
    override = pull.comment(body, queued=True)
    pull.push(gemm(3))
    assert f"--commit {pull.sha}" in override.plan().reply
    assert pull.gate.state == "pending"
    pull.comment(f"{body} --commit {pull.sha}")
    assert pull.gate.state == "success"


def test_a_waiver_takes_the_jobs_that_need_its_jobs_and_leaves_the_rest(two_stages):
    waiver = two_stages.comment('/bot skip --stage-list gemm-sm_80 --comment "A100s are down"')
    assert "`maintainer` waived `gemm-sm_80`, `check-sm_80`: `A100s are down`" in waiver.reply
    assert two_stages.gate.state == "pending"

    assert two_stages.comment("/bot run --disable-reuse-test").finish().job_ids == ["gemm-sm_90a", "check-sm_90a"]
    assert two_stages.gate == (
        "success",
        "2 passed, 1 on a GPU; 2 waived by maintainer: gemm-sm_80, check-sm_80 (A100s are down)",
    )


def test_a_waiver_cancels_nothing(pull):
    running = pull.comment("/bot run --disable-fail-fast").end_job("gemm-sm_80", "failure")
    pull.comment(f"{SKIP} --stage-list *-sm_80")
    assert (running.cancelled, pull.gate) == (False, ("pending", "Running 2 jobs"))
    assert pull.statuses[-1].target_url.startswith(f"{running.url}?")
    running.finish()
    assert pull.gate.state == "success"


def test_a_waiver_must_name_a_job(pull):
    assert "matches no job" in pull.comment(f"{SKIP} --stage-list gem").reply


DROPS_AND_MORE = {MATRIX_FILE: MATRIX.replace("8.0;", "8.6;") + "    flags: -O1\n"}


def test_dropping_a_required_job_takes_the_override_role(github):
    pull = github.open_pull(DROPS_AND_MORE)
    pull.comment("/bot run", by="writer").finish()
    assert pull.gate == ("pending", "Drops 1 required job; needs /bot run from the override role: gemm-sm_80")
    assert "- Drops `gemm-sm_80`\n- Redefines `gemm-sm_90a`\n- Adds `gemm-sm_86`" in pull.reply

    assert pull.comment("/bot run", by="maintainer").job_ids == []
    assert pull.gate.state == "success"


def test_a_drop_that_was_pushed_after_the_comment_is_not_approved(pull):
    pipeline = pull.comment("/bot run", by="maintainer", queued=True)
    pull.push(DROPS_AND_MORE)
    pipeline.finish()
    assert pull.gate.state == "pending"


def test_a_change_that_mends_the_matrix_drops_nothing(github):
    github.commit({MATRIX_FILE: "targets: ["})
    pull = github.open_pull(DROPS_AND_MORE)
    pull.comment("/bot run", by="writer").finish()
    assert pull.gate.state == "success"


def test_an_app_trusts_only_its_own_statuses(github, pull):
    pull.comment("/bot run").finish()
    github.login = "gpu-ci[bot]"
    assert len(pull.comment("/bot run").finish().job_ids) == 2
    assert pull.gate.state == "success"


def test_a_change_to_ignore_is_listed(github):
    assert (
        "- Redefines `gemm-sm_80`"
        in github.open_pull({MATRIX_FILE: MATRIX + "ignore: tests"}).comment("/bot run").reply
    )


@pytest.mark.parametrize("pattern", ["/git/trees", "/compare", "/jobs", "/cancel"])
def test_a_skip_works_when_little_else_does(github, pull, pattern):
    pull.comment("/bot run")
    github.faults.fail(pattern, 500, times=ALWAYS)
    assert (pull.comment(SKIP).planned.status, pull.gate.state) == (0, "success")


def test_a_waiver_says_how_to_stop_waiting_for_its_job(pull):
    stuck = pull.comment("/bot run").end_job("gemm-sm_90a")
    assert "`/bot run` goes on without it" in pull.comment(f"{SKIP} --stage-list *-sm_80").reply
    assert pull.comment("/bot run").job_ids == []
    stuck.finish()
    assert pull.gate.state == "success"


def test_a_custom_role_counts_as_what_it_is_built_on(github, pull):
    github.repo.custom_roles["writer"] = "kernel-reviewer"
    assert len(pull.comment("/bot run", by="writer").job_ids) == 2
    assert "does not hold the override role" in pull.comment(SKIP, by="writer").reply


@pytest.mark.parametrize("waived_first", [True, False])
def test_a_waiver_holds_for_the_pull_requests_tiers(two_targets, waived_first):
    waiver = f"{SKIP} --stage-list sort"
    for body in (waiver, "/bot run --post-merge")[:: 1 if waived_first else -1]:
        two_targets.comment(body).finish(fail="sort-*")
    assert two_targets.status("gpu-ci/post-merge").description.startswith("2 passed, 0 on a GPU; 2 waived")
    assert two_targets.gate.state == "success"


def test_a_waiver_does_not_hold_for_the_push_of_the_same_commit(github, two_targets):
    two_targets.comment(f"{SKIP} --stage-list sort")
    github.push(to=two_targets.sha).finish(fail="sort-*")
    assert two_targets.status("gpu-ci/post-merge").state == "failure"


@pytest.mark.parametrize(
    ("typed", "is_understood"),
    [
        ('"down"\n--stage-list "*-sm_80"', True),
        ('"down" \\\n  --stage-list "*-sm_80"', True),
        ('"down"--stage-list "*-sm_80"', False),
        ('"down --stage-list "*-sm_80"', False),
        ('"down" stage-list "*-sm_80"', False),
    ],
)
def test_a_mistyped_waiver_does_not_pass_the_whole_commit(pull, typed, is_understood):
    pull.comment("/bot run --disable-fail-fast").finish(fail="*-sm_90a")
    reply = pull.comment(f"/bot skip --comment {typed}").reply
    assert (pull.gate.state, "waived `gemm-sm_80`" in reply) == ("failure", is_understood)


def test_a_change_that_takes_a_runner_of_the_matrix_out_of_the_policy_is_refused(github):
    github.commit({MATRIX_FILE: MATRIX + "    runner: cpu\n"})
    pull = github.open_pull({POLICY_FILE: POLICY.replace("name: cpu", "name: builder")})
    assert "add the new name first" in pull.comment("/bot run").reply


@pytest.mark.parametrize(
    "body",
    [
        "/bot skip --archs 8.0 --comment down",
        "/bot skip --gpu-type a100 --comment down",
        "/bot skip gemm-sm_80 --comment down",
        "/bot skip *-sm_80",
        "/bot run --skip gemm-sm_80",
    ],
)
def test_the_line_to_paste_does_not_widen_a_waiver(pull, body):
    pull.comment("/bot run --disable-fail-fast").finish(fail="*")
    offered = pull.comment(body).reply.split("```")[1].strip()
    pull.comment(offered)
    assert (offered.startswith("/bot skip --stage-list"), pull.gate.state) == (True, "failure")
