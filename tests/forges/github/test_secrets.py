"""Which jobs get secrets on GitHub, and what a pass without them is worth."""

import pytest

from ci_bot.gate.evidence import are_accounted_for
from ci_bot.model.record import JobRecord
from tests.support.github.scene import MATRIX_FILE, POLICY, POLICY_FILE

VALUE, OTHER = "hf-first-value-4711", "s3-second-value-0815"
MATRIX = """\
TORCH_CUDA_ARCH_LIST: "8.0"
targets:
  plain: {gpus: 0, test: bash plain.sh}
  models: {gpus: 0, test: bash models.sh, secrets: HF_TOKEN}
"""
FILES = {
    MATRIX_FILE: MATRIX,
    POLICY_FILE: POLICY + "secrets: [HF_TOKEN, BUCKET]\n",
    "plain.sh": "! env | grep -e first-value -e second-value",
    "models.sh": 'echo "token: ${HF_TOKEN-none}, others: $(env | grep -c -e second-value -e CI_BOT_SECRET)"',
}


@pytest.fixture(autouse=True)
def _with_secrets(github):
    github.commit(FILES)
    github.secrets, github.named_secrets = {"HF_TOKEN": VALUE, "BUCKET": OTHER}, ["HF_TOKEN", "BUCKET"]


def run(pull):
    return pull.comment(f"/bot run --commit {pull.sha}")


def test_a_target_gets_its_own_secret_in_a_workflow_job_of_its_own(pull):
    pipeline = run(pull).finish(really=True)
    assert pipeline.ids_with_secrets == ["models-sm_80"]
    assert "token: ***, others: 0" in pipeline.ran["models-sm_80"].output
    assert pull.gate.state == "success"
    assert "fork" not in pull.reply


@pytest.mark.parametrize("value", ["", " \n"])
def test_an_empty_secret_fails_its_job_by_name_even_if_the_machine_has_such_a_variable(github, pull, value):
    github.secrets["HF_TOKEN"], github.variables["HF_TOKEN"] = value, "the machine's own"
    pipeline = run(pull).finish(really=True)
    assert pull.gate == ("failure", "1 of 2 failed: models-sm_80")
    assert "the secret HF_TOKEN is unset or empty" in pull.reply
    assert "token:" not in pipeline.ran["models-sm_80"].output


def test_a_failure_shows_no_secret(github):
    pull = github.open_pull({"models.sh": 'echo "denied for $HF_TOKEN" | tee "$CI_BOT_OUT/log"; exit 1'})
    pipeline = run(pull).finish(really=True)
    assert "denied for ***" in pull.reply
    uploaded = [content.decode() for artifact in pipeline.run.artifacts for content in artifact.files.values()]
    assert not any(VALUE in text for text in [*uploaded, pull.reply, pipeline.ran["models-sm_80"].output])


def test_a_forks_job_runs_without_secrets_and_the_comment_says_so(github):
    github.variables["HF_TOKEN"] = "the machine's own"
    pull = github.open_pull(fork=True)
    pipeline = run(pull).finish(really=True)
    assert (pipeline.job_ids, pipeline.ids_with_secrets) == (["plain-sm_80", "models-sm_80"], [])
    assert "token: none" in pipeline.ran["models-sm_80"].output
    assert pull.gate.state == "success"
    assert "run without the secrets that they ask for" in pull.reply


def test_a_forks_experiment_gets_no_secret_either(github):
    pull = github.open_pull({MATRIX_FILE: MATRIX + "  k: {command: make, secrets: HF_TOKEN}\n"}, fork=True)
    pipeline = pull.comment(f"/bot run --skip-test --commit {pull.sha}")
    assert (pipeline.job_ids, pipeline.ids_with_secrets) == (["k-sm_80"], [])
    for reply in (pipeline.reply, pipeline.finish().reply):
        assert "run without the secrets that they ask for" in reply
        assert "merge queue" not in reply


def test_a_later_verdict_works_out_the_forks_fingerprints_again(github):
    pull = github.open_pull(fork=True)
    run(pull).finish(lose_report=True)
    github.age(minutes=30)
    github.reconcile()
    assert pull.gate == ("success", "2 passed, 0 on a GPU")
    pull.comment(f"/bot skip --stage-list plain --comment why --commit {pull.sha}")
    assert pull.gate.state == "success"
    assert run(pull).job_ids == []


