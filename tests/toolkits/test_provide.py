"""The keys `toolkit` and `libs`, with NVIDIA's real packages. pip gets those from `.tools/wheels` alone."""

import os
import shutil
import subprocess
import sys

import pytest

from ci_bot.compile.toolkit import DEFAULT_RELEASE, find_toolkit
from ci_bot.errors import InputError
from ci_bot.model.recipe import INSTALLABLE_LIBRARIES
from ci_bot.toolkits.pins import packages_for, pinned_releases
from tests.matrix.planning import jobs_of, matrix_text
from tests.support.project import ROOT, kernel
from tests.worker.rig import Rig, said
from tests.workflows.test_locks import pins

WHEELS = ROOT / ".tools/wheels"
#: A release that is not the bot's own, and that `.ci/run` has downloaded.
OTHER = "13.3"
needs_wheels = pytest.mark.skipif(not any(WHEELS.glob("nvidia_curand-*")), reason="`.ci/run` downloads the packages")
GENCODE = "-gencode arch=compute_90,code=sm_90"
USES_CURAND = f"""\
#include <curand_kernel.h>
{kernel()}
int main() {{ int version = 0; curandGetVersion(&version); return version < 10000; }}
"""


@pytest.fixture
def rig(project, tmp_path, monkeypatch):
    for name, value in {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(WHEELS), "PIP_CONFIG_FILE": os.devnull}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("CUDA_HOME", raising=False)
    return Rig(project.write({"k.cu": kernel() + "int main() {}\n"}), tmp_path)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path / "cache"))
    yield
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)


def passes(results):
    assert [(result.state, said(result)) for result in results] == len(results) * [("passed", "")]


@needs_wheels
def test_an_axis_gives_each_job_its_release_whatever_the_machine_names(rig, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(find_toolkit(os.environ).home))
    monkeypatch.setenv("CUDACXX", "/bin/false")
    script = 'for nvcc in nvcc "$CUDA_HOME/bin/nvcc" "$CUDACXX"; do "$nvcc" --version | grep "release $V,"; done'
    axes = f"toolkit: '${{V}}', axes: {{V: [{OTHER}, {DEFAULT_RELEASE}]}}"
    results = rig.run(f"t: {{{axes}, setup: '{script}', sources: k.cu, gpus: 0, test: '{script}'}}")
    passes(results)
    other, default = ([*(rig.out / result.job_id).glob("*.zst")] for result in results)
    assert other[0].read_bytes() != default[0].read_bytes()


@needs_wheels
def test_a_library_serves_sources_a_link_and_a_test(rig):
    rig.project.write({"k.cu": USES_CURAND, "host.cpp": "#include <curand.h>\nint main() { curandGetVersion(0); }"})
    build = f"nvcc {GENCODE} k.cu -lcurand -o k && g++ host.cpp -lcurand"
    targets = f"""
        s: {{toolkit: {OTHER}, libs: curand, sources: k.cu}}
        c: {{toolkit: {OTHER}, libs: curand, outputs: k, command: "{build}"}}
        t: {{toolkit: {OTHER}, libs: curand, needs: c, gpus: 0, test: $CI_BOT_IN/k}}
    """
    passes(rig.run(targets))
    # That toolkit is in the cache now, and a target that does not ask for the library still goes without it.
    (result,) = rig.run(f"s: {{toolkit: {OTHER}, sources: k.cu}}")
    assert said(result) == "k.cu:1: cannot find curand_kernel.h. Add `libs: [curand]` to the target."


@needs_wheels
def test_libs_alone_keeps_the_release_of_the_machines_toolkit(rig, monkeypatch):
    rig.project.write({"k.cu": USES_CURAND})
    passes([rig.test("echo $CUDA_HOME", f"toolkit: {OTHER}")])
    monkeypatch.setenv("CUDA_HOME", rig.log()[-1])
    passes(rig.run("s: {libs: curand, sources: k.cu}"))
    assert rig.log("s-sm_90")[0].startswith(f"This job uses CUDA {OTHER}, in ")


@pytest.mark.skipif(not shutil.which("cmake"), reason="there is no CMake")
def test_cmake_finds_the_toolkit_and_links_the_driver_without_one(rig):
    cmake = """
        cmake_minimum_required(VERSION 3.20)
        project(p CUDA)
        find_package(CUDAToolkit REQUIRED)
        add_executable(k k.cu)
        target_compile_options(k PRIVATE --default-stream=per-thread)
        target_link_libraries(k CUDA::cuda_driver CUDA::nvml CUDA::nvrtc CUDA::cudart)
    """
    main = "int main() { cuInit(0); cuMemcpyHtoD(0, 0, 0); nvmlInit(); nvmlShutdown(); }"
    rig.project.write({"CMakeLists.txt": cmake, "k.cu": f"#include <cuda.h>\n#include <nvml.h>\n{kernel()}{main}"})
    passes(rig.run(f"t: {{toolkit: {DEFAULT_RELEASE}, command: cmake -B b && cmake --build b, outputs: b/k}}"))
    loaded = subprocess.run(["ldd", rig.out / "t-sm_90/k"], capture_output=True, text=True, check=True).stdout
    assert ("libcuda.so.1" in loaded, "stubs" in loaded) == (True, False)


@needs_wheels
@pytest.mark.skipif(not shutil.which("cmake"), reason="there is no CMake")
def test_a_cmake_script_that_looks_for_a_library_itself_finds_it(rig):
    finds = "find_path(H curand.h REQUIRED)\nfind_library(L curand REQUIRED)\nfind_library(D cuda REQUIRED)\n"
    rig.project.write({"CMakeLists.txt": f"cmake_minimum_required(VERSION 3.20)\nproject(p C)\n{finds}"})
    script = 'cmake -B b\ntest "$(grep -c "^[HLD]:.*=$CUDA_HOME/" b/CMakeCache.txt)" = 3'
    passes([rig.test(script, f"toolkit: {OTHER}\nlibs: curand")])


