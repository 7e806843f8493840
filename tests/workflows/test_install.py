"""The bot as a user gets it: installed outside the checkout, from the folder of wheels, with no nvcc on the PATH."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ci_bot.git import Repository
from tests.support.github.bot import permissions
from tests.support.github.scene import GitHub
from tests.support.project import ROOT, Finished, Project, kernel
from tests.workflows.act import ACTION, offline_uv
from tests.workflows.stand_ins import find_uv

WRITTEN = ["arch_matrix.yaml", "config/ci-bot.yaml", "config/ci-bot.schema.json", ".github/workflows/ci-bot.yml"]


@pytest.fixture(scope="module")
def uv(uv_cache):
    def run(*arguments):
        env = {**os.environ, **offline_uv(uv_cache), "UV_PYTHON": sys.executable}
        subprocess.run([find_uv(), "--quiet", *arguments], env=env, check=True)

    return run


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository that holds the bot's working tree as one commit."""
    copy = Project(tmp_path_factory.mktemp("clone"))
    for path in Repository(ROOT).git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (ROOT / path).is_file():
            copy.write({path: (ROOT / path).read_bytes()})
    copy.commit()
    return copy.root


def install(uv, folder, requirement):
    """Installs the bot, and returns a function that runs the installed `ci-bot`."""
    uv("venv", folder)
    uv("pip", "install", "--python", folder / "bin/python", requirement)
    path = [
        entry for entry in os.get_exec_path() if not shutil.which("nvcc", path=entry) or Path(entry, "g++").exists()
    ]

    def run(project, *arguments, **variables):
        env = {**os.environ, "PATH": os.pathsep.join(path), "CUDA_HOME": "", **variables}
        done = subprocess.run(
            [folder / "bin/ci-bot", *arguments], cwd=project.root, env=env, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr, done.stderr
        return Finished(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="module")
def wheel(uv, clone, tmp_path_factory):
    """The bot's wheel. It is built from the sdist, so a file that is missing from either one is noticed."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--out-dir", folder, clone)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_cuda_extra_is_enough_for_a_green_run(uv, clone, wheel, project, tmp_path, origin):
    url = wheel.as_uri() if origin == "wheel" else f"git+{clone.as_uri()}"
    ci_bot = install(uv, tmp_path / "environment", f"gpu-ci-bot[cuda] @ {url}")
    project.write({"src/scale.cu": kernel()})
    assert ci_bot(project, "init", "--action", ACTION).status == 0
    assert [path for path in WRITTEN if not (project.root / path).exists()] == []
    assert ci_bot(project, "local", "/bot run", "--json").json["gate"]["state"] == "success"
    doctor = ci_bot(project, "doctor", "--json")
    assert doctor.status == 0
    assert Path(doctor.json["toolkit"]["path"]).is_relative_to(tmp_path)


def test_without_extras_all_but_compiling_works(uv, wheel, project, tmp_path):
    ci_bot = install(uv, tmp_path / "environment", wheel)
    matrix = 'TORCH_CUDA_ARCH_LIST: "8.0"\ntargets: {k: {sources: k.cu}}\n'
    project.write({"arch_matrix.yaml": matrix, "k.cu": kernel()})
    assert [job["id"] for job in ci_bot(project, "plan", "--json").json["jobs"]] == ["k-sm_80"]
    # The bot would use a toolkit that the system has, and only CUDA_HOME can hide that one.
    hidden = {"CUDA_HOME": str(tmp_path)} if ci_bot(project, "doctor", "--json").json["toolkit"] else {}
    for command in (["build", "--out", "out"], ["local", "/bot run"]):
        done = ci_bot(project, *command, **hidden)
        assert (done.status, "[cuda]" in done.output) == (3, True), done.output

    assert project.run("build", "--out", "out").status == 0
    assert ci_bot(project, "verify", "out", "--archs", "8.0").status == 0

    with GitHub() as github:
        pull = github.open_pull(queued=True)
        pipeline = pull.comment("/bot run", queued=True)
        (tmp_path / "event.json").write_text(json.dumps(pipeline.payload))
        token = github.repo.add_token(github.login, permissions("ci-bot.yml", "plan"))
        files = {"GITHUB_EVENT_PATH": str(tmp_path / "event.json"), "GITHUB_OUTPUT": str(tmp_path / "output")}
        assert ci_bot(project, "event", "plan", **pipeline.environment(), **files, GITHUB_TOKEN=token).status == 0
        assert pull.gate.state == "pending"
