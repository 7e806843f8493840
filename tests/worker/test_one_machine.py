"""Jobs that share a machine, and what one leaves for the next."""

import re
import subprocess
import sys
import zipfile

import pytest
import yaml

from ci_bot.matrix.schema import load_matrix
from ci_bot.matrix.warnings import matrix_warnings
from ci_bot.model.tree import Tree
from ci_bot.worker.host import RunnerLimits
from tests.support.project import ROOT, kernel
from tests.worker.rig import said, warned

RECIPES = [
    block
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))
    for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
    if "pip install" in block
]


@pytest.mark.parametrize("in_place", [False, True])
def test_each_job_compiles_after_its_own_setup(rig, tmp_path, in_place):
    rig.project.write({"k.cu": f'#include "{tmp_path}/arch.h"\nstatic_assert(ARCH == __CUDA_ARCH__, "");\n{kernel()}'})
    setup = f'echo "#define ARCH ${{CI_BOT_SM}}0" > {tmp_path}/arch.h'
    results = rig.run(f"k: {{sources: k.cu, compiler: nvrtc, setup: '{setup}'}}", archs="8.0;9.0", in_place=in_place)
    assert [said(result) or result.state for result in results] == ["passed", "passed"]


def test_each_job_tests_after_its_own_setup(rig, tmp_path):
    rig.project.write({"k.cu": kernel()})
    keys = f"setup: 'echo $V > {tmp_path}/installed', test: 'cat {tmp_path}/installed', gpus: 0, axes: {{V: [a, b]}}"
    rig.run(f"k: {{sources: k.cu, compiler: nvrtc, {keys}}}")
    assert [rig.log(f"k-sm_90-{value}") for value in "ab"] == [["a"], ["b"]]


def test_jobs_without_a_setup_compile_before_any_setup_runs(rig):
    rig.project.write({"k.cu": kernel()})
    targets = "first: {sources: k.cu, compiler: nvrtc, setup: 'echo broken > k.cu'}\nplain: {sources: k.cu}"
    assert [result.state for result in rig.run(targets, in_place=True)] == ["failed", "passed"]


@pytest.mark.parametrize("command", ['cp k.cu "$CI_BOT_OUT"/k_sm_90.cubin.tar.zst', 'rm "$CI_BOT_OUT"/*.zst'])
def test_a_command_that_changes_a_checked_archive_fails_and_hands_nothing_on(rig, command):
    rig.project.write({"k.cu": kernel()})
    build, test = rig.run(
        f"k: {{sources: k.cu, compiler: nvrtc, command: '{command}'}}\nt: {{needs: k, test: ls, gpus: 0}}"
    )
    assert "k_sm_90.cubin.tar.zst: the command changed or removed it" in said(build)
    assert (build.state, test.fault) == ("failed", "build failed")


def test_a_link_to_files_that_the_job_does_not_see_is_named(rig):
    rig.project.write({"tests/a.py": "", "common/b.py": ""})
    (rig.project.root / "tests/common").symlink_to("../common")
    assert 'tests/common: this link leads to "common"' in warned(rig.test("true", "inputs: tests"))
    assert warned(rig.test("true", "inputs: [tests, common]")) == ""


@pytest.mark.parametrize("where", [".", '"$CI_BOT_OUT"'])
def test_folders_of_any_depth_are_cleaned_up(rig, where):
    dig = "import os\nfor _ in range(1500): os.mkdir('d'); os.chdir('d')"
    rig.project.write({"dig.py": dig})
    result = rig.test(f'script="$PWD/dig.py"; cd {where}; {sys.executable} "$script"', "artifacts: '**/*.log'")
    assert (result.state, "deep" in warned(result)) == ("passed", True)
    assert (list(rig.scratch.iterdir()), [path.name for path in rig.out.iterdir()]) == ([], ["t-sm_90"])


def test_the_machines_own_limit_ends_a_job_first(rig):
    (result,) = rig.start(rig.plan("t: {test: sleep 60, gpus: 0}"), host=RunnerLimits(max_minutes=0.01))
    assert "timed out: a job has 0.01 minutes on GitHub's hosted runners" in said(result)


def wheel(folder, answer, name="mypkg", version="1.0", more=""):
    """A wheel with one module. If the module has a `main`, that becomes a program of the same name."""
    folder.mkdir(exist_ok=True)
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", f"ANSWER = {answer}\n{more}")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n" if more else "")
        archive.writestr(f"{info}/RECORD", "")
    return folder


@pytest.fixture(scope="module")
def lasting_python(tmp_path_factory):
    """The `bin` of a runner's Python that outlives its jobs. Its `pytest` says which wheel it finds."""
    folder = tmp_path_factory.mktemp("runner")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    (folder / "bin/pytest").write_text('#!/bin/sh\npython -c "import mypkg; print(mypkg.ANSWER)"\n')
    (folder / "bin/pytest").chmod(0o755)
    return folder / "bin"


@pytest.mark.parametrize(
    ("script", "tested"),
    [
        ('pip install --no-deps "$CI_BOT_IN"/*.whl && pytest', "1"),
        *(
            (target["test"], "2")
            for recipe in RECIPES
            for target in yaml.safe_load(recipe)["targets"].values()
            if "test" in target
        ),
    ],
)
def test_every_recipe_tests_this_jobs_wheel_and_not_the_last_ones(lasting_python, tmp_path, script, tested):
    """The first row shows the trap, which the bot also warns of."""
    env = {"PATH": f"{lasting_python}:/usr/bin:/bin", "PIP_NO_INDEX": "1", "CI_BOT_OUT": str(tmp_path)}
    subprocess.run(
        ["pip", "install", "-q", "--force-reinstall", *wheel(tmp_path / "1", 1).iterdir()], env=env, check=True
    )
    # A recipe may install these two into a Python of the job's own.
    wheel(tmp_path / "index", 0, "torch", "2.11.0")
    wheel(tmp_path / "index", 0, "pytest", more="def main(): import mypkg; print(mypkg.ANSWER)")
    env |= {"PIP_FIND_LINKS": str(tmp_path / "index"), "PIP_CONFIG_FILE": "/dev/null"}
    env["CI_BOT_IN"] = str(wheel(tmp_path / "2", 2))
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True, check=True)
    assert done.stdout.split()[-1] == tested

    matrix = load_matrix(yaml.safe_dump({"TORCH_CUDA_ARCH_LIST": "9.0", "targets": {"t": {"test": script}}}).encode())
    assert any("pip keeps a package" in each for each in matrix_warnings(matrix, Tree({}))) == (tested == "1")
