"""A target with `tiers` runs where a comment or an event asks for one of them, and nowhere else."""

import re

import pytest

from tests.support.github.scene import MATRIX, MATRIX_FILE

SLOW = "  slow: {test: soak, needs: gemm, tiers: [nightly]}\ntiers: {nightly: '9.0a', post-merge: '8.0'}\n"


@pytest.fixture
def pull(github):
    github.commit({MATRIX_FILE: MATRIX + SLOW})
    return github.open_pull()


def test_only_its_own_tier_starts_it(github, pull):
    others = [pull.comment("/bot run"), pull.enqueue(), github.dispatch(), github.push()]
    assert not any("slow-sm_90a" in pipeline.job_ids for pipeline in others)
    for pipeline in (github.schedule(), github.dispatch("nightly")):
        assert pipeline.job_ids == ["gemm-sm_90a", "slow-sm_90a"]


def test_its_failure_is_the_tier_s_and_not_the_gate_s(pull):
    pull.comment("/bot run --tier nightly").finish(fail="slow-*")
    assert (pull.gate.state, pull.status("gpu-ci/nightly")) == ("success", ("failure", "1 of 2 failed: slow-sm_90a"))
    assert "--stage-list slow-sm_90a --tier nightly" in pull.reply


@pytest.mark.parametrize("flags", ["--stage-list slow", "--stage-list slow-* --post-merge"])
def test_naming_it_without_its_tier_gives_the_line_to_paste(pull, flags):
    assert pull.comment(f"/bot run {flags}").planned.status == 2
    line = re.search("^/bot run --tier nightly.*", pull.reply, re.MULTILINE)[0]
    assert pull.comment(line).job_ids == ["gemm-sm_90a", "slow-sm_90a"]
