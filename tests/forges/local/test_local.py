"""`ci-bot local`, as a process, with real compilers."""

import json
import re
import shutil
import signal
import subprocess
import time

import pytest

from tests.support.project import CI_BOT, Project, kernel

MATRIX = """\
TORCH_CUDA_ARCH_LIST: "8.0;9.0a"
targets:
  k: {sources: "src/*.cu", compiler: nvrtc, inputs: src}
"""
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def kernels(project):
    project.commit({"arch_matrix.yaml": MATRIX, "src/a.cu": kernel(), "README.md": "Kernels."})
    return project


def comment(project, body, *flags):
    done = project.run("local", body, "--json", *flags, env=NO_GPU)
    return done.status, done.json["gate"]["state"], {job["id"]: job["state"] for job in done.json["jobs"]}


def with_test(project, script, more=""):
    target = f"  t: {{gpus: 0, archs: '8.0', test: {json.dumps(script)}{more}}}\n"
    return project.write({"arch_matrix.yaml": MATRIX + target})


def test_partial_runs_reuse_and_a_clean_tree(kernels):
    assert comment(kernels, "/bot help") == (0, "pending", {})
    assert comment(kernels, "/bot run --archs 8.0") == (0, "pending", {"k-sm_80": "passed", "k-sm_90a": "not_run"})
    assert comment(kernels, "/bot run") == (0, "success", {"k-sm_80": "reused", "k-sm_90a": "passed"})
    assert kernels.git("status", "--porcelain") == ""

    kernels.write({"README.md": "Other words."})
    assert comment(kernels, "/bot status")[1] == "pending"
    assert comment(kernels, "/bot reuse-pipeline") == (0, "success", {"k-sm_80": "reused", "k-sm_90a": "reused"})


def test_each_job_of_the_json_has_its_reason(kernels):
    def reasons(body):
        return [job["reason"] for job in kernels.run("local", body, "--json", env=NO_GPU).json["jobs"]]

    assert reasons("/bot run --archs 8.0") == ["no earlier result was found", "not chosen by the command"]
    assert reasons("/bot status") == ["passed in run 1", "has not run on this commit"]
    assert reasons("/bot run") == ["passed in run 1", "no earlier result was found"]
    kernels.write({"src/a.cu": kernel("other"), "README.md": "Other words."})
    assert [re.sub("[0-9a-f]{12}", "X", reason) for reason in reasons("/bot run")] == 2 * [
        "these inputs differ from X: src/a.cu"
    ]


def test_a_compile_error_in_an_untracked_file_is_a_red_gate_with_the_compilers_message(kernels):
    done = kernels.write({"src/b.cu": kernel("b", "x[0] = y;")}).run("local", "/bot run --disable-fail-fast")
    assert (done.status, done.stderr) == (1, "")
    assert 'src/b.cu:2: identifier "y" is undefined' in done.stdout
    assert 'identifier "y"' in (kernels.root / ".ci-bot/runs/1/logs/k-sm_80.log").read_text()
    assert comment(kernels, '/bot skip --stage-list k --comment "later"') == (
        0,
        "success",
        {"k-sm_80": "waived", "k-sm_90a": "waived"},
    )


def test_the_snapshot_leaves_out_what_is_ignored_and_sees_through_assume_unchanged(kernels):
    kernels.write({".gitignore": "scratch.cu\n", "src/scratch.cu": "broken"})
    assert comment(kernels, "/bot run")[1] == "success"
    kernels.git("update-index", "--assume-unchanged", "src/a.cu")
    assert comment(kernels.write({"src/a.cu": "broken"}), "/bot run")[1] == "failure"


def test_an_experiment_that_fails_is_status_1_and_leaves_the_gate(kernels):
    with_test(kernels, "false")
    assert comment(kernels, "/bot run --disable fma --stage-list t")[:2] == (1, "pending")


def test_the_kernel_diff_is_against_the_last_commit(kernels):
    comment(kernels, "/bot run")
    done = kernels.write({"src/a.cu": kernel() + kernel("more")}).run("local", "/bot run", env=NO_GPU)
    assert "| `sm_80` | 1 | 0 | 1 | 0 |" in done.stdout