def test_the_merge_queue_runs_a_forks_job_again_with_its_secret(github):
    pull = github.open_pull(fork=True)
    run(pull).finish()
    entry = pull.enqueue()
    assert entry.job_ids == entry.ids_with_secrets == ["models-sm_80"]
    entry.finish(fail="models-*")
    assert github.gate(entry.run.sha).state == "failure"


@pytest.mark.parametrize("has_ended", [True, False])
def test_a_forks_pass_does_not_count_for_the_same_commit_on_a_branch(github, has_ended):
    fork = github.open_pull(fork=True)
    pipeline = run(fork).finish() if has_ended else run(fork)
    own = github.open_pull(sha=fork.sha)
    pipeline.finish()
    assert own.gate == ("pending", "1 of 2 passed; /bot run for the rest")
    assert run(own).finish().ids_with_secrets == ["models-sm_80"]
    assert own.gate.state == "success"


def test_a_change_cannot_allow_itself_a_secret(github):
    policy = POLICY + "secrets: [HF_TOKEN, DEPLOY]\n"
    pull = github.open_pull({MATRIX_FILE: MATRIX.replace("HF_TOKEN", "DEPLOY"), POLICY_FILE: policy})
    assert run(pull).job_ids == []
    assert "the policy does not list" in pull.reply
    assert "arch_matrix.yaml:4" in pull.reply.replace("\\", "")


def test_a_change_may_not_take_a_secret_that_is_in_use_out_of_the_policy(github):
    pull = github.open_pull({POLICY_FILE: POLICY})
    assert run(pull).job_ids == []
    assert "which a target asks for" in pull.reply


@pytest.mark.parametrize(("is_old", "named"), [(True, []), (False, []), (False, ["BUCKET"])])
def test_a_workflow_that_does_not_hand_the_secret_over_is_refused(github, pull, is_old, named):
    github.has_old_workflow, github.named_secrets = is_old, named
    pipeline = run(pull)
    assert (pipeline.planned.status, pipeline.job_ids, pull.gate.state) == (2, [], "pending")
    assert "ci-bot init" in pull.reply
    entry = pull.enqueue()
    assert github.gate(entry.run.sha).state == "error"


def test_a_failed_build_with_secrets_stops_the_test_stage(github):
    targets = "  k: {command: make, secrets: HF_TOKEN}\n  t: {needs: k, gpus: 0, test: ./t}\n"
    pull = github.open_pull({MATRIX_FILE: MATRIX + targets})
    run(pull).finish(fail="k-*")
    assert pull.gate == ("failure", "1 of 4 failed: k-sm_80")


@pytest.mark.parametrize(("pushes_again", "started"), [(False, ["t-sm_80"]), (True, ["k-sm_80", "t-sm_80"])])
def test_a_job_with_secrets_gets_a_forks_outputs_only_from_the_approved_commit(github, pushes_again, started):
    targets = "  k: {command: make, inputs: kernels}\n  t: {needs: k, gpus: 0, test: ./t, secrets: HF_TOKEN}\n"
    github.commit({MATRIX_FILE: f'TORCH_CUDA_ARCH_LIST: "8.0"\ntargets:\n{targets}'})
    pull = github.open_pull(fork=True)
    run(pull).finish()
    if pushes_again:
        pull.push({"README.md": "Nothing to see."})
        assert run(pull).finish().job_ids == ["t-sm_80"]
    entry = pull.enqueue()
    assert entry.job_ids == started
    assert bool(entry.entry("t-sm_80")["needs_run"]) != pushes_again
    assert github.gate(entry.finish().run.sha).state == "success"


def test_an_empty_half_of_the_test_stage_does_not_explain_why_the_other_half_is_not_listed():
    advisory = JobRecord(1, 1, "lint " + "0" * 32, "failed", completed_at=10)
    skipped = [JobRecord(1, number, "${{ matrix.name }}", "cancelled", completed_at=11) for number in (2, 3)]
    assert not are_accounted_for([advisory, skipped[0]], 1, 2, has_advisory=True, has_secrets=True)
    assert are_accounted_for([advisory, *skipped], 1, 2, has_advisory=True, has_secrets=True)
