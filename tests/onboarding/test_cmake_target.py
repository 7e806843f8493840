"""The target that `init` writes for a CMake project."""

import shutil

import pytest

from tests.onboarding.new_user import ONE_ARCH, edit_matrix, init, passed_jobs, uncomment, with_this_machines_toolkit
from tests.support.project import kernel

TOP = "cmake_minimum_required(VERSION 3.20)\nproject(p CXX CUDA)\n"
LIBRARY = "add_library(k k.cu)\n"
needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")


@needs_cmake
def test_sources_with_one_name_and_a_generated_header_are_green(project):
    cmake = (
        'file(WRITE ${CMAKE_BINARY_DIR}/gen/dep.h "")\nadd_library(p STATIC gemm/kernel.cu attn/kernel.cu)\n'
        "target_include_directories(p PRIVATE ${CMAKE_BINARY_DIR}/gen)\n"
    )
    sources = {f"{name}/kernel.cu": "#include <dep.h>\n" + kernel(name) for name in ("gemm", "attn")}
    matrix, left_out, _ = init(project, {**ONE_ARCH, **sources, "CMakeLists.txt": TOP + cmake})
    assert (list(matrix["targets"]), left_out) == (["cmake"], {})
    assert passed_jobs(project, env=with_this_machines_toolkit(project)) == ["cmake-sm_80"]


@needs_cmake
def test_an_option_for_cuda_and_an_own_arch_variable_are_set(project):
    cmake = (
        'cmake_minimum_required(VERSION 3.20)\nproject(p CXX)\noption(P_WITH_CUDA "" OFF)\n'
        'set(P_CUDA_ARCH "86" CACHE STRING "")\nif(P_WITH_CUDA)\n  enable_language(CUDA)\n'
        "  set(CMAKE_CUDA_ARCHITECTURES ${P_CUDA_ARCH})\n  add_subdirectory(gpu)\nendif()\n"
    )
    init(project, {**ONE_ARCH, "CMakeLists.txt": cmake, "gpu/CMakeLists.txt": LIBRARY, "gpu/k.cu": kernel()})
    edit_matrix(project, lambda text: text.replace('"8.6+PTX"', '"8.0"'))
    assert passed_jobs(project, env=with_this_machines_toolkit(project)) == ["cmake-sm_80"]


@needs_cmake
def test_the_commented_out_ctest_target_runs_a_program_with_a_shared_library(project):
    cmake = "enable_testing()\nadd_library(k SHARED k.cu)\nadd_executable(t t.cpp)\ntarget_link_libraries(t k)\n"
    files = {
        "CMakeLists.txt": f"{TOP}{cmake}add_test(NAME t COMMAND t)\n",
        "k.cu": kernel() + "int answer() { return 0; }\n",
        "t.cpp": "int answer();\nint main() { return answer(); }\n",
    }
    matrix, _, _ = init(project, ONE_ARCH | files)
    assert list(matrix["targets"]) == ["cmake"]
    uncomment(project, "tests")
    edit_matrix(project, lambda text: text.replace("    needs:", "    gpus: 0\n    needs:"))
    assert passed_jobs(project, env=with_this_machines_toolkit(project)) == ["cmake-sm_80", "tests-sm_80"]


def test_a_fixed_list_gets_one_job_for_its_machine_code(project):
    cmake = f"{TOP}set(CMAKE_CUDA_ARCHITECTURES 75-virtual 80-real 90)\n{LIBRARY}"
    matrix, _, warnings = init(project, {"CMakeLists.txt": cmake, "k.cu": kernel()})
    assert (matrix["TORCH_CUDA_ARCH_LIST"], matrix["targets"]["cmake"]["per_arch"]) == ("8.0;9.0+PTX", False)
    assert "CMakeLists.txt:3: CUDA_ARCHITECTURES is hard-coded" in warnings


