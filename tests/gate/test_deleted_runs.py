"""Anyone with write access can delete a run. Its failures must not go with it."""

import re

import pytest

from tests.support.github.scene import MATRIX_FILE

AGAIN = "/bot run --disable-reuse-test --disable-fail-fast"


@pytest.fixture
def deleted(pull):
    """Both jobs passed. Then gemm-sm_80 failed, in a run that has been deleted."""
    pull.comment("/bot run").finish()
    pull.comment(AGAIN).finish(fail="gemm-sm_80").delete()
    return pull


def test_the_job_that_failed_runs_again_and_no_other(deleted):
    assert "A run has been deleted, and `gemm-sm_80` may have failed" in deleted.comment("/bot status").reply
    assert deleted.comment("/bot run").finish().job_ids == ["gemm-sm_80"]
    assert deleted.gate.state == "success"
    assert deleted.comment("/bot run").job_ids == []


@pytest.mark.parametrize(
    "body",
    ["/bot kill", "/bot reuse-pipeline", "/bot run --archs 9.0a", "/bot skip --stage-list *-sm_90a --comment slow"],
)
def test_no_command_brings_the_earlier_pass_back(deleted, body):
    for _ in range(2):
        deleted.comment(body).finish()
        assert deleted.gate.state != "success"


def test_nor_does_a_run_that_is_cancelled(deleted):
    deleted.comment("/bot run").cancel().finish()
    assert (deleted.gate.state, deleted.comment("/bot run").job_ids) == ("error", ["gemm-sm_80"])


@pytest.mark.parametrize("deleted_first", [False, True])
def test_nor_do_later_commits_with_the_same_inputs(pull, deleted_first):
    pull.comment("/bot run").finish()
    failed = pull.comment(AGAIN).finish(fail="gemm-sm_80")
    if deleted_first:
        failed.delete()
    for number in range(5):
        pull.push({"README.md": str(number)})
        pull.comment("/bot run --archs 9.0a")
    if not deleted_first:
        failed.delete()
    pull.comment("/bot kill")
    assert (pull.gate.state, pull.comment("/bot run").job_ids) == ("pending", ["gemm-sm_80"])


def test_nor_does_the_merge_queue(deleted):
    assert deleted.enqueue().job_ids == ["gemm-sm_80"]


def test_a_run_that_was_deleted_before_its_report_may_have_failed_in_any_job(pull):
    pull.comment("/bot run").finish()
    pull.comment(AGAIN).finish(fail="gemm-sm_80", lose_report=True).delete()
    assert pull.comment("/bot run").finish().job_ids == ["gemm-sm_80", "gemm-sm_90a"]
    assert pull.gate.state == "success"


def test_so_may_a_run_of_the_first_release_which_noted_no_failures(deleted):
    for status in deleted.statuses:
        status.target_url = re.sub("&failed[^&]*", "", status.target_url).replace(
            "jobs=2&repeats=1", "jobs=2&repeats=1&old"
        )
        status.target_url = re.sub("&old(.*)bot=.*", r"\1bot=0.1.0", status.target_url)
    assert deleted.comment("/bot run").job_ids == ["gemm-sm_80", "gemm-sm_90a"]


def test_deleting_a_run_in_which_nothing_failed_costs_nothing(pull):
    pull.comment("/bot run").finish()
    pull.comment(AGAIN).cancel().finish().delete()
    assert (pull.comment("/bot run").job_ids, pull.gate.state) == ([], "success")


def test_more_failures_than_a_status_can_note_and_partial_runs_still_add_up(github):
    values = ", ".join(f"v{number}" for number in range(50))
    github.commit(
        {MATRIX_FILE: f"TORCH_CUDA_ARCH_LIST: 8.0\ntargets:\n  k: {{command: make, axes: {{V: [{values}]}}}}"}
    )
    pull = github.open_pull()
    pull.comment("/bot run").finish()
    pull.comment(AGAIN).finish(fail="*").delete()
    pull.comment("/bot run --stage-list *-v1,*-v2").finish()
    assert len(pull.comment("/bot run").finish().job_ids) == 48
    assert pull.gate.state == "success"


def test_a_queue_entry_that_loses_a_reused_pass_is_not_left_pending(github, two_targets):
    first = two_targets.comment("/bot run").finish()
    github.commit({"sort/sort.cu": "2"})
    queued = two_targets.enqueue()
    first.delete()
    assert github.gate(queued.finish().run.sha) == ("error", "1 of 2 passed; a run that held a result is gone")