def test_a_test_runs_again_on_the_outputs_of_an_earlier_run(kernels):
    with_test(
        kernels,
        'ls "$CI_BOT_IN"/a_sm_80.cubin.tar.zst && test -e ready',
        ", needs: k, container: 'img:1', runner: h100",
    )
    assert comment(kernels, "/bot run")[2]["t-sm_80"] == "failed"
    done = kernels.write({"ready": ""}).run("local", "/bot run", "--json", env=NO_GPU).json
    assert [job["state"] for job in done["jobs"]] == ["reused", "reused", "passed"]
    assert "img:1 is passed over" in done["comment"]


@pytest.mark.parametrize(
    ("body", "files", "env", "status", "message"),
    [
        ("run", {}, {}, 2, "holds no command"),
        ("/bot rnu", {}, {}, 2, "/bot run"),
        ("/bot run", {"arch_matrix.yaml": MATRIX.replace("8.0", "7.0")}, {}, 2, "12.9"),
        ("/bot run", {"arch_matrix.yaml": MATRIX + "  t: {test: x}"}, {}, 2, "if_no_gpu"),
        ("/bot run", {}, {"CUDA_HOME": "/nowhere"}, 3, "[cuda]"),
    ],
)
def test_what_cannot_start_leaves_the_gate_unwritten(kernels, body, files, env, status, message):
    done = kernels.write(files).run("local", body, "--json", env={**NO_GPU, **env})
    assert (done.status, message in done.json["error"]["message"]) == (status, True)
    assert done.json["gate"]["state"] == "pending"
    assert "statuses" not in (kernels.root / ".ci-bot/state.json").read_text()


def test_files_by_flag_from_another_folder(kernels, tmp_path):
    (tmp_path / "other.yaml").write_text(MATRIX.replace("8.0;", ""))
    assert comment(kernels, "/bot run", "-C", "src", "--matrix", "../../other.yaml") == (
        0,
        "success",
        {"k-sm_90a": "passed"},
    )


@pytest.fixture
def sleeping(kernels, tmp_path):
    """`ci-bot local`, in the middle of a test that would take minutes."""
    began = tmp_path / "began"
    with_test(kernels, f"touch {began}; sleep 300")
    command = [*CI_BOT, "local", "/bot run --stage-list t"]
    with subprocess.Popen(command, cwd=kernels.root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not began.exists():
            assert process.poll() is None
            time.sleep(0.05)
        yield process
        process.kill()


@pytest.mark.parametrize(
    ("number", "status", "state"), [(signal.SIGINT, 130, "cancelled"), (signal.SIGKILL, -9, "lost")]
)
def test_a_run_that_is_stopped_does_not_leave_the_gate_pending(kernels, sleeping, number, status, state):
    sleeping.send_signal(number)
    assert sleeping.wait(60) == status
    assert comment(kernels, "/bot status") == (
        1,
        "error",
        {"k-sm_80": "not_run", "k-sm_90a": "not_run", "t-sm_80": state},
    )


def test_kill_stops_a_run_in_another_terminal(kernels, sleeping):
    assert comment(kernels, "/bot kill")[1] == "error"
    assert sleeping.wait(60) == 1


def test_the_state_moves_with_the_repository_and_says_when_it_is_damaged(kernels):
    comment(kernels, "/bot run")
    kernels.root = shutil.move(kernels.root, kernels.root.with_name("a new place"))
    assert comment(kernels, "/bot status")[1] == "success"
    done = kernels.write({".ci-bot/state.json": "{"}).run("local", "/bot run")
    assert (done.status, "state.json is damaged" in done.stderr) == (2, True)


def test_edits_that_a_snapshot_cannot_hold_are_named(kernels, tmp_path):
    library = Project(tmp_path / "library")
    library.commit({"a.h": "1"})
    kernels.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "third party")
    assert kernels.run("local", "/bot help").stderr == ""
    assert "submodule third party" in kernels.write({"third party/a.h": "2"}).run("local", "/bot help").stderr
