"""`ci-bot local`: a result counts only for what gave it, and every edit is seen."""

import json
import shutil
import subprocess

import pytest

from tests.forges.local.test_local import MATRIX, NO_GPU, comment, with_test
from tests.support.project import CI_BOT, Project, kernel

PASSED = (0, "success")


@pytest.fixture
def kernels(project):
    project.commit({"arch_matrix.yaml": MATRIX, "src/a.cu": kernel(), "README.md": "Kernels."})
    return project


def only_test(project, script, more=""):
    target = f"t: {{gpus: 0, test: {json.dumps(script)}{more}}}"
    project.commit({"arch_matrix.yaml": f"TORCH_CUDA_ARCH_LIST: 8.0\ntargets:\n  {target}\n"})
    return project


def under(project, body, **variables):
    done = project.run("local", body, "--json", env={**NO_GPU, **variables}).json
    return done["gate"]["state"], [job["state"] for job in done["jobs"]]


def test_a_pass_under_a_compilers_variable_counts_only_under_it(project):
    matrix = "TORCH_CUDA_ARCH_LIST: 8.0\ntargets:\n  k: {sources: a.cu}\n"
    project.commit({"arch_matrix.yaml": matrix, "a.cu": f"#ifndef OK\n#error not ok\n#endif\n{kernel()}"})
    assert under(project, "/bot run", NVCC_APPEND_FLAGS="-DOK") == ("success", ["passed"])
    assert under(project, "/bot status") == ("pending", ["not_run"])
    assert under(project, "/bot run", NVCC_APPEND_FLAGS="-DOK", UNRELATED="1") == ("success", ["reused"])
    assert under(project, "/bot run") == ("failure", ["failed"])


@pytest.mark.parametrize("name", ["LENIENT", "WINDOW_SIZE", "PROMPT_LEN"])
def test_a_test_may_read_any_variable_but_those_of_the_terminal(project, name):
    only_test(project.write({"check.sh": f'test -n "${name}"'}), "sh check.sh")
    assert under(project, "/bot run", **{name: "1"}) == ("success", ["passed"])
    assert under(project, "/bot run", **{name: "1"}, TERM="vt100", SSH_TTY="/dev/pts/7") == ("success", ["reused"])
    assert under(project, "/bot run") == ("failure", ["failed"])


def test_a_pass_with_another_matrix_is_not_this_ones(kernels, tmp_path):
    (tmp_path / "other.yaml").write_text(MATRIX)
    with_test(kernels, "false")
    assert comment(kernels, "/bot run", "--matrix", tmp_path / "other.yaml")[:2] == PASSED
    assert comment(kernels, "/bot status")[1:] == (
        "pending",
        {"k-sm_80": "reused", "k-sm_90a": "reused", "t-sm_80": "not_run"},
    )


@pytest.mark.parametrize("lose", [lambda run: (run / "jobs.json").unlink(), shutil.rmtree])
def test_deleting_a_failed_runs_records_does_not_bring_the_pass_back(project, tmp_path, lose):
    only_test(project, f"test ! -e {tmp_path}/broken")
    assert comment(project, "/bot run")[:2] == PASSED
    (tmp_path / "broken").touch()
    assert comment(project, "/bot run --disable-reuse-test")[1] == "failure"
    lose(max((project.root / ".ci-bot/runs").iterdir(), key=lambda run: int(run.name)))
    assert comment(project, "/bot kill")[1] == "pending"
    assert comment(project, "/bot run") == (1, "failure", {"t-sm_80": "failed"})


def test_a_test_that_reads_the_history_runs_again_on_another(project):
    only_test(project, "[[ $(git log --format=%s) != *WIP* ]]", ", checkout: {history: true}")
    assert comment(project, "/bot run")[:2] == PASSED
    project.git("commit", "--allow-empty", "--message", "WIP")
    assert comment(project, "/bot status")[1] == "pending"
    assert comment(project, "/bot run")[1] == "failure"


def test_every_test_skipped_is_not_tested_also_when_reused(project):
    only_test(
        project,
        """echo '<testsuite><testcase><skipped/></testcase></testsuite>' > "$CI_BOT_OUT/r.xml" """,
        ", inputs: a",
    )
    for files in ({"a": "1"}, {"b": "1"}):
        done = project.write(files).run("local", "/bot run", "--json", env=NO_GPU).json
        assert done["gate"] == {"state": "success", "description": "1 passed, 0 on a GPU, 1 not tested, as no test ran"}
        assert "✅ not tested" in done["comment"]


