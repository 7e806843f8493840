"""The targets that `init` writes for a Python package, and for Triton kernels."""

import importlib.util
import re
import subprocess
import sys

import pytest
import yaml

from ci_bot.onboarding.builds.python_packages import torch_requirement
from tests.onboarding.new_user import ONE_ARCH, edit_matrix, init, passed_jobs, uncomment
from tests.support.project import ROOT, kernel

EXTENSION = 'from torch.utils.cpp_extension import CUDAExtension\nCUDAExtension("op", ["op.cu"])\n'
TORCH = "#include <torch/extension.h>\n" + kernel()
TRITON = """\
import triton
import triton.language as tl

@triton.jit
def scale(x, factor, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at, mask=at < n) * factor, mask=at < n)
"""


def wheel_for(project, setup, **files):
    matrix, _, _ = init(project, {"setup.py": setup + EXTENSION, "op.cu": TORCH, **files})
    assert list(matrix["targets"]) == ["wheel"]
    return matrix["targets"]["wheel"]


def test_a_pytorch_extension_gets_what_a_hosted_runner_lacks(project):
    requires = '[build-system]\nrequires = ["setuptools<75", "torch"]\n'
    wheel = wheel_for(project, "import pybind11\n", **{"pyproject.toml": requires})
    assert wheel["setup"].endswith("'torch==2.11.*' 'setuptools<75' pybind11 wheel packaging ninja numpy\n")
    assert (wheel["libs"], wheel["outputs"]) == (["cublas", "cusparse", "cusolver"], ["dist/*.whl"])


@pytest.mark.parametrize(
    ("asked", "taken"),
    [("torch>=2.1", "torch==2.11.*"), ("torch==2.4.0", "torch==2.11.*"), ("torch>=2.13", "torch>=2.13")],
)
def test_pytorch_is_one_for_cuda_13(asked, taken):
    assert torch_requirement(asked) == taken


@pytest.mark.parametrize(
    ("setup", "env"),
    [
        ('FORCE = os.getenv("CONV_FORCE_BUILD", "FALSE") == "TRUE"\n', {"CONV_FORCE_BUILD": "TRUE"}),
        ('if torch.cuda.is_available() or os.environ.get("FORCE_CUDA", "0") == "1": pass\n', {"FORCE_CUDA": "1"}),
        ('SKIP = os.getenv("X_SKIP_BUILD_CUDA") == "1"\n', None),
    ],
)
def test_a_setup_py_that_would_not_compile_is_made_to(project, setup, env):
    wheel = wheel_for(project, setup)
    assert (wheel.get("env"), "pip wheel . " in wheel["command"]) == (env, True)


def test_a_download_that_no_switch_prevents_is_never_reached(project):
    setup = 'class Cached(bdist_wheel):\n    def run(self): urlretrieve(URL + ".whl")\n'
    matrix, _, _ = init(project, {"setup.py": setup + EXTENSION, "op.cu": TORCH})
    assert "python setup.py build_ext" in matrix["targets"]["extension"]["command"]


def test_a_search_for_sources_covers_only_the_folder_that_it_names(project):
    files = {"setup.py": 'CUDAExtension("op", glob("csrc/*.cu"))\n', "csrc/op.cu": TORCH, "old/op.cu": TORCH}
    assert list(init(project, ONE_ARCH | files)[1]) == ["old/op.cu"]


def test_a_search_for_sources_does_not_cover_the_folders_below(project):
    files = {"setup.py": 'CUDAExtension("op", glob("csrc/*.cu"))\n', "csrc/op.cu": TORCH, "csrc/old/op.cu": TORCH}
    assert list(init(project, ONE_ARCH | files)[1]) == ["csrc/old/op.cu"]


def test_odd_python_scripts_are_read(project):
    long_sum = "text = " + " + ".join(['"a"'] * 1500) + "\n"
    assert wheel_for(project, long_sum, **{"pyproject.toml": "[build-system]\nrequires = 3\n"})["outputs"]


def test_a_package_in_a_folder_with_a_space_is_quoted(project):
    matrix, _, _ = init(project, {"my ext/setup.py": EXTENSION, "my ext/op.cu": TORCH})
    assert "pip wheel './my ext' " in matrix["targets"]["wheel"]["command"]


