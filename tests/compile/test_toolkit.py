import os
import shutil
import sys

import pytest

from ci_bot.compile.build import check_compilers
from ci_bot.compile.toolkit import CompilerAbilities, find_toolkit
from ci_bot.errors import EnvironmentFault, InputError
from ci_bot.model.archlist import parse_arch_list
from ci_bot.model.job import BuildOptions
from tests.support.project import kernel

INSTALLED = find_toolkit({})


@pytest.fixture
def without_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "nvidia", raising=False)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if "site-packages" not in folder])


def test_the_extra_comes_after_cuda_home_and_before_the_path(nvcc):
    other = nvcc.script("cuda/bin/nvcc", "")
    path = str(nvcc.base / "cuda/bin")
    assert str(find_toolkit({"CUDA_HOME": str(nvcc.base / "cuda")}).nvcc) == other
    assert find_toolkit({"CUDA_HOME": "", "PATH": path}) == INSTALLED
    assert INSTALLED.version == "13.2"


def test_the_systems_toolkit_is_found_through_a_link_and_past_ccache(tmp_path, without_the_extra):
    for folder, target in (("ccache", shutil.which("true")), ("bin", INSTALLED.nvcc)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "nvcc").symlink_to(target)
    toolkit = find_toolkit({"PATH": f"{tmp_path}/ccache:{tmp_path}/bin"})
    assert (toolkit.home, toolkit.nvrtc) == (INSTALLED.home.resolve(), INSTALLED.nvrtc)


def test_a_script_on_the_path_is_kept_and_leads_to_its_toolkit(nvcc, without_the_extra):
    script = nvcc.script("local/bin/nvcc", f'exec {INSTALLED.nvcc} "$@"')
    toolkit = find_toolkit({"PATH": str(nvcc.base / "local/bin")})
    assert (str(toolkit.nvcc), toolkit.home, toolkit.nvrtc) == (script, INSTALLED.home.resolve(), INSTALLED.nvrtc)


def test_a_cuda_home_without_a_toolkit_is_never_passed_over(tmp_path):
    with pytest.raises(EnvironmentFault, match=r'CUDA_HOME is .* `pip install "\.\[cuda\]"`'):
        find_toolkit({"CUDA_HOME": str(tmp_path)})


@pytest.mark.parametrize("folder", ["lib64", "lib/x86_64-linux-gnu", "targets/x86_64-linux/lib"])
def test_cuda_homes_nvrtc_is_the_one_loaded_and_needs_no_nvcc(nvrtc, folder):
    library = nvrtc.base / "cuda" / folder / "libnvrtc.so.13"
    library.parent.mkdir(parents=True)
    library.write_text("no library")
    env = {"CUDA_HOME": str(nvrtc.base / "cuda")}
    job = nvrtc.write({"a.cu": kernel()}).order().job
    with pytest.raises(EnvironmentFault, match=f"NVRTC cannot be loaded: {library}"):
        check_compilers([job], env)

    library.unlink()
    library.symlink_to(INSTALLED.nvrtc)

    assert nvrtc.build(env=env).counts == (1, 0)
    assert "has no headers" in nvrtc.write({"a.cu": "#include <cuda_fp16.h>"}).build(env=env).problem.message
    with pytest.raises(EnvironmentFault, match="has no bin/nvcc"):
        check_compilers([nvrtc.order(options=BuildOptions(compiler="nvcc")).job], env)


def test_only_nvcc_needs_a_host_compiler(nvcc):
    check_compilers([nvcc.order(compiler="nvrtc").job], {"PATH": os.devnull})
    with pytest.raises(EnvironmentFault, match=r"there is no g\+\+"):
        check_compilers([nvcc.order().job], {"PATH": os.devnull})


def test_an_nvcc_that_is_none(nvcc):
    nvcc.script("cuda/bin/nvcc", "echo broken; exit 1")
    with pytest.raises(EnvironmentFault, match=r"does not give its version.*broken"):
        check_compilers([nvcc.order().job], {"CUDA_HOME": str(nvcc.base / "cuda")})


def test_an_architecture_that_the_toolkit_lacks_fails_before_any_compile(either):
    message = "CUDA 13.2 cannot build 7.0: it starts at 7.5. Remove 7.0 from the list, or use CUDA 12.9."
    with pytest.raises(InputError) as refusal:
        check_compilers([either.order("7.0+PTX;8.0").job])
    assert str(refusal.value) == message
    built = either.write({"a.cu": kernel()}).build("7.0;8.0")
    assert (built.problem.message, built.contents) == (message, {})


@pytest.mark.parametrize(
    ("release", "numbers", "arch", "remedy"),
    [
        ((13, 0), {75, 121}, "3.5", "CUDA 11.8"),
        ((13, 0), {75, 121}, "10.1", "CUDA 12.9"),
        ((13, 0), {75, 121}, "10.7", "CUDA 13.5"),
        ((13, 0), {75, 121}, "13.0", "a newer CUDA"),
        ((11, 8), {35, 90}, "9.0a", "CUDA 12.8"),
        ((12, 8), {50, 100}, "10.0f", "CUDA 12.9"),
    ],
)
def test_the_refusal_names_a_toolkit_that_can(release, numbers, arch, remedy):
    with pytest.raises(InputError, match=f"cannot build {arch}.* or use {remedy}"):
        CompilerAbilities(release, frozenset(numbers)).require(parse_arch_list(arch))
