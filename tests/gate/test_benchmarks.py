"""Which base a job with `bench` is timed against, where its outputs come from, and what its result counts for."""

import json

import pytest

from ci_bot.model import wire
from ci_bot.model.job import JobAssignment
from ci_bot.model.timing import KernelTime, Timing
from tests.support.github.scene import MATRIX_FILE, gemm

MATRIX = """\
TORCH_CUDA_ARCH_LIST: "9.0a"
targets:
  gemm: {sources: kernels/gemm.cu, inputs: kernels}
  speed: {needs: gemm, bench: ./bench, inputs: bench, max_slowdown: 3%}
"""
GEMM, BASE, SPEED = "gemm-sm_90a", "gemm-sm_90a@base", "speed-sm_90a"
MEASURED = {"timing": Timing(rounds=2)}
WITHOUT_BASE = {"timing": Timing(rounds=1, not_compared="it failed", lacks_base_outputs=True)}


@pytest.fixture
def pull(github):
    github.commit({MATRIX_FILE: MATRIX, "bench": "1"})
    return github.open_pull()


def job_of(pipeline, job_id=SPEED):
    return wire.decode(JobAssignment, pipeline.entry(job_id)["job"], "the job").job


def test_the_pipeline_builds_a_base_that_has_no_build_and_does_so_once(github, pull):
    first = pull.comment("/bot run").finish()
    assert first.job_ids == [GEMM, BASE, SPEED]
    assert (first.entry(BASE)["sha"], first.entry(GEMM)["sha"]) == (github.sha, pull.sha)
    assert first.entry(SPEED)["base_artifact"] == first.entry(BASE)["outputs_artifact"]
    assert pull.gate == ("success", "2 passed, 1 on a GPU")
    assert "| `gemm (base)` | [✅ passed]" in pull.reply
    pull.push(gemm(7))
    second = pull.comment("/bot run").finish()
    assert (second.job_ids, second.entry(SPEED)["base_run"]) == ([GEMM, SPEED], str(first.run.id))


def test_the_outputs_come_from_the_bases_own_build_until_they_expire(github, pull):
    push = github.push(gemm(5)).finish()
    pull = github.open_pull()
    first = pull.comment("/bot run").finish(fail=SPEED)
    assert (first.job_ids, first.entry(SPEED)["base_run"]) == ([GEMM, SPEED], str(push.run.id))
    push.expire_artifacts()
    assert pull.comment("/bot run").job_ids == [BASE, SPEED]


def test_the_base_is_built_only_for_a_benchmark_that_starts(pull):
    assert pull.comment("/bot run --stage-list gemm*").finish().job_ids == [GEMM]
    assert pull.comment("/bot run --skip-test").finish().job_ids == [GEMM]
    pull.comment('/bot skip --stage-list speed --comment "meant"')
    assert (pull.comment("/bot run").job_ids, pull.gate.state) == ([], "success")


def test_a_base_that_fails_to_build_cancels_nothing_and_is_no_pass(pull):
    pipeline = pull.comment("/bot run").end_job(BASE, "failure")
    assert pipeline.waiting == [GEMM]
    pipeline.end_job(GEMM).cancel().finish()
    assert pull.gate == ("error", "Cancelled: 1 of 2 passed; /bot run for the rest")


def test_a_pass_still_counts_after_a_merge_that_leaves_the_bases_build_alone(github, pull):
    pull.push({"kernels/new.cuh": "1", **gemm(2)})
    pull.comment("/bot run").finish()
    github.commit({"README.md": "Other words."})
    pull.merge_base_branch()
    assert (pull.comment("/bot run").job_ids, pull.gate.state) == ([], "success")


def test_a_new_base_with_other_code_reopens_the_gate(github, pull):
    below = github.branch("below", at=pull.sha)
    pull.push(gemm(8))
    pull.comment("/bot run").finish()
    pull.retarget(below)
    assert pull.gate == ("pending", "1 of 2 passed; /bot run for the rest")
    assert pull.comment("/bot run").job_ids == [BASE, SPEED]


