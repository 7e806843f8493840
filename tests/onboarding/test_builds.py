import pytest

from ci_bot.git import Repository
from ci_bot.model.archlist import as_torch
from ci_bot.onboarding.builds import BuildScripts
from ci_bot.onboarding.files import ProjectFiles

GENCODE = 'flags = ["-gencode",\n  "arch=compute_80,code=sm_86",\n  "-gencode=arch=compute_90a,code=sm_90a"]\n'


def scripts(project, files):
    return BuildScripts(ProjectFiles(Repository(project.write(files).root)))


@pytest.mark.parametrize(
    ("path", "text", "archs", "line"),
    [
        ("Dockerfile", 'FROM x\nENV TORCH_CUDA_ARCH_LIST="8.0;8.6+PTX"\n', "8.0;8.6+PTX", 2),
        ("docker/Dockerfile.gpu", "ENV TORCH_CUDA_ARCH_LIST 8.0 9.0a\r\n", "8.0;9.0a", 1),
        ("cuda.dockerfile", "ARG torch_cuda_arch_list='7.5 12.0f'\n", "7.5;12.0f", 1),
        ("Dockerfile", "# TORCH_CUDA_ARCH_LIST=7.5\nRUN TORCH_CUDA_ARCH_LIST=Hopper pip install .\n", "9.0+PTX", 2),
        (".github/workflows/ci.yml", "env:\n  TORCH_CUDA_ARCH_LIST: 8.9  # the L4\n", "8.9", 2),
        ("ci/build.sh", 'export TORCH_CUDA_ARCH_LIST="${TORCH_CUDA_ARCH_LIST:-8.0 9.0}"\n', "8.0;9.0", 1),
        ("setup.py", 'os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "8.0;10.0a")\n', "8.0;10.0a", 1),
        ("setup.py", GENCODE, "8.6;9.0a", 2),
        ("CMakeLists.txt", 'set(CMAKE_CUDA_ARCHITECTURES "80-real;90")\n', "8.0;9.0", 1),
        ("CMakeLists.txt", "set(SM 86)\nset_target_properties(a PROPERTIES CUDA_ARCHITECTURES ${SM})\n", "8.6", 2),
        ("Makefile", "FLAGS = -O3 -arch=sm_75\n", "7.5", 1),
    ],
)
def test_the_projects_own_list_is_found(project, path, text, archs, line):
    hint = scripts(project, {path: text.encode()}).arch_hint()
    assert (as_torch(hint.archs), hint.path, hint.line) == (archs, path, line)


@pytest.mark.parametrize(
    "files",
    [
        {"Dockerfile": "ENV TORCH_CUDA_ARCH_LIST=${ARCHS}\n"},
        {".github/workflows/ci.yml": "env: {TORCH_CUDA_ARCH_LIST: '${{ matrix.arch }}'}\n"},
        {"CMakeLists.txt": "set(CMAKE_CUDA_ARCHITECTURES native)\n"},
        {"Makefile": "FLAGS = --generate-code arch=compute_$(SM),code=sm_$(SM)\n# -arch=sm_80\n"},
        {"Makefile": "sass:\n\tcuobjdump -arch sm_86 -sass a.out\n"},
        {"third_party/lib/Makefile": "FLAGS = -arch=sm_80\n"},
    ],
)
def test_what_is_not_a_fixed_list_gives_no_list_and_no_warning(project, files):
    found = scripts(project, files)
    assert (found.arch_hint(), list(found.hard_coded())) == (None, [])


def test_a_named_list_comes_before_flags(project):
    found = scripts(project, {"setup.py": GENCODE, "docker/Dockerfile": "ENV TORCH_CUDA_ARCH_LIST=8.9\n"})
    assert as_torch(found.arch_hint().archs) == "8.9"


def test_hard_coded_architectures_are_named_by_file_and_line(project):
    default_only = "if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\n  set(CMAKE_CUDA_ARCHITECTURES 80)\nendif()\n"
    files = {
        "setup.py": GENCODE,
        "a/CMakeLists.txt": "\nset(CMAKE_CUDA_ARCHITECTURES 80)\n",
        "b/CMakeLists.txt": default_only,
    }
    gencode, cmake = map(str, scripts(project, files).hard_coded())
    assert gencode.startswith("setup.py:2: -gencode flags are hard-coded (also at setup.py:3)")
    assert cmake.startswith("a/CMakeLists.txt:2: CUDA_ARCHITECTURES is hard-coded")


def test_flags_that_change_what_compiles_carry_over(project):
    text = "set(CMAKE_CXX_STANDARD 20)\nadd_compile_options(--expt-extended-lambda -O3)\n# --use_fast_math\n"
    assert scripts(project, {"CMakeLists.txt": text}).flags() == ["--extended-lambda", "-std=c++20"]
    assert scripts(project, {"CMakeLists.txt": "add_compile_options(-std=c++17)\n" + text}).flags() == [
        "--extended-lambda"
    ]


def test_a_setup_py_that_would_download_a_released_wheel_is_made_to_build(project):
    text = 'FORCE = os.getenv("CONV_FORCE_BUILD", "FALSE") == "TRUE"\nCUDAExtension("conv", ["conv.cu"])\n'
    build = scripts(project, {"my ext/setup.py": text}).own_build()
    assert build.keys["env"] == {"CONV_FORCE_BUILD": "TRUE"}
    assert "pip wheel './my ext' " in build.keys["command"]


def test_a_build_without_cuda_is_no_target(project):
    files = {"setup.py": "setup(name='pure')\n", "CMakeLists.txt": "project(host LANGUAGES CXX)\n"}
    assert scripts(project, files).own_build() is None
