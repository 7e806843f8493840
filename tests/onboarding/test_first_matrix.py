"""The matrix that `init` writes is green where the project is sound, and says what it left out."""

import shutil

import pytest
import yaml

from ci_bot.git import Repository
from ci_bot.onboarding.builds import BuildScripts
from ci_bot.onboarding.draft import draft_matrix
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.install import install
from tests.support.project import Project, kernel
from tests.worker.examples import tools

ONE_ARCH = {"Dockerfile": "ENV TORCH_CUDA_ARCH_LIST=8.0\n"}
TORCH = "#include <torch/extension.h>\n" + kernel()
TEMPLATE = "template <typename T, int N = (4 > 2)>\n__global__ void fill(T* x) { *x = N; }\n"


@pytest.fixture
def no_toolkit(monkeypatch):
    monkeypatch.setenv("CUDA_HOME", "/nonexistent")


def init(project, files):
    done = install(Repository(project.write(files).root), None, print)
    matrix = yaml.safe_load((project.root / "arch_matrix.yaml").read_text())
    return matrix, done.left_out, "\n".join(map(str, done.warnings))


def passed_jobs(project, **options):
    done = project.run("local", "/bot run", "--json", **options)
    assert done.json["gate"]["state"] == "success", done.output
    return [job["id"] for job in done.json["jobs"]]


def test_an_untidy_project_in_a_path_with_spaces_is_green(tmp_path):
    project = Project(tmp_path / "my kernels")
    matrix, left_out, _ = init(
        project,
        {
            **ONE_ARCH,
            ".gitignore": "scratch/\n",
            "scratch/version.h": "",
            "src/versioned.cu": '#include "../scratch/version.h"\n' + kernel(),
            "scratch/broken.cu": "this is ignored",
            "include/lib/scale.cuh": "#define SCALE 2\n",
            "include/compat/math.h": "#error the system's math.h is meant\n",
            "src/a [1].cu": "#include <math.h>\n#include <lib/scale.cuh>\n" + kernel(body="*x *= SCALE;"),
            "src/optional.cu": f"#ifdef WITH_TORCH\n#include <torch/extension.h>\n#endif\n{kernel()}".encode(
                "utf-8-sig"
            ),
            "src/v2/optional.cu": kernel("second"),
            "src/host.cu": "// No __global__ here.\nint main() {}\n",
            "src/templates.cu": TEMPLATE,
            "src/binding.cu": TORCH,
            "src/broken.cu": kernel(body="undeclared = 1;"),
            "third_party/other/kernel.cu": kernel(),
        },
    )
    assert matrix["targets"]["kernels"]["include"] == ["include"]
    assert left_out.keys() == {
        "src/host.cu",
        "src/templates.cu",
        "src/binding.cu",
        "src/broken.cu",
        "src/versioned.cu",
        "third_party/other/kernel.cu",
    }
    assert "no kernel" in left_out["src/host.cu"]
    assert "instantiate" in left_out["src/templates.cu"]
    assert "PyTorch" in left_out["src/binding.cu"]
    assert left_out["src/broken.cu"].startswith("src/broken.cu:2: ")
    assert "src/broken.cu:2" in (project.root / "arch_matrix.yaml").read_text()
    assert passed_jobs(project) == ["kernels-sm_80", "optional-sm_80"]


def test_a_source_that_needs_a_newer_gpu_gets_its_own_target_and_old_architectures_go(project):
    hopper = kernel(body='asm volatile("wgmma.fence.sync.aligned;");')
    files = {"Dockerfile": 'ENV TORCH_CUDA_ARCH_LIST="7.0;8.0;9.0a"\n', "plain.cu": kernel(), "wgmma.cu": hopper}
    matrix, _, warnings = init(project, files)
    assert matrix["TORCH_CUDA_ARCH_LIST"] == "8.0;9.0a"
    assert "cannot build 7.0" in warnings
    assert passed_jobs(project) == ["kernels-sm_80", "kernels-sm_90a", "wgmma-sm_90a"]


def test_without_a_toolkit_the_text_decides(project, no_toolkit):
    files = {
        "a/sort.cu": '#include "config.h"\n#include <thrust/sort.h>\n',
        "a/include/config.h": "",
        "b/scale.cu": '#include "config.h"\n#include <cublas_v2.h>\n' + kernel(),
        "b/include/config.h": "",
        "launched.cu": TEMPLATE + "void run(int* x) { fill<<<1, 1>>>(x); }\n",
        "unlaunched.cu": TEMPLATE,
    }
    matrix, left_out, warnings = init(project, files)
    assert matrix["targets"] == {
        "kernels": {"sources": ["**/*.cu", "!unlaunched.cu", "!b/*.cu"], "include": ["a/include"], "libs": ["thrust"]},
        "scale": {"sources": ["b/*.cu"], "include": ["b/include"]},
    }
    assert list(left_out) == ["unlaunched.cu"]
    assert "no source was compiled" in warnings
    assert "sources use cublas" in warnings