@pytest.mark.parametrize(
    ("value", "cause"), [("native", "`native` needs a GPU"), ('"60;80"', "the build insists on 6.0")]
)
def test_a_list_that_no_hosted_runner_can_build_is_named(project, value, cause):
    cmake = f"{TOP}{LIBRARY}set_target_properties(k PROPERTIES CUDA_ARCHITECTURES {value})\n"
    matrix, _, warnings = init(project, {**ONE_ARCH, "CMakeLists.txt": cmake, "k.cu": kernel()})
    assert list(matrix["targets"]) == ["kernels"]
    assert f"CMakeLists.txt:4: {cause}" in warnings


@needs_cmake
@pytest.mark.parametrize(
    "cmake",
    [
        f"{TOP}set(CMAKE_CUDA_ARCHITECTURES native)\n",
        TOP.replace("project(", "set(CMAKE_CUDA_ARCHITECTURES 52 60)\nproject("),
        f"{TOP}if(SMS)\n set(CMAKE_CUDA_ARCHITECTURES ${{SMS}})\nelse()\n set(CMAKE_CUDA_ARCHITECTURES 60)\nendif()\n",
        f'{TOP}set(CMAKE_CUDA_FLAGS "${{CMAKE_CUDA_FLAGS}} -arch=sm_60")\n',
    ],
)
def test_architectures_that_cannot_be_built_give_way_to_the_jobs(project, cmake):
    _, _, warnings = init(project, {**ONE_ARCH, "CMakeLists.txt": cmake + LIBRARY, "k.cu": kernel()})
    assert "hard-coded, so the new target" in warnings
    assert passed_jobs(project, env=with_this_machines_toolkit(project)) == ["cmake-sm_80"]


def test_a_source_behind_an_option_that_is_off_is_not_taken_for_built(project):
    cmake = f'{TOP}{LIBRARY}option(EXAMPLES "" OFF)\nif(EXAMPLES)\n  add_subdirectory(examples)\nendif()\n'
    files = {"CMakeLists.txt": cmake, "k.cu": kernel(), "examples/CMakeLists.txt": LIBRARY, "examples/k.cu": kernel()}
    matrix, _, _ = init(project, ONE_ARCH | files)
    assert matrix["targets"]["kernels"]["sources"] == ["examples/*.cu"]


def test_required_packages_are_installed_or_named(project):
    cmake = (
        "find_package(Boost COMPONENTS program_options REQUIRED)\nfind_package(Rare REQUIRED)\nfind_package(ZLIB)\n"
        "if(MULTINODE)\n  find_package(MPI REQUIRED)\nendif()\ntarget_link_libraries(k CUDA::curand)\n"
    )
    matrix, _, warnings = init(project, {"CMakeLists.txt": TOP + LIBRARY + cmake, "k.cu": kernel()})
    target = matrix["targets"]["cmake"]
    assert ("install libboost-program-options-dev\n" in target["setup"], target["libs"]) == (True, ["curand"])
    assert "CMakeLists.txt:5: the build requires Rare" in warnings


def test_a_build_without_cuda_is_no_target(project):
    files = {"setup.py": "setup(name='pure')\n", "CMakeLists.txt": "project(host LANGUAGES CXX)\n", "k.cu": kernel()}
    assert list(init(project, ONE_ARCH | files)[0]["targets"]) == ["kernels"]


@pytest.mark.parametrize(
    "cmake",
    [
        LIBRARY + 'option(ATTN "" OFF)\nif(ATTN)\n  target_sources(k PRIVATE more/x.cu)\nendif()\n',
        LIBRARY + 'option(ATTN "" OFF)\nif(UNIX AND ${ATTN})\n  add_library(x more/x.cu)\nendif()\n',
        LIBRARY + 'option(LEAN "" ON)\nif(LEAN)\nelse()\n  add_library(x more/x.cu)\nendif()\n',
        LIBRARY + "if(WIN32)\n  add_library(x more/x.cu)\nendif()\n",
        LIBRARY + "add_executable(x EXCLUDE_FROM_ALL more/x.cu)\n",
        LIBRARY + "#[[\nadd_library(x more/x.cu)\n]]\n",
        "file(GLOB S CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*.cu)\nadd_library(k ${S})\n",
        "file(GLOB_RECURSE S *.cu)\nlist(REMOVE_ITEM S ${CMAKE_SOURCE_DIR}/more/x.cu)\nadd_library(k ${S})\n",
    ],
)
def test_a_source_that_cmake_does_not_compile_is_not_taken_for_built(project, no_toolkit, cmake):
    files = {"CMakeLists.txt": TOP + cmake, "k.cu": kernel(), "more/x.cu": kernel()}
    assert list(init(project, ONE_ARCH | files)[1]) == ["more/x.cu"]


