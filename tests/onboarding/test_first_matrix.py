"""The matrix that `init` writes is green where the project is sound, and says what it left out."""

import pytest

from ci_bot.compile.toolkit import DEFAULT_RELEASE
from ci_bot.git import Repository
from ci_bot.onboarding.draft import draft_matrix
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.scripts.text import BuildScripts
from tests.onboarding.new_user import ONE_ARCH, init, passed_jobs
from tests.support.project import Project, kernel

TORCH = "#include <torch/extension.h>\n" + kernel()
TEMPLATE = "template <typename T, int N = (4 > 2)>\n__global__ void fill(T* x) { *x = N; }\n"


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
    assert passed_jobs(project) == ["kernels-sm_80"]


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
        "kernels": {
            "sources": ["**/*.cu", "!unlaunched.cu", "!b/*.cu"],
            "include": ["a/include"],
            "libs": ["thrust"],
            "inputs": ["**"],
        },
        "scale": {"sources": ["b/*.cu"], "include": ["b/include"], "libs": ["cublas"], "inputs": ["**"]},
    }
    assert list(left_out) == ["unlaunched.cu"]
    assert "no source was compiled" in warnings


def test_more_clashing_names_than_github_has_jobs_still_plan(project, no_toolkit):
    sample = {"kernel.cu": "#include <config.h>\n" + kernel(), "include/config.h": ""}
    files = {f"sample{number}/{name}": text for number in range(260) for name, text in sample.items()}
    _, left_out, _ = init(project, files)
    jobs = project.run("plan", "--json").json["jobs"]
    assert (len(jobs), len(left_out)) == (254, 6)


def test_a_source_that_needs_more_of_the_toolkit_asks_for_it(project):
    files = {"blas.cu": "#include <cublas_v2.h>\n" + kernel(), "traced.cu": "#include <nvml.h>\n" + kernel()}
    matrix, left_out, _ = init(project, ONE_ARCH | files)
    target = matrix["targets"]["kernels"]
    assert (target["libs"], target["toolkit"], left_out) == (["cublas"], DEFAULT_RELEASE, {})


def test_sources_that_the_trial_does_not_reach_stay_in(project):
    files = ProjectFiles(Repository(project.write({**ONE_ARCH, "slow.cu": kernel()}).root))
    draft = draft_matrix(files, BuildScripts(files), print, seconds=0)
    assert [target.settings for target in draft.targets] == [{"sources": ["*.cu"], "inputs": ["**"]}]
    assert "1 of 1 trial compiles did not fit" in draft.warnings[0].message


def test_a_header_in_a_submodule_is_checked_out(project, tmp_path):
    library = Project(tmp_path / "library")
    library.commit({"include/lib/two.h": "#define TWO 2\n", "example.cu": kernel()})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "deps/lib")
    matrix, left_out, _ = init(project, {**ONE_ARCH, "scale.cu": "#include <lib/two.h>\n" + kernel(body="*x = TWO;")})
    assert matrix["targets"]["kernels"]["checkout"] == {"submodules": True}
    assert list(left_out) == ["deps/lib/example.cu"]
    assert passed_jobs(project) == ["kernels-sm_80"]


def test_a_header_that_only_a_submodule_could_have_is_blamed_on_its_absence(project, tmp_path):
    library = Project(tmp_path / "library")
    library.commit({"include/lib/two.h": ""})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "deps/lib")
    project.git("submodule", "deinit", "--force", "deps/lib")
    files = {**ONE_ARCH, "plain.cu": kernel(), "scale.cu": "#include <lib/two.h>\n" + kernel()}
    _, left_out, warnings = init(project, files)
    assert "may be in deps/lib: a submodule that is not checked out" in left_out["scale.cu"]
    assert "git submodule update --init" in warnings


def test_the_reason_for_leaving_a_file_out_is_what_the_compiler_said(project):
    files = {
        "good.cu": '#include "part.cu"\n',
        "part.cu": "#ifndef __CUDACC_NEVER__\n" + kernel() + "#endif\n",
        "guarded.cu": "#ifdef WITH_TORCH\n#include <torch/extension.h>\n#endif\n" + kernel(body="typo = 1;"),
        "by_macro.cu": "#include <generated.h>\nDEFINE_KERNEL(scale)\n",
        "switched_off.cu": "#if 0\n" + kernel() + "#endif\n",
    }
    _, left_out, _ = init(project, ONE_ARCH | files)
    assert left_out.keys() == {"guarded.cu", "by_macro.cu", "switched_off.cu"}
    assert "typo" in left_out["guarded.cu"]
    assert "generated.h" in left_out["by_macro.cu"]
    assert left_out["switched_off.cu"] == "it compiles to no kernel"


def test_a_change_to_the_readme_builds_nothing(project):
    init(project, {**ONE_ARCH, "k.cu": kernel(), "README.md": "", "docs/plot.png": "", "tool.py": ""})

    def fingerprints(files):
        return [job["fingerprint"] for job in project.write(files).run("plan", "--json").json["jobs"]]

    before = fingerprints({})
    assert fingerprints({"README.md": "new", "docs/plot.png": "new", "tool.py": "new"}) == before
    assert fingerprints({"new.cuh": ""}) != before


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
