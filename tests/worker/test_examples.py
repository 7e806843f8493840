"""The projects in examples/ build as their matrices say."""

import shutil

import pytest

from tests.worker.examples import edit, states, tools, with_example, with_kernels

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_this_repositorys_matrix_is_green_without_a_gpu(project):
    done = with_kernels(project).run("local", "/bot run --disable-fail-fast", "--json", env=NO_GPU)
    assert (done.status, done.json["gate"]["state"]) == (0, "success")
    assert list(states(done).values()) == ["passed"] * 8


def test_the_hopper_kernel_needs_the_suffix(project):
    edit(with_kernels(project), "arch_matrix.yaml", 'archs: "9.0a"', 'archs: "9.0"')
    done = project.run("build", "hopper-nvrtc*")
    assert done.status == 1
    assert "wgmma" in done.output


@pytest.fixture
def cmake_project(project):
    if not shutil.which("cmake"):
        pytest.skip("CMake is not installed")
    return with_example(project, "cmake")


def test_cmake_builds_what_the_job_asks_for(cmake_project, tmp_path):
    assert cmake_project.run("build", "*-sm_90a", "--out", tmp_path / "out", env=tools()).status == 0
    images = cmake_project.run("verify", tmp_path / "out", "--json").json["images"]
    assert {(image["kind"], image["arch"]) for image in images} == {("cubin", "sm_90a")}


def test_cmake_with_an_architecture_of_its_own_fails(cmake_project):
    edit(cmake_project, "CMakeLists.txt", "add_library(", "set(CMAKE_CUDA_ARCHITECTURES 80)\nadd_library(")
    done = cmake_project.run("build", "*-sm_90a", env=tools())
    assert done.status == 1
    assert 'asked for "9.0a", found sm_80, compute_80. The build ignored TORCH_CUDA_ARCH_LIST' in done.output


def test_a_cmake_program_is_tested_with_its_shared_library(cmake_project):
    lists = (cmake_project.root / "CMakeLists.txt").read_text() + (
        "set_target_properties(saxpy PROPERTIES VERSION 1.2.3 SOVERSION 1)\n"
        "target_sources(saxpy PRIVATE answer.cu)\nadd_executable(t t.cu)\ntarget_link_libraries(t saxpy)\n"
    )
    matrix = """
TORCH_CUDA_ARCH_LIST: "8.0"
targets:
  library: {command: cmake -B out && cmake --build out, outputs: [out/libsaxpy.so, out/t], outputs_root: out}
  tests: {needs: library, gpus: 0, test: '"$CI_BOT_IN"/t'}
"""
    sources = {"answer.cu": "int answer() { return 0; }", "t.cu": "int answer();\nint main() { return answer(); }"}
    cmake_project.write({"CMakeLists.txt": lists, "arch_matrix.yaml": matrix, **sources})
    done = cmake_project.run("local", "/bot run", env=tools())
    assert (done.status, "2 passed" in done.output) == (0, True), done.output


def test_setuptools_builds_one_wheel_for_the_list(project, tmp_path):
    assert with_example(project, "setuptools").run("build", "wheel", "--out", tmp_path / "o", env=tools()).status == 0
    (wheel,) = (tmp_path / "o/wheel").glob("*.whl")
    assert project.run("verify", wheel, "--archs", "8.0;9.0a;12.0+PTX", "--exact").status == 0


def test_setuptools_with_a_list_of_its_own_gets_a_warning(project):
    edit(
        with_example(project, "setuptools"),
        "setup.py",
        'os.environ.get("TORCH_CUDA_ARCH_LIST", "8.0+PTX")',
        '"8.0;9.0a"',
    )
    edit(project, "arch_matrix.yaml", "exact: true", 'archs: "9.0a"')
    done = project.run("build", "wheel", env=tools())
    assert done.status == 0
    assert "also found sm_80. The build ignored TORCH_CUDA_ARCH_LIST" in done.output