def test_a_toolkit_that_the_machine_has_is_used_as_it_is(rig, tmp_path, monkeypatch):
    passes([rig.test("echo $CUDA_HOME", f"toolkit: {DEFAULT_RELEASE}")])
    (tmp_path / "cuda").symlink_to(rig.log()[-1])
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda"))
    passes([rig.test(f"test $CUDA_HOME = {tmp_path}/cuda", f"toolkit: {DEFAULT_RELEASE}")])


@pytest.mark.usefixtures("empty_cache")
@pytest.mark.parametrize("patch", ["echo patched >> $header", "echo patched > $CUDA_HOME/include/new.h"])
def test_a_toolkit_is_kept_between_jobs_unless_one_has_changed_it(rig, patch):
    def installs(script):
        passes([rig.test(f"header=$CUDA_HOME/include/cuda.h; {script}", f"toolkit: {DEFAULT_RELEASE}")])
        return f"installing CUDA {DEFAULT_RELEASE}" in rig.heard.steps["t-sm_90"]

    unpatched = "test ! -e $CUDA_HOME/include/new.h; test $(grep -c ^patched $header) = 0"
    assert [installs(unpatched), installs(patch), installs(unpatched)] == [True, False, True]


@needs_wheels
@pytest.mark.usefixtures("empty_cache")
def test_a_package_with_another_hash_is_refused_and_nothing_of_it_is_kept(rig, tmp_path, monkeypatch):
    (mirror := tmp_path / "mirror").mkdir()
    for wheel in WHEELS.glob("nvidia_*"):
        (mirror / wheel.name).symlink_to(wheel)
    (crt,) = mirror.glob(f"nvidia_cuda_crt-{OTHER}.*")
    altered = crt.read_bytes() + b"\0"
    crt.unlink()
    crt.write_bytes(altered)
    monkeypatch.setenv("PIP_FIND_LINKS", str(mirror))
    result = rig.test("true", f"toolkit: {OTHER}")
    assert (result.state, result.fault) == ("failed", "runner")
    assert f"nvidia-cuda-crt-{OTHER}" in said(result) and "could not be installed" in said(result)
    assert not [*(tmp_path / "cache").rglob("*.seal")]


@needs_wheels
def test_a_python_without_pip_downloads_with_uv(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    script = """if True:
        import math, os, pathlib, sys, time
        sys.path += sys.argv[1:]
        from ci_bot.toolkits import download, pins
        del sys.path[-2:]
        (crt,) = [package for package in pins.packages_for("13.3", []) if package.name == "nvidia-cuda-crt"]
        download.download({crt: pathlib.Path.cwd() / "crt"}, os.environ, time.monotonic() + 600)
    """
    (packages,) = [path for path in sys.path if path.endswith("site-packages")]
    (tmp_path / "uv.toml").write_text(f'no-index = true\nfind-links = ["{WHEELS}"]\n')
    (tmp_path / "env/bin/uv").symlink_to(shutil.which("uv"))
    env = {**os.environ, "UV_CONFIG_FILE": str(tmp_path / "uv.toml")}
    subprocess.run([tmp_path / "env/bin/python", "-I", "-c", script, ROOT, packages], cwd=tmp_path, env=env, check=True)
    assert (tmp_path / "crt/nvidia/cu13/include/crt/host_config.h").is_file()


def test_a_release_that_cannot_be_had(rig):
    result = rig.test("true", "toolkit: 12.10")
    assert (result.state, result.fault) == ("failed", "runner")
    assert "this machine has no CUDA 12.10, and the bot can install only 13.0, 13.1, " in said(result)


def test_a_command_is_not_started_for_an_architecture_that_its_toolkit_cannot_build(rig):
    (result,) = rig.run(f"t: {{toolkit: {DEFAULT_RELEASE}, command: echo started}}", archs="7.0")
    assert ("cannot build 7.0" in said(result), "started" in rig.log("t-sm_70")) == (True, False)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("toolkit: 13", "is not a CUDA release"),
        ("toolkit: 13.0.88", "is not a CUDA release"),
        ("toolkit: ''", "is not a CUDA release"),
        ("toolkit: ../13.0", "is not a CUDA release"),
        ("toolkit: '${V}', axes: {V: cu130}", '"cu130" is not a CUDA release'),
        ("toolkit: '${W}', axes: {V: 13.0}", 'there is no axis "W"'),
        ("toolkit: 13.0, env: {CUDA_HOME: /opt/cuda}", "only one of the two"),
        ("libs: [cublas, thrust]", "thrust applies to `sources` only"),
    ],
)
def test_mistakes_in_the_matrix(keys, cause):
    with pytest.raises(InputError, match=r"arch_matrix.yaml:3: targets.t.") as error:
        jobs_of(matrix_text(f"t: {{command: make, {keys}}}"))
    assert cause in str(error.value)


@pytest.mark.parametrize("release", pinned_releases())
def test_every_package_is_pinned_by_version_and_hash(release):
    plain, packages = packages_for(release, []), packages_for(release, INSTALLABLE_LIBRARIES)
    assert all("--hash=sha256:" in each.requirement and "://" not in each.requirement for each in packages)
    assert {each.name: each.version for each in plain}["nvidia-cuda-nvcc"].startswith(f"{release}.")
    for library in INSTALLABLE_LIBRARIES:
        assert any(library in each.name for each in {*packages_for(release, [library])} - {*plain})


def test_the_default_release_needs_no_download():
    assert {each.name: each.version for each in packages_for(DEFAULT_RELEASE, [])}.items() < pins("cuda").items()