def test_more_clashing_names_than_github_has_jobs_still_plan(project, no_toolkit):
    _, left_out, _ = init(project, {f"sample{number}/kernel.cu": kernel() for number in range(260)})
    jobs = project.run("plan", "--json").json["jobs"]
    assert (len(jobs), len(left_out)) == (254, 6)


def test_a_missing_part_of_the_toolkit_gets_its_install_command(project):
    _, _, warnings = init(project, {**ONE_ARCH, "blas.cu": "#include <cublas_absent.h>\n" + kernel()})
    assert "blas.cu: it includes cublas_absent.h" in warnings
    assert "pip install 'cuda-toolkit[cublas]==13.0.*'" in warnings


def test_sources_that_the_trial_does_not_reach_stay_in(project):
    files = ProjectFiles(Repository(project.write({**ONE_ARCH, "slow.cu": kernel()}).root))
    draft = draft_matrix(files, BuildScripts(files), print, seconds=0)
    assert [target.settings for target in draft.targets] == [{"sources": ["*.cu"]}]
    assert "1 of 1 trial compiles did not fit" in draft.warnings[0].message


def test_a_header_in_a_submodule_is_checked_out(project, tmp_path):
    library = Project(tmp_path / "library")
    library.commit({"include/lib/two.h": "#define TWO 2\n", "example.cu": kernel()})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "deps/lib")
    matrix, left_out, _ = init(project, {**ONE_ARCH, "scale.cu": "#include <lib/two.h>\n" + kernel(body="*x = TWO;")})
    assert matrix["targets"]["kernels"]["checkout"] == {"submodules": True}
    assert list(left_out) == ["deps/lib/example.cu"]
    assert passed_jobs(project) == ["kernels-sm_80"]


def test_a_pytorch_extension_gets_its_own_build(project):
    matrix, _, warnings = init(project, {**ONE_ARCH, "setup.py": "import torch\nCUDAExtension()\n", "op.cu": TORCH})
    assert list(matrix["targets"]) == ["wheel"]
    assert matrix["targets"]["wheel"]["outputs"] == ["dist/*.whl"]
    assert "wheel was not tried. It needs nvcc on the PATH, and a python3 with PyTorch" in warnings


@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")
def test_a_cmake_project_whose_sources_need_its_build_is_green(project):
    cmake = "cmake_minimum_required(VERSION 3.20)\nproject(a CUDA)\nadd_library(a a.cu)\nadd_compile_definitions(N=2)\n"
    matrix, _, _ = init(project, {**ONE_ARCH, "CMakeLists.txt": cmake, "a.cu": kernel(body="*x = N;")})
    assert list(matrix["targets"]) == ["cmake"]
    assert passed_jobs(project, env=tools()) == ["cmake"]


def test_committed_archives_bring_their_architectures(project, tmp_path):
    builder = Project(tmp_path / "builder")
    builder.write(
        {"arch_matrix.yaml": 'TORCH_CUDA_ARCH_LIST: "8.6"\ntargets: {k: {sources: k.cu}}\n', "k.cu": kernel()}
    )
    assert builder.run("build", "--out", "out").status == 0
    archive = (builder.root / "out/k-sm_86/k_sm_86.cubin.tar.zst").read_bytes()
    matrix, _, _ = init(project, {"cubins/k_sm_86.cubin.tar.zst": archive})
    assert matrix["TORCH_CUDA_ARCH_LIST"] == "8.6"
    assert passed_jobs(project) == ["prebuilt"]


def test_archives_in_lfs_are_known_by_their_names(project):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    files = {".gitattributes": "*.tar.zst filter=lfs\n", "cubins/gemm_sm100a.cubin.tar.zst": pointer}
    matrix, _, warnings = init(project, files)
    assert matrix["TORCH_CUDA_ARCH_LIST"] == "10.0a"
    assert matrix["targets"]["prebuilt"]["checkout"] == {"lfs": True}
    assert "git lfs pull" in warnings


@pytest.mark.parametrize("files", [{}, {**ONE_ARCH, "broken.cu": kernel(body="undeclared = 1;")}])
def test_where_nothing_builds_the_matrix_is_never_green(project, files):
    _, _, warnings = init(project, files)
    assert "nothing here builds yet" in warnings
    assert project.run("local", "/bot run").status == (1 if files else 2)
