"""`setup`, `command` and `test`: what they get, how they fail, and that nothing of them is left."""

import fcntl
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ci_bot.errors import InputError
from ci_bot.model.runner import Runner
from ci_bot.model.wire import to_json
from ci_bot.worker.ownership import mark_as_own
from ci_bot.worker.shell import TAIL_LINE_CHARACTERS, TAIL_LINES
from tests.support.project import CI_BOT
from tests.worker.rig import is_running, said, warned

# Starts one ordinary child, and two children that leave the script's process group.
START_CHILDREN = 'for way in env setsid "timeout 600"; do $way sleep 600 & echo $! >> "$PIDS"; done'


@pytest.fixture
def children(tmp_path, monkeypatch):
    """Returns which of the processes of START_CHILDREN are running, or None until all have been started."""
    file = tmp_path / "pids"
    file.touch()
    monkeypatch.setenv("PIDS", str(file))
    return lambda: list(map(is_running, pids)) if len(pids := file.read_text().split()) == 3 else None


def variables(rig, job_id):
    return dict(line.split("=", 1) for line in rig.log(job_id) if "=" in line)


def test_the_variables_of_a_job(rig, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.5")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(rig.project.root))
    runner = Runner(name="cpu", labels=("cpu",), env={"A": "runner", "B": "runner"})
    rig.run("t: {test: env, gpus: 0, axes: {CUDA: cu130}, env: {B: 'for ${CUDA}'}}", archs="9.0a+PTX", runner=runner)
    found = variables(rig, "t-sm_90a-cu130")
    expected = {"TORCH_CUDA_ARCH_LIST": "9.0a+PTX", "CUDAARCHS": "90a", "CI_BOT_ARCH": "9.0a", "CI_BOT_SM": "90a"}
    expected |= {"CUDA": "cu130", "A": "runner", "B": "for cu130", "GITHUB_WORKSPACE": found["PWD"]}
    assert {name: found[name] for name in expected} == expected
    assert "CI_BOT_IN" not in found


def test_one_job_for_the_whole_list(rig):
    rig.run("t: {test: env, gpus: 0, per_arch: false}", archs="8.0;12.0+PTX")
    found = variables(rig, "t")
    names = ["TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "CI_BOT_ARCH", "CI_BOT_SM"]
    assert [found[name] for name in names] == ["8.0;12.0+PTX", "80-real;120", "8.0;12.0", "80;120"]


def test_tokens_and_the_runners_command_files_are_withheld(rig, monkeypatch):
    files = [f"GITHUB_{name}" for name in ("OUTPUT", "ENV", "PATH", "STEP_SUMMARY", "STATE")]
    for name in ["GITHUB_TOKEN", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "CI_BOT_JOB", *files]:
        monkeypatch.setenv(name, "not-for-jobs")
    monkeypatch.setenv("GITHUB_REPOSITORY", "acme/kernels")
    rig.test("env")
    assert "GITHUB_REPOSITORY=acme/kernels" in rig.log()
    assert [line for line in rig.log() if "not-for-jobs" in line] == []


def test_the_steps_run_in_order_in_one_folder(rig):
    (result,) = rig.run("t: {setup: echo 1 > log, command: echo 2 >> log, test: cat log, gpus: 0}")
    assert (result.state, rig.log()) == ("passed", ["1", "2"])
    assert rig.heard.steps["t-sm_90"] == ["checking out", "setup", "command", "test"]
    assert "no `outputs`" in warned(result)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("false\ntrue", "the test failed with exit status 1."),
        ("exit 3 | cat", "the test failed with exit status 3."),
        ("--no-such-program", "the test failed with exit status 127."),
        ("kill -SEGV $$", "the test was ended by signal 11 (Segmentation fault)."),
        ("read -r line", "the test failed with exit status 1."),
    ],
)
def test_a_failure_anywhere_in_a_script_fails_the_job(rig, script, message):
    result = rig.test(script)
    assert (result.state, result.fault, said(result)) == ("failed", None, message)


def test_a_failed_setup_ends_the_job(rig, monkeypatch):
    monkeypatch.setenv("RUNNER_NAME", "rack-7")
    result = rig.test("echo tested", "setup: echo why >&2; false")
    assert (said(result), result.log_tail, rig.log()) == ("the setup failed with exit status 1.", "why", ["why"])
    assert result.runner_name == "rack-7"


def test_the_listener_gets_the_whole_log_and_the_result_its_end(rig):
    result = rig.test(r"seq 5000; printf '%0200000d\n\xff\r\n10%%\r20%%\nlast' 0; false")
    assert rig.log()[:5000] == [str(number) for number in range(1, 5001)]
    assert "".join(rig.log()[5000:-4]) == "0" * 200_000
    assert rig.log()[-4:] == ["\ufffd", "10%", "20%", "last"]
    assert result.log_tail.endswith("\n20%\nlast")
    assert len(result.log_tail) <= TAIL_LINES * (TAIL_LINE_CHARACTERS + 1)


@pytest.mark.parametrize("rest", ["wait", "exec >&- 2>&-; wait", "while :; do echo; sleep 0.001; done"])
def test_a_timeout_fails_the_job_and_leaves_no_process(rig, children, rest):
    result = rig.test(f"{START_CHILDREN}; {rest}", "timeout_minutes: 0.03")
    assert (result.state, result.fault) == ("failed", None)
    assert "the test timed out: timeout_minutes is 0.03" in said(result)
    assert children() == [False] * 3