def test_a_change_that_cannot_affect_the_benchmark_starts_nothing(github, pull):
    github.push(gemm(5)).finish()
    pull = github.open_pull({"README.md": "Other words."})
    pull.comment("/bot reuse-pipeline")
    assert pull.gate == ("success", "1 passed, 0 on a GPU")
    assert "| `speed` | as on the base |" in pull.reply


@pytest.mark.parametrize("edit", [{"bench": "2"}, {MATRIX_FILE: MATRIX.replace("./bench", "./bench 2")}])
def test_an_edited_benchmark_runs_although_the_build_is_the_same(github, pull, edit):
    pipeline = github.open_pull(edit).comment("/bot run")
    assert pipeline.job_ids == [GEMM, SPEED]
    assert pipeline.entry(SPEED)["base_artifact"] == pipeline.entry(GEMM)["outputs_artifact"]


@pytest.mark.parametrize(("edit", "labels"), [({}, "cpu"), ({"bench": "2"}, "h100")])
@pytest.mark.parametrize("is_built", [False, True])
def test_the_bases_bytes_take_no_gpu_runner(github, pull, edit, labels, is_built):
    github.loaded_digest = lambda entry: "a" * 64
    if is_built:
        github.push(gemm(5)).finish()
    pull = github.open_pull(gemm(9) | edit)
    entry = pull.comment("/bot run").finish().entry(SPEED)
    assert (entry["labels"], "base_digest" in entry) == (["self-hosted", labels], labels == "cpu")


def test_a_build_that_only_claims_the_bases_bytes_does_not_pass(github, pull):
    pipeline = pull.comment("/bot run").run_job(GEMM)
    claim = pipeline.run.artifact(pipeline.entry(GEMM)["result_artifact"]).files
    (name,) = claim
    own = json.loads(claim[name])["loaded_digest"]
    pipeline.start_job(BASE)
    github.variables["CUDA_VISIBLE_DEVICES"] = ""
    pipeline.end_job(BASE, result={"loaded_digest": own})
    assert pipeline.entry(SPEED)["labels"] == ["self-hosted", "cpu"]
    pipeline.finish(really=True)
    assert pull.gate.state == "failure"


def test_the_same_bytes_pass_on_a_runner_without_a_gpu(github, pull):
    github.commit({MATRIX_FILE: MATRIX.replace("inputs: kernels", "inputs: kernels, compiler: nvrtc")})
    pull = github.open_pull({"kernels/notes.txt": "Not compiled."})
    pull.comment("/bot run").finish(really=True)
    assert pull.gate == ("success", "2 passed, 0 on a GPU")
    assert "No GPU was needed" in pull.reply


def test_bytes_that_have_passed_against_this_base_are_not_timed_again(github, pull):
    github.loaded_digest = lambda entry: ("b" if entry["id"] == BASE else "c") * 64
    pull.comment("/bot run").finish()
    pull.push(gemm("3 /* A comment. */"))
    assert (pull.comment("/bot run").finish().spared, pull.gate.state) == ([SPEED], "success")


def test_a_queue_and_a_push_only_report(pull):
    assert job_of(pull.comment("/bot run").finish(fail=SPEED)).recipe.max_slowdown == "3%"
    pull.comment('/bot skip --stage-list speed --comment "meant"')
    for pipeline in (pull.enqueue().cancel().finish(), pull.merge().finish()):
        assert job_of(pipeline).recipe.max_slowdown is None
        assert job_of(pipeline).baseline.build


def test_a_result_that_only_reported_never_passes_a_pull_request(github, pull):
    base = github.branch("before")
    github.push(to=pull.sha).finish()
    again = github.open_pull(sha=github.sha, base=base)
    assert again.comment("/bot run").job_ids[-1:] == [SPEED]


def test_the_gate_of_a_queues_commit_does_not_serve_a_pull_request_of_it(github, pull):
    queued = pull.enqueue().finish().run.sha
    assert github.gate(queued).state == "success"
    other = github.open_pull(sha=queued)
    assert other.gate.state != "success"
    assert other.comment("/bot run").finish().job_ids == [SPEED]
    assert other.gate.state == "success"


