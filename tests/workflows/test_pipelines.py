"""The shipped workflows and the action, run by act against the test GitHub, with real installs and real compiles."""

import random

from tests.support.github.runs import RECONCILE_WORKFLOW, WORKFLOW
from tests.support.github.scene import MATRIX_FILE, POLICY_FILE, gemm
from tests.support.github.workflow import WorkflowRun

ONE_JOB = {MATRIX_FILE: 'TORCH_CUDA_ARCH_LIST: "8.0"\ntargets:\n  gemm: {sources: [kernels/gemm.cu]}\n'}
STAGES = """\
TORCH_CUDA_ARCH_LIST: "8.0"
targets:
  gemm: {sources: [kernels/gemm.cu], inputs: ["kernels/**"], compiler: nvrtc}
  check: {needs: gemm, gpus: 0, test: bash check.sh}
"""
CHECK = """\
test -s "$CI_BOT_IN/gemm_sm_80.cubin.tar.zst"
echo "the test sees: token=${GITHUB_TOKEN-} key=$(env | grep -c not-a-real-key) bot=$(grep -c ci-bot-env <<< "$PATH")"
echo "of the action's variables it sees: ${COMMAND-}${CI_BOT_COMMAND-}${CI_BOT_LOGIN-}."
"""


def test_a_comment_leads_to_a_green_status(act):
    # Modules of the checkout must not stand in for the bot's.
    pull = act.github.open_pull(
        {**gemm(3), "yaml.py": "raise SystemExit(9)", "ci_bot/__init__.py": "raise SystemExit(9)"}
    )
    played = act.play(pull.comment("Rebased.\n\n/bot run", queued=True))
    assert played.jobs == dict.fromkeys(["plan", "gemm-sm_80", "gemm-sm_90a", "report"], "success")
    assert [status.state for status in pull.statuses][-2:] == ["pending", "success"]
    assert "sm_90a" in pull.reply
    assert list(act.folder.rglob("ci-bot-job")) == []


def test_a_compile_error_leads_to_a_red_status_that_shows_it(act):
    act.github.commit({**ONE_JOB, POLICY_FILE: None})
    pull = act.github.open_pull(gemm("undeclared"))
    played = act.play(pull.comment("/bot run", queued=True))
    assert played.jobs == {"plan": "success", "gemm-sm_80": "failure", "report": "failure"}
    assert pull.gate.state == "failure"
    assert "kernels/gemm.cu:2" in pull.reply
    assert "undeclared" in pull.reply


def test_a_failing_scheduled_build_opens_an_issue(act):
    github = act.github
    github.commit({MATRIX_FILE: ONE_JOB[MATRIX_FILE] + 'tiers: {nightly: "8.9"}\n', **gemm("undeclared")})
    played = act.play(github.schedule(queued=True))
    assert played.jobs["gemm-sm_89"] == "failure"
    assert github.gate(github.sha, "gpu-ci/nightly").state == "failure"
    (issue,) = github.issues
    assert "sm_89" in issue.body


def test_the_first_releases_workflow_works_with_this_action(act):
    github = act.github
    act.keep_the_first_releases_workflows()
    github.commit(ONE_JOB)
    pull = github.open_pull()
    assert act.play(pull.comment("/bot run", queued=True)).jobs["gemm-sm_80"] == "success"
    assert act.play(github.schedule(workflow=WORKFLOW, queued=True)).jobs["gemm-sm_80"] == "success"
    assert (pull.gate.state, github.gate(github.sha, "gpu-ci/nightly").state) == ("success", "success")


def test_of_a_pull_requests_edits_only_a_new_base_starts_a_job(act):
    github = act.github
    pull = github.open_pull(base=github.branch("lax", ONE_JOB))
    pull.comment("/bot run").finish()
    assert act.play(pull.event("edited", queued=True, changes={"title": {"from": "Old"}})).jobs == {}
    assert pull.gate.state == "success"
    assert act.play(pull.retarget("main", queued=True)).jobs == {"plan": "success"}
    assert pull.gate.description.startswith("Drops 1 required job")


