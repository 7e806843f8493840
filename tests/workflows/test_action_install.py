"""action/install.sh installs only what the step needs."""

import json
import os
import subprocess

import pytest

from ci_bot.model import wire
from ci_bot.model.arch import Arch
from ci_bot.model.job import Assignment, Job
from ci_bot.model.recipe import Recipe
from ci_bot.policy import HOSTED_RUNNER
from ci_bot.toolchain.toolkit import find_toolkit
from tests.support.project import ROOT
from tests.workflows.act import offline_uv
from tests.workflows.stand_ins import find_uv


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
    assignment = Assignment(Job("k", "k", (Arch(80),), recipe, HOSTED_RUNNER), True, False)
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