def test_a_dispatch_has_no_base_and_its_pass_is_not_the_pull_requests(github, pull):
    dispatch = github.dispatch(branch=pull.issue.head.branch).finish()
    assert (dispatch.job_ids, job_of(dispatch).baseline.build) == ([GEMM, SPEED], None)
    assert pull.comment("/bot run").job_ids == [BASE, SPEED]


def test_a_night_is_timed_against_the_last_one_that_was_measured(github, pull):
    def night(factor, *ending, **result):
        github.commit(gemm(factor))
        pipeline = github.schedule().end_job(GEMM)
        pipeline.end_job(SPEED, *ending, result=result).finish()
        return pipeline

    first = night(3)
    assert job_of(first).baseline.build is None
    faulty = night(4, "failure", fault="runner", **MEASURED)
    broken = night(5, "failure")
    slower = night(6, "failure", **MEASURED)
    for each in (faulty, broken, slower):
        assert (job_of(each).baseline.commit, each.entry(SPEED)["base_run"]) == (first.run.sha, str(first.run.id))
        assert job_of(each).recipe.max_slowdown == "3%"
    assert github.issues[0].closed is None
    assert github.schedule().finish().job_ids == [GEMM]
    assert job_of(night(7)).baseline.commit == slower.run.sha


def test_an_advisory_benchmark_that_never_runs_does_not_hold_the_nights_back(github):
    github.commit({MATRIX_FILE: MATRIX + "  other: {needs: gemm, bench: x, required: false, gpus: 9}\n", "bench": "1"})
    for factor in (3, 4):
        last = github.schedule().finish()
        github.commit(gemm(factor))
    assert job_of(github.schedule()).baseline.commit == last.run.sha


def test_a_night_that_lacked_its_base_is_tried_once_more(github, pull):
    first, bases = github.schedule().finish().expire_artifacts(), []
    github.commit(gemm(9))
    github.schedule().cancel().finish()
    for factor in (3, 4, 5):
        github.commit(gemm(factor))
        night = github.schedule().end_job(GEMM)
        bases.append(job_of(night).baseline.commit)
        if BASE in night.waiting:
            night.end_job(BASE, "lost")
        night.end_job(SPEED, "failure", result=WITHOUT_BASE).finish()
    assert bases[:2] == [first.run.sha] * 2 and bases[2] != first.run.sha


@pytest.mark.parametrize(
    ("ending", "line"), [("failure", "/bot run"), ("success", f"/bot run --stage-list {SPEED} --disable-reuse-test")]
)
def test_after_the_base_lost_its_runner_the_advice_runs_the_benchmark_again(pull, ending, line):
    pull.comment("/bot run").end_job(BASE, "lost").end_job(GEMM).end_job(SPEED, ending, result=WITHOUT_BASE).finish()
    assert f"```\n{line}\n```" in pull.reply and "/bot skip" not in pull.reply
    assert pull.comment(line).job_ids[-2:] == [BASE, SPEED]


def test_a_queue_does_not_repeat_a_benchmark_that_has_passed_with_its_limit(github, pull):
    pull.comment("/bot run").finish()
    queue = pull.enqueue()
    assert (queue.job_ids, github.gate(queue.run.sha).state) == ([], "success")


def test_a_queues_gate_does_not_serve_a_pull_request_against_an_older_base(github, pull):
    release = github.branch("release")
    github.push(gemm(5)).finish()
    queued = github.open_pull({"README.md": "Other words."}).enqueue().finish().run.sha
    assert github.gate(queued).state == "success"
    to_release = github.open_pull(sha=queued, base=release)
    assert to_release.gate == ("pending", "1 of 2 passed; /bot run for the rest")
    assert to_release.comment("/bot run").job_ids == [SPEED]


def test_a_second_pull_request_of_the_commit_cannot_erase_a_slowdown(github, pull):
    slow = github.branch("slow", at=pull.sha)
    pull.push({"README.md": "Other words."})
    pull.comment("/bot run").finish(fail=SPEED)
    second = github.open_pull(sha=pull.sha, base=slow)
    second.comment("/bot run")
    assert (pull.gate.state, "also the head of pull request 1" in second.reply) == ("failure", True)
    pull.close()
    second.comment("/bot run")
    assert second.gate.state == "success"