def test_a_merge_queue_entry_gets_the_gate(act):
    act.github.commit(ONE_JOB)
    entry = act.github.open_pull().enqueue(queued=True)
    assert act.play(entry).jobs["gemm-sm_80"] == "success"
    assert act.github.gate(entry.run.sha).state == "success"


def test_outputs_reach_the_test_stage_of_this_run_and_of_a_later_one(act):
    """The bot writes as a GitHub App here. No job that runs the code under test may see the App's key or token."""
    app = ("--var", "CI_BOT_APP_CLIENT_ID=Iv1", "-s", "CI_BOT_APP_PRIVATE_KEY=not-a-real-key")
    act.github.commit({MATRIX_FILE: STAGES, "check.sh": "set -e\n" + CHECK})
    pull = act.github.open_pull({"check.sh": f"set -e\n{CHECK}exit 1\n"}, queued=True)
    pull.opened.cancel(force=True)
    first = act.play(pull.comment("/bot run", queued=True), *app)
    assert (first.jobs["gemm-sm_80"], first.jobs["check-sm_80"]) == ("success", "failure")
    assert "the test sees: token= key=0 bot=0" in first.log
    assert "of the action's variables it sees: ." in first.log
    assert pull.gate.state == "failure"

    pull.push({"check.sh": "set -e\n" + CHECK}, queued=True).cancel(force=True)
    second = act.play(pull.comment("/bot run", queued=True), *app)
    assert second.jobs == dict.fromkeys(["plan", "compare", "check-sm_80", "report"], "success")
    assert pull.gate.state == "success"
    assert {status.creator for status in pull.statuses} == {"gatekeeper[bot]"}
    assert [name for name, _ in second.calls].count("actions/create-github-app-token") == 2


def test_an_edit_to_a_comment_builds_and_starts_no_test(act):
    matrix = STAGES.replace("gpus: 0,", "gpus: 0, inputs: check.sh,")
    act.github.commit({MATRIX_FILE: matrix, "check.sh": "set -e\n" + CHECK})
    pull = act.github.open_pull(gemm(3))
    assert act.play(pull.comment("/bot run", queued=True)).jobs["check-sm_80"] == "success"

    pull.push({path: f"{text}// It scales.\n" for path, text in gemm(3).items()})
    second = act.play(pull.comment("/bot run", queued=True))
    assert second.jobs == dict.fromkeys(["plan", "gemm-sm_80", "compare", "report"], "success")
    assert pull.gate.state == "success"
    assert "For `check-sm_80`, the build gave the same loaded bytes" in pull.reply


def test_a_benchmark_gets_the_bases_outputs_and_needs_no_gpu_for_the_same_bytes(act):
    matrix = STAGES.replace("gpus: 0, test: bash check.sh", "inputs: [], bench: exit 1, max_slowdown: 3%")
    act.github.commit({MATRIX_FILE: matrix})
    pull = act.github.open_pull({"kernels/notes.txt": "One."})
    first = act.play(pull.comment("/bot run", queued=True))
    jobs = ["plan", "gemm-sm_80", "compare", "check-sm_80", "report"]
    assert first.jobs == dict.fromkeys([*jobs, "gemm-sm_80@base"], "success")
    assert pull.gate == ("success", "2 passed, 0 on a GPU")
    assert "No GPU was needed" in pull.reply

    # This benchmark takes the base's outputs from the run of a push.
    act.play(act.github.push({"kernels/notes.txt": "Two."}, queued=True))
    later = act.github.open_pull({"kernels/notes.txt": "Three."})
    assert act.play(later.comment("/bot run", queued=True)).jobs == dict.fromkeys(jobs, "success")
    assert later.gate.state == "success"


