import os

import pytest

from ci_bot.compile.toolkit import find_toolkit
from ci_bot.git import Repository
from ci_bot.machine.gpu import Gpu
from ci_bot.model.arch import Arch
from ci_bot.onboarding.machine import MachineDiagnosis
from ci_bot.onboarding.repository import check_repository
from ci_bot.policy import load_policy
from tests.support.github.scene import GitHub
from tests.support.project import ci_bot, kernel
from tests.worker.fake_driver import FakeDriver, build_fake_driver

ACTION = "acme/gpu-ci-bot@" + "a" * 40
MATRIX = 'TORCH_CUDA_ARCH_LIST: "9.0a"\ntiers: {nightly: "8.0"}\ntargets:\n  k: {sources: k.cu, test: ./check}\n'
H100 = 'runners: [{name: h100, arch: "9.0", labels: [h100]}]\n'
#: Without a toolkit `doctor` compiles nothing, which saves time in tests of its other checks.
NO_TOOLKIT = {"CUDA_HOME": "/nonexistent"}


def checks(done):
    return {check["name"]: f"{check['state']}: {check['message']}" for check in done.json["checks"]}


def repository_checks(project):
    findings = check_repository(Repository(project.root), "arch_matrix.yaml", "config/ci-bot.yaml", lambda name: [])
    return {finding.check: f"{finding.state}: {finding.message}" for finding in findings}


@pytest.fixture(scope="session")
def driver_library(tmp_path_factory):
    return build_fake_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def driver(driver_library, tmp_path):
    return FakeDriver(driver_library, tmp_path)


def test_a_sound_machine_outside_a_repository_gets_its_entry(tmp_path, driver):
    done = ci_bot("doctor", cwd=tmp_path, env={**driver.env, "FAKE_GPUS": "90 90 80"})
    assert done.status == 0, done.output
    assert f"CUDA 13.2 in {find_toolkit(os.environ).home}" in done.stdout
    assert "not checked  repository" in done.stdout
    (runner,) = load_policy(f"runners:\n{done.stdout.splitlines()[-1]}".encode()).runners
    assert (runner.arch, runner.gpus, runner.labels) == ("9.0", 2, ("self-hosted", "linux", runner.name))


@pytest.mark.parametrize(
    ("model", "name"),
    [("NVIDIA H100 80GB HBM3", "h100"), ("Tesla T4", "t4"), ("NVIDIA GeForce RTX 4090", "rtx4090"), ("Orin", "sm_90")],
)
def test_a_runner_is_named_after_its_gpu(model, name):
    assert MachineDiagnosis(gpus=[Gpu(model, Arch(90), (13, 0))]).runner.name == name


def test_a_missing_toolkit_fails_and_what_depends_on_it_is_not_checked(tmp_path):
    (tmp_path / "file").touch()
    variables = {**NO_TOOLKIT, "CUDA_VISIBLE_DEVICES": "", "CI_BOT_CACHE_DIR": str(tmp_path / "file/cache")}
    done = ci_bot("doctor", "--json", cwd=tmp_path, env=variables)
    found = checks(done)
    assert (done.status, done.json["ok"], done.json["toolkit"]) == (3, False, None)
    assert "[cuda]" in found["toolkit"]
    assert found["host compiler"].startswith("not checked")
    assert found["cache"].startswith("warning")
    assert "CI_BOT_CACHE_DIR" in found["cache"]
    assert done.json["runner"] == {"name": "cpu", "labels": ["self-hosted", "linux", "cpu"]}


def test_a_machine_without_gcc_or_git_and_with_an_old_driver_fails_each(tmp_path, driver):
    done = ci_bot("doctor", "--json", cwd=tmp_path, env={**driver.env, "FAKE_CUDA": "12040", "PATH": str(tmp_path)})
    found = checks(done)
    assert done.status == 3
    assert found["host compiler"].startswith("failed: nvcc needs a host compiler")
    assert found["NVRTC"].startswith("ok")
    assert found["git"].startswith("failed: git is not installed")
    assert found["driver"].startswith("failed: it supports CUDA 12.4, too old for CUDA 13.2")


def test_doctor_and_init_blame_a_glibc_that_clashes_with_the_toolkit_on_the_machine(project, tmp_path):
    # The math.h of Ubuntu 26.04 has this declaration.
    (tmp_path / "math.h").write_text('#include_next <math.h>\nextern "C" double rsqrt(double) noexcept(true);\n')
    project.write({"k.cu": kernel(), "Dockerfile": "ENV TORCH_CUDA_ARCH_LIST=8.0\n"})
    doctor, init = (project.run(name, "--json", env={"CPATH": str(tmp_path)}) for name in ("doctor", "init"))
    assert checks(doctor)["host compiler"].startswith("failed: this machine's glibc is too new")
    (warning,) = init.json["warnings"]
    assert "glibc is too new" in warning["message"]
    assert init.json["left_out"] == []


def test_bad_files_are_both_named_with_their_lines(project):
    project.write({"arch_matrix.yaml": MATRIX, "../policy.yaml": "\ngaet: ci\n"})
    done = project.run("doctor", "--json", "--policy", "../policy.yaml")
    found = checks(done)
    assert done.status == 2
    assert found["matrix"].startswith("failed: arch_matrix.yaml:4: ")
    assert found["policy"].startswith(f"failed: {project.root.parent}/policy.yaml:2: ")
    assert found["runners"].startswith("not checked")


def test_a_job_of_any_tier_needs_a_runner(project):
    project.write({"arch_matrix.yaml": MATRIX, "k.cu": kernel(), "config/ci-bot.yaml": H100})
    assert "k-sm_80 needs a GPU" in repository_checks(project)["runners"]
    project.write({"arch_matrix.yaml": MATRIX.replace("test:", "if_no_gpu: build, test:")})
    assert "warning: k-sm_80: built, not tested" in repository_checks(project)["runners"]


def test_workflows_are_missing_then_current_then_edited(project):
    def finding():
        return repository_checks(project)["workflows"]

    assert "ci-bot init --action" in finding()
    project.run("init", "--action", ACTION)
    assert finding() == f"ok: current, at {ACTION}"
    project.write({".github/workflows/ci-bot-reconcile.yml": "name: mine\n"})
    assert finding().startswith("warning: .github/workflows/ci-bot-reconcile.yml: it was edited")


def test_workflows_at_different_commits_are_named(project):
    project.run("init", "--action", ACTION)
    reconcile = project.root / ".github/workflows/ci-bot-reconcile.yml"
    reconcile.write_text(reconcile.read_text().replace(ACTION, "acme/gpu-ci-bot@main"))
    assert "different versions of the bot" in repository_checks(project)["workflows"]


def test_with_a_token_it_asks_whether_the_gate_is_required(project):
    with GitHub() as github:
        repo = github.repo
        project.git("remote", "add", "origin", f"git@github.invalid:{repo.name}.git")

        def gate(token):
            variables = {**NO_TOOLKIT, "GITHUB_API_URL": repo.api_url, "GITHUB_TOKEN": token}
            return checks(project.run("doctor", "--json", env=variables))["gate"]

        token = repo.add_token("owner", {"contents": "read"})
        assert gate("").startswith("not checked: asking GitHub needs a token")
        assert gate("expired").startswith("not checked")
        assert gate(token).startswith('failed: acme/kernels does not require "gpu-ci"')
        repo.rules["main"] = ["gpu-ci"]
        assert gate(token) == "ok: acme/kernels requires gpu-ci"
