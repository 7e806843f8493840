"""The lists of steps. They name modules as text, so no type checker finds a mistake in them."""

import importlib
import inspect
import pkgutil
import subprocess
import sys

import pytest

from ci_bot.worker import steps
from ci_bot.worker.running_job import RunningJob
from tests.support.project import kernel

LISTED = [step.module for step in (*steps.BEFORE_COMPILING, *steps.AFTER_COMPILING, *steps.EVEN_AFTER_A_FAILURE)]


def test_every_module_but_the_shared_compile_is_listed_once():
    modules = [module.name for module in pkgutil.iter_modules(steps.__path__)]
    assert sorted([*LISTED, "compile_sources"]) == sorted(modules)


@pytest.mark.parametrize("module", LISTED)
def test_every_step_has_the_same_interface(module):
    run = importlib.import_module(f"{steps.__name__}.{module}").run
    assert inspect.get_annotations(run) == {"running": RunningJob, "return": None}


def test_a_build_imports_only_the_steps_that_it_takes(project):
    matrix = "TORCH_CUDA_ARCH_LIST: 8.0\ntargets:\n  k: {sources: k.cu, compiler: nvrtc}"
    project.write({"k.cu": kernel(), "arch_matrix.yaml": matrix})
    command = [sys.executable, "-v", "-m", "ci_bot", "build"]
    log = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True).stderr
    imported = [module for module in LISTED if f"import '{steps.__name__}.{module}'" in log]
    assert imported == ["check_out", "choose_toolkit", "try_loading"]
