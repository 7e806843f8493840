"""action/install.sh installs only what the step needs, and action/clean_up.sh leaves nothing in the way."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from ci_bot.compile.toolkit import find_toolkit
from ci_bot.model import wire
from ci_bot.model.arch import Arch
from ci_bot.model.job import Job, JobAssignment
from ci_bot.model.recipe import Recipe
from ci_bot.policy import HOSTED_RUNNER
from tests.support.project import ROOT
from tests.workflows.act import offline_uv
from tests.workflows.stand_ins import find_uv

NOBODY = 65534


@pytest.mark.parametrize(
    ("command", "compiles", "machine_has_one", "gets_a_toolkit"),
    [
        ("plan", None, False, False),
        ("job", False, False, False),
        ("job", True, True, False),
        ("job", True, False, True),
    ],
)
def test_the_toolkit_comes_only_to_a_job_that_compiles_on_a_machine_without_one(
    uv_cache, tmp_path, command, compiles, machine_has_one, gets_a_toolkit
):
    checkout, temp = tmp_path / "checkout", tmp_path / "runner temp"
    checkout.mkdir()
    temp.mkdir()
    (checkout / "uv.toml").write_text("the code under test has no say = [")
    recipe = Recipe(sources=["k.cu"]) if compiles else Recipe(test="true")
    assignment = JobAssignment(Job("k", "k", (Arch(80),), recipe, HOSTED_RUNNER), True, False)
    entry = {"compiles": compiles, "job": wire.encode(assignment)}
    variables = {
        "UV": find_uv(),
        "COMMAND": command,
        "CI_BOT_JOB": json.dumps(entry) if command == "job" else "",
        "RUNNER_TEMP": str(temp),
        "GITHUB_ACTION_PATH": str(ROOT),
        "CUDA_HOME": str(find_toolkit(os.environ).home if machine_has_one else checkout),
    }
    env = {**os.environ, **offline_uv(uv_cache), **variables}
    subprocess.run(["bash", ROOT / "action/install.sh"], cwd=checkout, env=env, check=True)
    assert any(temp.glob("ci-bot-env/lib/*/site-packages/nvidia/*/bin/nvcc")) == gets_a_toolkit
    subprocess.run([temp / "ci-bot-env/bin/python", "-I", "-m", "ci_bot", "archs", "8.0"], check=True)


def script(name, temp, **variables):
    env = {**os.environ, "RUNNER_TEMP": str(temp), "GITHUB_ACTION_PATH": str(ROOT), "COMMAND": "plan", **variables}
    return subprocess.run(["/bin/bash", ROOT / "action" / name], env=env, capture_output=True, text=True, check=False)


def test_the_machines_uv_serves_where_setup_uv_could_not_download_one(uv_cache, tmp_path):
    path = f"{Path(find_uv()).parent}:{os.environ['PATH']}"
    assert script("install.sh", tmp_path, UV="", PATH=path, **offline_uv(uv_cache)).returncode == 0
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/rm").symlink_to(shutil.which("rm"))
    assert "Install uv on the runner" in script("install.sh", tmp_path, UV="", PATH=str(tmp_path / "bin")).stdout


@pytest.fixture
def runner_folder():
    """A runner's folder in which a container has worked as root. It lies where another user can reach it."""
    if os.geteuid():
        pytest.skip("only root can act as two users")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        for left in ("temp/ci-bot-env/bin", "temp/ci-bot-job/in", "temp/uv-python-dir", "work/.git", "tools/ci-bot/a"):
            (folder / left).mkdir(parents=True)
            (folder / left / "file").touch()
        for own in ("", "temp", "work", "tools"):
            os.chown(folder / own, NOBODY, NOBODY)
        yield folder


def test_what_root_leaves_goes_back_to_the_runners_user(runner_folder):
    places = {"GITHUB_WORKSPACE": str(runner_folder / "work"), "RUNNER_TOOL_CACHE": str(runner_folder / "tools")}
    assert script("clean_up.sh", runner_folder / "temp", **places).returncode == 0
    assert [path.name for path in (runner_folder / "temp").iterdir()] == ["uv-python-dir"]
    assert {path.stat().st_uid for path in runner_folder.rglob("*")} == {NOBODY}


def test_what_root_left_when_it_was_killed_is_moved_out_of_the_next_jobs_way(runner_folder):
    env = {"PATH": os.defpath, "RUNNER_TEMP": str(runner_folder / "temp"), "UV": "false"}
    install = (ROOT / "action/install.sh").read_text()
    subprocess.run(["bash", "-c", install], env=env, user=NOBODY, cwd=runner_folder, capture_output=True, check=False)
    assert sorted(path.name[:11] for path in runner_folder.glob("temp/ci-bot-*")) == ["ci-bot-left"] * 2