def test_an_own_arch_variable_gets_the_jobs_architecture(project):
    setup = 'if "80" in os.getenv("OP_CUDA_ARCHS", "80;90").split(";"): flags = ["arch=compute_80,code=sm_80"]\n'
    wheel = wheel_for(project, setup)
    assert ('export OP_CUDA_ARCHS="$CI_BOT_SM"' in wheel["command"], "per_arch" in wheel) == (True, False)


def test_a_setup_py_that_asks_the_gpu_is_told_the_jobs_architecture(project):
    wheel = wheel_for(project, "major, minor = torch.cuda.get_device_capability()\n")
    assert "torch.cuda.get_device_capability = lambda" in wheel["command"]


def test_a_setup_py_with_its_own_flags_gets_one_job_for_them(project):
    wheel = wheel_for(project, 'flags = ["arch=compute_80,code=sm_80", "arch=compute_90,code=sm_90"]\n')
    assert wheel["per_arch"] is False


def test_a_readme_that_setup_py_opens_is_ignored_and_still_there(project):
    wheel = wheel_for(project, 'text = open("README.md").read()\n', **{"README.md": "", "NEWS.md": ""})
    subprocess.run(["bash", "-ec", wheel["setup"].split("\n")[0]], cwd=project.root / "config", check=True)
    assert [path.name for path in (project.root / "config").glob("*.md")] == ["README.md"]


def test_an_ignored_file_in_a_folder_that_setup_py_opens_is_still_there(project):
    wheel = wheel_for(project, 'text = open("docs/intro.md").read()\n', **{"docs/intro.md": "", "old/intro.md": ""})
    lines = wheel["setup"].partition("python3")[0]
    subprocess.run(["bash", "-ec", lines], cwd=project.root / "config", check=True)
    assert [path.parent.name for path in (project.root / "config").rglob("*.md")] == ["docs"]


def test_the_top_level_list_wins_and_the_side_projects_is_named(project):
    files = {
        "setup.py": 'ARCHS = os.getenv("TORCH_CUDA_ARCH_LIST") or ";".join(["8.0", "9.0"])\n' + EXTENSION,
        "op.cu": TORCH,
        "next/setup.py": 'CUDAExtension("x", ["x.cu"], ["-gencode", "arch=compute_120a,code=sm_120a"])\n',
        "next/x.cu": TORCH,
    }
    done = project.write(files).run("init", "--json").json
    assert done["archs"] == {"list": "8.0;9.0", "origin": "From setup.py:1.", "others": ["12.0a in next/setup.py:1"]}
    assert [each["path"] for each in done["left_out"]] == ["next/x.cu"]


def test_the_pytest_target_is_commented_out_and_sees_no_cuda_source(project):
    assert wheel_for(project, "", **{"tests/test_op.py": ""})["inputs"] == ["**", "!tests"]
    uncomment(project, "tests")
    tests = yaml.safe_load((project.root / "arch_matrix.yaml").read_text())["targets"]["tests"]
    assert (tests["needs"], tests["inputs"]) == ("wheel", ["**", "!**/*.cu", "!**/*.cuh"])
    assert "pytest tests " in tests["test"]


def test_a_triton_project_is_red_with_the_edit_to_make(project):
    matrix, _, warnings = init(project, {"mypackage/kernels.py": TRITON})
    assert list(matrix["targets"]) == ["triton"]
    assert "mypackage/kernels.py:4: Triton kernels are in 1 file" in warnings
    done = project.run("local", "/bot run")
    assert (done.status, "ci/compile_triton.py is missing" in done.output) == (1, True)


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed")
def test_the_manuals_script_makes_a_triton_project_green(project):
    script = re.search(r'```python\n("""Compiles Triton.*?)```', (ROOT / "docs/recipes.md").read_text(), re.DOTALL)[1]
    init(project, {"mypackage/kernels.py": TRITON, "ci/compile_triton.py": script})
    # The job uses this Python's Triton, and installs none.
    edit_matrix(project, lambda text: re.sub(r".*\.ci-venv.*\n", "", text).replace(" python ", f" {sys.executable} "))
    assert passed_jobs(project) == ["triton-sm_80", "triton-sm_90a", "triton-sm_100a"]
