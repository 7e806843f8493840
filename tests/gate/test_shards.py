"""Each shard is a job that the gate requires, and the comment shows them as one."""

import re

import pytest

from ci_bot.model.result import FailedTest
from tests.support.github.scene import MATRIX, MATRIX_FILE, gemm


def split(count, keys="needs: gemm"):
    return {MATRIX_FILE: MATRIX + f"  t: {{test: pytest, archs: '8.0', inputs: kernels, shards: {count}, {keys}}}\n"}


def shards(pipeline):
    return [job_id for job_id in pipeline.job_ids if job_id.startswith("t-")]


def cell(reply):
    return re.search(r"^\| `t` \| \[?([^]|]*)", reply, re.MULTILINE)[1].strip()


def end_shards(pipeline, *endings):
    """Each of `endings` is "pass", "cancelled", or the names of the tests that fail in that shard."""
    for job_id in pipeline.waiting:
        pipeline.end_job(job_id)
    for job_id, ending in zip(shards(pipeline), endings, strict=True):
        if ending in ("pass", "cancelled"):
            pipeline.end_job(job_id, ending.replace("pass", "success"))
        else:
            tests = tuple(FailedTest(name, "off by one") for name in ending.split())
            pipeline.end_job(job_id, "failure", result={"failed_tests": tests})
    return pipeline.finish()


@pytest.fixture
def pull(github):
    github.commit(split(3))
    return github.open_pull()


def test_shards_add_up_across_runs(pull):
    pull.comment("/bot run --stage-list gemm,*-1of3,*-3of3").finish()
    assert (pull.gate.state, cell(pull.reply)) == ("pending", "not run (1 of 3 shards)")
    assert pull.comment("/bot run").finish().job_ids == ["t-sm_80-2of3"]
    assert (pull.gate, cell(pull.reply)) == (("success", "5 passed, 3 on a GPU"), "✅ passed (3 shards)")


def test_one_broken_shard_is_red_and_its_cell_links_to_it(pull):
    pipeline = end_shards(pull.comment("/bot run --disable-fail-fast"), "pass", "a", "pass")
    assert pull.gate == ("failure", "1 of 5 failed: t-sm_80-2of3")
    assert f"[❌ failed (1 of 3 shards)]({pipeline.url}/job/{pipeline.record('t-sm_80-2of3').id})" in pull.reply


def test_a_cancelled_shard_is_no_pass(pull):
    end_shards(pull.comment("/bot run"), "pass", "pass", "cancelled")
    assert (pull.gate.state, cell(pull.reply)) == ("error", "⛔ cancelled (1 of 3 shards)")


@pytest.mark.parametrize("count", [1, 2, 4])
def test_another_number_reuses_no_shard_and_needs_no_approval(pull, count):
    pull.comment("/bot run").finish()
    pull.push(split(count))
    pipeline = pull.comment("/bot run", by="writer").finish()
    assert (len(pipeline.job_ids), len(shards(pipeline)), pull.gate.state) == (count, count, "success")
    assert ("Redefines `t-sm_80`" in pull.reply, "Adds" in pull.reply) == (True, False)


@pytest.mark.parametrize("pattern", ["t", "t-sm_80", "*-sm_80"])
def test_the_whole_id_chooses_and_waives_every_shard(pull, pattern):
    assert len(shards(pull.comment(f"/bot run --stage-list {pattern}").cancel().finish())) == 3
    pull.comment(f"/bot skip --stage-list {pattern} --comment broken")
    assert (shards(pull.comment("/bot run").finish()), pull.gate.state) == ([], "success")


def test_a_waiver_of_one_shard_leaves_the_others_required(pull):
    pull.comment("/bot skip --stage-list t-sm_80-1of3 --comment broken")
    assert shards(pull.comment("/bot run").finish(fail="*-3of3")) == ["t-sm_80-2of3", "t-sm_80-3of3"]
    assert pull.gate.state == "failure"


def test_without_its_test_any_shard_stands_for_the_one_build(github):
    github.commit(split(3, "command: make"))
    pull = github.open_pull()
    assert pull.comment("/bot run --skip-test --stage-list t-sm_80-2of3").finish().job_ids == ["t-sm_80"]
    assert cell(pull.reply) == "✅ built, not tested"


@pytest.mark.parametrize(("empty", "label"), [(2, "✅ passed (3 shards)"), (3, "✅ not tested (3 shards)")])
def test_a_job_is_untested_only_if_no_shard_ran_a_test(pull, empty, label):
    pipeline = pull.comment("/bot run").end_job("gemm-sm_80").end_job("gemm-sm_90a")
    for job_id in shards(pipeline)[:empty]:
        pipeline.end_job(job_id, result={"ran_no_test": True})
    pipeline.finish()
    assert (cell(pull.reply), "not tested" in pull.gate.description) == (label, empty == 3)


@pytest.mark.parametrize(
    ("on_base", "here", "mark"),
    [
        (["pass", "pass", "pass"], ["a", "pass"], "new in this change"),
        (["pass"], ["a", "pass"], "new in this change"),
        (["pass", "pass"], ["a"], "new in this change"),
        (["pass", "b", "a"], ["a b", "pass"], "also failing on the base"),
        (["a"], ["pass", "a"], "also failing on the base"),
        (["pass", "a"], ["a"], "also failing on the base"),
        (["pass", "a"], ["a", "pass"], "also failing on the base"),
        (["pass", "b", "pass"], ["a b", "pass"], "new in this change"),
        (["pass", "b"], ["a", "pass"], "new in this change"),
        (["pass", "pass", "cancelled"], ["a", "pass"], "base unknown"),
        (["pass", "b", "cancelled"], ["a", "pass"], "base unknown"),
    ],
)
def test_a_failure_is_compared_with_every_shard_of_the_base(github, on_base, here, mark):
    end_shards(github.push(split(len(on_base))), *on_base)
    pull = github.open_pull({**split(len(here)), **gemm(5)})
    reply = end_shards(pull.comment("/bot run --disable-fail-fast"), *here).reply
    assert re.findall("^#### ❌ .*: (.*)", reply, re.MULTILINE) == [mark]
    assert pull.gate.state == "failure"