@pytest.mark.parametrize(
    ("cmake", "doubt"),
    [
        ("if(MPI_FOUND)\n  add_subdirectory(more)\nendif()\n", "`MPI_FOUND` holds"),
        ("add_subdirectory(more EXCLUDE_FROM_ALL)\n", "another target needs it"),
        ('option(X "" ON)\nset(X OFF)\nif(X)\n  add_subdirectory(more)\nendif()\n', "`X` holds"),
        ('option(X "" ON)\nif(X AND CMAKE_CUDA_COMPILER)\n  add_subdirectory(more)\nendif()\n', None),
    ],
)
def test_a_source_that_cmake_may_not_compile_gets_a_warning(project, cmake, doubt):
    files = {"CMakeLists.txt": TOP + LIBRARY + cmake, "more/CMakeLists.txt": "add_library(x x.cu)\n"}
    _, left_out, warnings = init(project, {**ONE_ARCH, **files, "k.cu": kernel(), "more/x.cu": kernel()})
    assert not left_out
    expected = f"more/CMakeLists.txt:1: the build compiles more/x.cu only if {doubt}" if doubt else ""
    assert warnings.partition(". ")[0] == expected


@needs_cmake
def test_the_outputs_are_the_programs_and_libraries(project):
    files = {
        "CMakeLists.txt": TOP + "add_subdirectory(lib)\nadd_executable(${PROJECT_NAME} p.cpp)\n"
        "target_link_libraries(p k)\n",
        "lib/CMakeLists.txt": "add_library(k SHARED k.cu)\nset_target_properties(k PROPERTIES VERSION 1.2)\n"
        "add_library(s s.cu)\nadd_library(p::k ALIAS k)\n",
        "lib/k.cu": kernel() + "int answer() { return 0; }\n",
        "lib/s.cu": kernel("s"),
        "p.cpp": "int answer();\nint main() { return answer(); }\n",
    }
    matrix, _, _ = init(project, ONE_ARCH | files)
    assert matrix["targets"]["cmake"]["outputs"] == ["out/ci/p", "out/ci/lib/libk.so", "out/ci/lib/libs.a"]
    edit_matrix(project, lambda text: text + "  run: {needs: cmake, gpus: 0, test: $CI_BOT_IN/p}\n")
    assert passed_jobs(project, env=with_this_machines_toolkit(project)) == ["cmake-sm_80", "run-sm_80"]


@pytest.mark.parametrize(
    "cmake",
    [
        LIBRARY + "set_target_properties(k PROPERTIES OUTPUT_NAME other)\n",
        "set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY lib)\n" + LIBRARY,
        "add_library(k ${KIND} k.cu)\n",
        "add_library(k OBJECT k.cu)\nadd_executable(host host.cpp)\n",
        "foreach(name k)\n  add_executable(${name} k.cu)\nendforeach()\n",
        LIBRARY + "if(MPI_FOUND)\n  add_executable(mpi mpi.cpp)\nendif()\n",
    ],
)
def test_the_object_files_are_checked_where_a_products_path_is_not_certain(project, cmake):
    matrix, _, _ = init(project, {**ONE_ARCH, "CMakeLists.txt": TOP + cmake, "k.cu": kernel()})
    assert matrix["targets"]["cmake"]["outputs"] == ["out/ci/**/*.cu.o"]
