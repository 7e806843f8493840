"""The fold of the comment that says why each job runs or does not."""

from tests.support.github.faults import ALWAYS
from tests.support.github.scene import MATRIX, MATRIX_FILE, gemm


def reasons(pull):
    fold = pull.reply.partition("<details>")[2].partition("</details>")[0]
    return [line[2:].replace("`", "") for line in fold.splitlines() if line.startswith("- ")]


def test_the_changed_files_are_named_while_the_jobs_run_and_after(two_targets):
    first, tested = two_targets.comment("/bot run").finish(), two_targets.sha
    assert reasons(two_targets) == ["Started gemm-sm_90a, sort-sm_90a: no earlier result was found."]
    two_targets.push({**gemm(3), "kernels/new.cuh": "", "README.md": "Other words."})
    expected = [
        f"Started gemm-sm_90a: these inputs differ from {tested[:12]}: kernels/gemm.cu, kernels/new.cuh.",
        f"Left out sort-sm_90a: passed in run {first.run.id}.",
    ]
    pipeline = two_targets.comment("/bot run")
    assert reasons(two_targets) == expected
    pipeline.finish()
    assert reasons(two_targets) == expected


def test_the_first_run_of_a_pull_request_is_compared_with_the_merge_base(github, two_targets):
    github.push().finish()
    pull = github.open_pull()
    pull.comment("/bot run")
    assert reasons(pull)[0] == f"Started gemm-sm_90a: these inputs differ from {github.sha[:12]}: kernels/gemm.cu."


def test_a_pass_that_is_too_old(github, pull):
    old = pull.comment("/bot run").finish()
    github.age(days=15)
    pull.push({"README.md": "Other words."})
    pull.comment("/bot run --archs 8.0")
    assert reasons(pull) == [
        f"Started gemm-sm_80: passed in run {old.run.id}, which is more than 14 days old.",
        "Left out gemm-sm_90a: not chosen by the command.",
    ]


def test_expired_outputs_a_failure_and_a_waiver(two_stages):
    first = two_stages.comment("/bot run").finish(fail="check-*")
    first.expire_artifacts()
    two_stages.comment('/bot skip --stage-list check-sm_90a --comment "no H100"')
    two_stages.comment("/bot run")
    run = first.run.id
    assert sorted(reasons(two_stages)) == [
        "Left out check-sm_90a: waived on this commit.",
        f"Left out gemm-sm_90a: passed in run {run}.",
        f"Started check-sm_80: failed in run {run}.",
        f"Started gemm-sm_80: passed in run {run}, but a test needs the outputs, and they have expired or are damaged.",
    ]


def test_a_new_flag_is_not_blamed_on_a_file(github):
    github.push().finish()
    pull = github.open_pull()
    pull.comment("/bot run").finish()
    pull.push({MATRIX_FILE: MATRIX + "    flags: -O2\n"})
    pull.comment("/bot run")
    assert [reason.partition(": ")[2][:26] for reason in reasons(pull)] == ["no changed input was found"]


def test_the_jobs_run_though_the_earlier_commit_cannot_be_read(github, pull):
    pull.comment("/bot run").finish()
    github.faults.fail(f"GET .*/git/trees/{pull.sha}", 404, times=ALWAYS)
    pull.push(gemm(3))
    assert len(pull.comment("/bot run").job_ids) == 2
    assert "could not be read" in reasons(pull)[0]


def test_a_job_that_did_not_run_on_the_last_commit_is_compared_with_an_older_one(github, two_targets):
    github.push().finish()
    pull = github.open_pull({**gemm(3), "sort/sort.cu": "2"})
    pull.comment("/bot run --stage-list gemm").finish()
    pull.push({"README.md": "Other words."})
    pull.comment("/bot run")
    assert reasons(pull)[0] == f"Started sort-sm_90a: these inputs differ from {github.sha[:12]}: sort/sort.cu."


def test_outputs_that_cannot_be_listed_are_not_called_expired(github, two_stages):
    two_stages.comment("/bot run").finish(fail="check-sm_80")
    github.faults.fail("GET .*/artifacts", 403, times=ALWAYS)
    two_stages.comment("/bot run")
    assert "Started gemm-sm_80: an earlier commit, its results or its outputs could not be read." in reasons(two_stages)


def test_a_refused_reuse_gives_each_job_its_reason(github, two_targets):
    github.push().finish()
    reply = github.open_pull({**gemm(3), "sort/sort.cu": "2"}).comment("/bot reuse-pipeline").reply.replace("`", "")
    for name, file in [("gemm", "kernels/gemm.cu"), ("sort", "sort/sort.cu")]:
        assert f"For {name}-sm_90a: these inputs differ from {github.sha[:12]}: {file}." in reply