def test_only_what_could_be_a_command_starts_a_job(act):
    pull, fork = act.github.open_pull(), act.github.open_pull(fork=True)
    own_reply = pull.comment("/bot help", queued=False).reply
    assert act.play(pull.comment("Thanks!", queued=True)).jobs == {}
    assert act.play(pull.comment(own_reply, by="gatekeeper[bot]", queued=True)).jobs == {}
    assert act.play(fork.push(gemm(5), queued=True)).jobs == {}

    assert act.play(pull.push(gemm(5), queued=True)).jobs == {"plan": "success"}
    assert pull.gate.state == "pending"


def test_reconcile_sets_a_gate_whose_report_was_lost(act):
    github, pull = act.github, act.github.open_pull()
    pull.comment("/bot run").finish(lose_report=True)
    assert pull.gate.state == "pending"
    github.age(minutes=30)

    run = github.repo.add_run("schedule", "ci-bot: reconcile", "maintainer", github.sha, "main", RECONCILE_WORKFLOW)
    assert act.play(WorkflowRun(github, run, {})).jobs == {"reconcile": "success"}
    assert pull.gate.state == "success"


def test_an_old_workflow_is_refused_a_secret(act):
    act.keep_the_first_releases_workflows()
    matrix = 'TORCH_CUDA_ARCH_LIST: "8.0"\ntargets:\n  t: {gpus: 0, test: "true", secrets: HF_TOKEN}\n'
    act.github.commit({MATRIX_FILE: matrix, POLICY_FILE: "secrets: HF_TOKEN"})
    pull = act.github.open_pull()
    assert act.play(pull.comment("/bot run", queued=True)).jobs == {"plan": "failure"}
    assert "ci-bot init" in pull.reply


def test_a_definition_that_is_too_large_for_the_outputs_arrives_even_through_an_old_workflow(act):
    act.keep_the_first_releases_workflows()
    noise = random.Random(1).randbytes(100_000).hex()
    variables = f"{{A: x{noise[:100_000]}, B: x{noise[100_000:]}}}"
    act.github.commit({MATRIX_FILE: ONE_JOB[MATRIX_FILE].replace("]}", f"], compiler: nvrtc, env: {variables}}}")})
    pull = act.github.open_pull()
    played = act.play(pull.comment("/bot run", queued=True))
    assert [name for name, inputs in played.calls if inputs.get("name") == "ci-bot-plan"] == [
        "actions/upload-artifact",
        "actions/download-artifact",
    ]
    assert pull.gate.state == "success"
    assert list(act.folder.rglob("ci-bot-job")) == []


def test_a_secret_reaches_both_stages_and_no_fork(act):
    targets = """\
  made: {secrets: HF_TOKEN, command: 'echo "length ${#HF_TOKEN}" > "$CI_BOT_OUT/made"'}
  with: {needs: made, gpus: 0, secrets: HF_TOKEN, test: 'echo "has $(cat "$CI_BOT_IN/made"), length ${#HF_TOKEN}"'}
  without: {needs: made, gpus: 0, test: 'echo "sees $(env | grep -c not-a-real)"'}
"""
    act.install_workflows(["HF_TOKEN"])
    act.github.commit(
        {MATRIX_FILE: f'TORCH_CUDA_ARCH_LIST: "8.0"\ntargets:\n{targets}', POLICY_FILE: "secrets: HF_TOKEN"}
    )
    for pull, length in ((act.github.open_pull(), 16), (act.github.open_pull(fork=True), 0)):
        played = act.play(pull.comment(f"/bot run --commit {pull.sha}", queued=True), "-s", "HF_TOKEN=not-a-real-token")
        assert f"has length {length}, length {length}" in played.log
        assert "sees 0" in played.log
        assert pull.gate.state == "success"

    # The secret is not set this time, so the build fails, and fail-fast keeps both kinds of test from starting.
    pull = act.github.open_pull()
    played = act.play(pull.comment("/bot run", queued=True))
    assert played.jobs == {"plan": "success", "made-sm_80": "failure", "report": "failure"}
    assert "the secret HF_TOKEN is unset or empty" in pull.reply
