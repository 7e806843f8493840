"""What a workflow that an earlier release wrote can still start. `test_secrets.py` has its refusal of secrets."""

import pytest

from tests.support.github.scene import MATRIX, MATRIX_FILE


@pytest.fixture(autouse=True)
def _with_an_old_workflow(github):
    github.has_old_workflow = True


def test_an_advisory_job_is_refused_and_the_others_can_still_run(github):
    pull = github.open_pull({MATRIX_FILE: MATRIX + "  lint: {command: make lint, required: false}\n"})
    refused = pull.comment("/bot run")
    assert (refused.planned.status, refused.job_ids) == (2, [])
    assert "ci-bot init" in pull.reply
    assert pull.comment("/bot run --stage-list gemm").job_ids == ["gemm-sm_80", "gemm-sm_90a"]


def test_shards_and_retries_ask_nothing_of_the_workflow(github):
    pull = github.open_pull({MATRIX_FILE: MATRIX + "  t: {test: pytest, shards: 2, retries: 1}\n"})
    assert len(pull.comment("/bot run").finish().job_ids) == 6
    assert pull.gate.state == "success"