def test_time_spent_waiting_for_other_jobs_does_not_count(rig):
    results = rig.run("slow: {test: sleep 2, gpus: 0}\nquick: {test: 'true', gpus: 0, timeout_minutes: 0.03}")
    assert [result.state for result in results] == ["passed", "passed"]


def test_what_a_script_leaves_running_ends_with_it(rig, children):
    assert rig.test(START_CHILDREN).state == "passed"
    assert children() == [False] * 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_and_the_earlier_outputs_whole(project, children, number):
    command = f'echo half > "$CI_BOT_OUT/new"; {START_CHILDREN}; wait'
    matrix = f"TORCH_CUDA_ARCH_LIST: 9.0\ntargets:\n  t:\n    command: |\n      {command}\n"
    project.write({"arch_matrix.yaml": matrix, "out/t-sm_90/old": ""})
    mark_as_own(project.root / "out/t-sm_90")
    with subprocess.Popen([*CI_BOT, "build", "--out", "out"], cwd=project.root, stderr=subprocess.DEVNULL) as bot:
        while not children() and bot.poll() is None:
            time.sleep(0.05)
        bot.send_signal(number)
    assert bot.returncode == 130
    assert children() == [False] * 3
    assert [path.name for path in (project.root / "out").rglob("[!.]*")] == ["t-sm_90", "old"]
    assert [path.name for path in (project.root / "out").iterdir()] == ["t-sm_90"]


def test_a_run_that_waits_for_another_says_so(rig):
    rig.out.mkdir()
    other_run = os.open(rig.out, os.O_RDONLY)
    fcntl.flock(other_run, fcntl.LOCK_EX)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(rig.test, "true")
        deadline = time.monotonic() + 30
        while not rig.heard.steps and time.monotonic() < deadline:
            time.sleep(0.01)
        steps = list(rig.heard.steps["t-sm_90"])
        os.close(other_run)
    assert (steps, result.result().state) == (["waiting for another run to finish"], "passed")


THREE = "a: {test: 'true', gpus: 0}\nb: {test: 'false', gpus: 0}\nc: {test: 'true', gpus: 0}"


def test_other_jobs_go_on_after_a_failure(rig):
    assert [result.state for result in rig.run(THREE)] == ["passed", "failed", "passed"]


def test_fail_fast_cancels_the_rest_and_removes_their_earlier_outputs(rig):
    rig.run(THREE)
    rig.run(THREE, fail_fast=True)
    assert rig.heard.ended == [("a-sm_90", "passed"), ("b-sm_90", "failed"), ("c-sm_90", "cancelled")]
    assert sorted(path.name for path in rig.out.iterdir()) == ["a-sm_90", "b-sm_90"]


def test_artifacts_are_kept_on_failure_with_their_folders(rig):
    script = "mkdir -p logs/deep; touch logs/a.log logs/deep/.b logs/skip.tmp other; false"
    assert rig.test(script, "artifacts: [logs, '!**/*.tmp', nothing/*]").state == "failed"
    assert rig.files() == ["artifacts/logs/a.log", "artifacts/logs/deep/.b", "manifest.json"]


def test_artifacts_never_follow_a_link_out_of_the_checkout(rig, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/key").write_text("key")
    links = f"ln -s {tmp_path}/private folder; ln -s {tmp_path}/private/key file; ln -s real inner; ln -s loop loop"
    result = rig.test(f"touch real; mkfifo pipe; {links}", "artifacts: ['**', folder/key]")
    assert rig.files() == ["artifacts/inner", "artifacts/real", "manifest.json"]
    assert [warning.path for warning in result.warnings] == ["file", "folder/key"]


@pytest.mark.parametrize(
    "script",
    [
        'rm -r "$CI_BOT_OUT"',
        'rm -r "$CI_BOT_OUT"; ln -s "$PWD" "$CI_BOT_OUT"',
        'cd "$CI_BOT_OUT"; mkfifo pipe; ln -s "$OLDPWD" folder; ln -sf "$OLDPWD/file" manifest.json',
        'cd "$CI_BOT_OUT"; rm manifest.json; mkdir manifest.json',
    ],
)
def test_whatever_a_script_does_to_its_folder_only_plain_files_come_out(rig, script):
    rig.project.write({"file": "mine"})
    assert rig.test(script, in_place=True).state == "passed"
    assert [path.name for path in (rig.out / "t-sm_90").iterdir()] == ["manifest.json"]
    assert (rig.project.root / "file").read_text() == "mine"


def test_a_file_name_that_is_not_text_still_gives_a_result_file(rig):
    (result,) = rig.run(r"""t: {command: 'touch $''\xff''.cubin', outputs: '*.cubin'}""")
    assert result.state == "failed"
    assert b".cubin" in to_json(result)


def test_the_outputs_cannot_replace_the_project(rig):
    rig.project.write({"src/keep.cu": ""})
    rig.out = rig.project.root
    with pytest.raises(InputError, match="holds the project"):
        rig.run("src: {command: 'true', per_arch: false}", in_place=True)
    assert (rig.project.root / "src/keep.cu").exists()