@pytest.mark.parametrize("mode", ["--cone", "--sparse-index", "--no-cone"])
def test_an_edit_outside_a_sparse_checkout_is_seen(kernels, mode):
    kernels.git("sparse-checkout", "set", mode, *(["/*.yaml"] if mode == "--no-cone" else ["docs"]))
    assert comment(kernels, "/bot run")[:2] == PASSED
    assert comment(kernels.write({"src/a.cu": "broken"}), "/bot run")[1] == "failure"
    assert comment(kernels.write({"src/a.cu": None, "src/new.cu": "broken"}), "/bot run")[1] == "failure"


def test_a_deleted_file_that_is_assumed_unchanged_is_gone(project):
    only_test(project.write({"a": ""}), "test -e a").git("update-index", "--assume-unchanged", "a")
    assert comment(project.write({"a": None}), "/bot run")[1] == "failure"


@pytest.mark.parametrize("is_submodule", [False, True])
def test_an_edit_in_a_repository_inside_this_one_is_seen(project, is_submodule):
    library = Project(project.root / "lib")
    library.commit({"check.sh": "true"})
    if is_submodule:
        project.git("submodule", "add", "./lib", "lib")
    only_test(project, "sh lib/check.sh", ", checkout: {submodules: true}")
    assert comment(project, "/bot run")[:2] == PASSED
    assert comment(project.write({"lib/check.sh": "false"}), "/bot run")[1] == "failure"
    assert (library.git("status", "--short"), library.git("rev-list", "--count", "--all")) == ("M check.sh", "1")


def test_in_the_middle_of_a_rebase_the_working_tree_is_what_counts(kernels):
    kernels.git("branch", "other")
    kernels.commit({"src/a.cu": kernel("ours")})
    kernels.git("checkout", "other")
    kernels.commit({"src/a.cu": kernel("theirs")})
    with pytest.raises(subprocess.CalledProcessError):
        kernels.git("rebase", "main")
    assert comment(kernels, "/bot run")[:2] == (1, "failure")
    assert comment(kernels.write({"src/a.cu": kernel("both")}), "/bot run")[:2] == PASSED
    assert kernels.git("status", "--short") == "UU src/a.cu"


def test_a_blobless_clone_fetches_what_a_job_needs(kernels, tmp_path):
    kernels.commit({"src/a.cu": kernel("renamed")})
    kernels.git("config", "uploadpack.allowFilter", "true")
    kernels.git("clone", "--filter=blob:none", "--sparse", f"file://{kernels.root}", tmp_path / "clone")
    kernels.root = tmp_path / "clone"
    assert comment(kernels, "/bot run")[:2] == PASSED
    kernels.git("sparse-checkout", "disable")
    done = kernels.run("build", "--against", "HEAD~1", "--json").json
    assert {change["change"] for change in done["kernels"]["changes"]} == {"added", "removed"}


@pytest.mark.parametrize("damage", [lambda file: file.write_text("damaged"), lambda file: file.unlink()])
def test_a_build_whose_kept_outputs_are_damaged_runs_again(kernels, damage):
    assert comment(with_test(kernels, "true", ", needs: k"), "/bot run")[:2] == PASSED
    damage(next(kernels.root.glob(".ci-bot/runs/*/out/k-sm_80/*.zst")))
    jobs = {"k-sm_80": "passed", "k-sm_90a": "reused", "t-sm_80": "passed"}
    assert comment(kernels.write({"README.md": "Other words."}), "/bot run") == (*PASSED, jobs)


@pytest.mark.parametrize("subcommand", [["local", "/bot run"], ["plan"], ["build"], ["doctor"]])
def test_a_huge_matrix_is_refused_unread(kernels, subcommand):
    with (kernels.root / "arch_matrix.yaml").open("r+") as file:
        file.truncate(900 << 20)
    limited = ["prlimit", f"--data={600 << 20}", *CI_BOT, *subcommand]
    done = subprocess.run(limited, cwd=kernels.root, capture_output=True, text=True, check=False)
    assert (done.returncode, "arch_matrix.yaml:1: the file is larger" in done.stdout + done.stderr) == (2, True)
    assert kernels.git("fsck", "--dangling") == ""


def test_sources_behind_a_linked_folder_are_named_by_every_subcommand(kernels):
    kernels.write({"arch_matrix.yaml": MATRIX.replace("src/*.cu", "src/**/*.cu"), "elsewhere/b.cu": "broken"})
    (kernels.root / "src/more").symlink_to("../elsewhere")
    for subcommand in (["local", "/bot run"], ["plan"], ["build"], ["doctor"]):
        assert '"src/more" are passed over' in kernels.run(*subcommand).output, subcommand