def test_the_first_pull_request_can_shut_a_gate_that_the_second_opened(github, pull):
    slow = github.branch("slow", at=pull.sha)
    pull.push({"README.md": "Other words."})
    github.open_pull(sha=pull.sha, base=slow).comment("/bot run").finish()
    pull.comment("/bot run").finish(fail=SPEED)
    assert pull.gate.state == "failure"


def test_a_broken_tier_of_the_base_does_not_break_a_pull_requests_benchmark(github):
    nightly = "  late: {command: x, tiers: nightly, runner: gone}\ntiers: {nightly: '8.0'}\n"
    github.commit({MATRIX_FILE: MATRIX + nightly, "bench": "1"})
    assert github.open_pull().comment("/bot run").job_ids == [GEMM, BASE, SPEED]


def test_a_push_whose_earlier_commit_is_gone_is_built_all_the_same(github, pull):
    payload = {"ref": "refs/heads/main", "before": "1" * 40, "after": github.sha, "deleted": False}
    push = github.start("push", payload)
    assert (push.job_ids, job_of(push).baseline.is_broken) == ([GEMM, SPEED], True)


def test_a_renamed_build_is_compared_with_the_one_that_the_bases_benchmark_needs(github, pull):
    another = MATRIX.replace("needs: gemm", "needs: new") + "  new: {sources: kernels/gemm.cu}\n"
    assert BASE in github.open_pull({MATRIX_FILE: another, **gemm(9)}).comment("/bot run").job_ids
    pipeline = github.open_pull({MATRIX_FILE: another}).comment("/bot run")
    assert (BASE in pipeline.job_ids, job_of(pipeline).baseline.build.id) == (False, GEMM)


def test_a_result_with_absurd_times_does_not_break_the_report(pull):
    times = (KernelTime("k", 1, 10**400, 1, (1, 1, 1), (1, 1, 1), 1, 1),)
    pull.comment("/bot run").end_job(GEMM, result={"kernel_times": times}).finish()
    assert (pull.gate.state, "✅ `gpu-ci`" in pull.reply) == ("success", True)


@pytest.mark.parametrize(
    ("matrix", "is_broken"), [("targets: [", True), (MATRIX[: MATRIX.index("  speed")].replace("gemm:", "old:"), False)]
)
def test_a_base_without_the_build_differs_from_one_that_cannot_be_read(github, matrix, is_broken):
    github.commit({MATRIX_FILE: matrix, "bench": "1"})
    pipeline = github.open_pull({MATRIX_FILE: MATRIX}).comment("/bot run")
    assert (pipeline.job_ids, job_of(pipeline).baseline.is_broken) == ([GEMM, SPEED], is_broken)


def test_a_job_has_one_baseline_in_every_tier(github):
    tiers = 'tiers: {post-merge: "8.0;9.0a"}\n'
    github.commit({MATRIX_FILE: tiers + MATRIX, "bench": "1"})
    pull = github.open_pull({MATRIX_FILE: tiers + MATRIX.replace('LIST: "', 'LIST: "8.0;'), **gemm(9)})
    assert "gemm-sm_80@base" in pull.comment("/bot run --post-merge").finish().job_ids
    assert (pull.gate.state, pull.status("gpu-ci/post-merge").state) == ("success", "success")


def test_a_build_in_shards_is_built_once_for_the_base(github):
    github.commit({MATRIX_FILE: MATRIX.replace("inputs: kernels", "inputs: kernels, test: t, shards: 2"), "bench": "1"})
    pull = github.open_pull()
    assert pull.comment("/bot run").finish().job_ids == [f"{GEMM}-1of2", f"{GEMM}-2of2", f"{GEMM}-1of2@base", SPEED]
    assert pull.gate.state == "success"


def test_the_first_releases_workflow_is_told_to_upgrade(github, pull):
    github.has_old_workflow = True
    assert pull.comment("/bot run").job_ids == []
    assert "too old for `bench`" in pull.reply
