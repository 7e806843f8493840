"""The arch lists and the flags that `init` reads from build scripts, and its warnings about them."""

import pytest

from ci_bot.git import Repository
from ci_bot.model.archlist import as_torch
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.scripts.arch_lists import arch_lists
from ci_bot.onboarding.scripts.overrides import override_warnings
from ci_bot.onboarding.scripts.text import BuildScripts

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
        ("CMakeLists.txt", 'set(CMAKE_CUDA_ARCHITECTURES "80-real;90")\n', "8.0;9.0+PTX", 1),
        ("CMakeLists.txt", "set(SM 86)\nset_target_properties(a PROPERTIES CUDA_ARCHITECTURES ${SM})\n", "8.6+PTX", 2),
        ("Makefile", "FLAGS = -O3 -arch=sm_75\n", "7.5+PTX", 1),
        (
            "Makefile",
            "A = -gencode arch=compute_80,code=sm_80 \\\n -gencode arch=compute_90,code=[sm_90,compute_90]",
            "8.0;9.0+PTX",
            1,
        ),
        ("Makefile", "X = 1\nSMS ?= 75 \\\n  86\n", "7.5;8.6", 2),
        (
            "CMakeLists.txt",
            "set(CMAKE_CUDA_ARCHITECTURES\n  75-real # old\n  80-virtual\n  86-real)",
            "7.5;8.0+PTX;8.6",
            1,
        ),
        ("a.cmake", "set(L 80-real)\nlist(APPEND L 120a-real)\nset(CMAKE_CUDA_ARCHITECTURES ${L})", "8.0;12.0a", 3),
        (
            "a.cmake",
            "list(APPEND CMAKE_CUDA_ARCHITECTURES 80-real)\nlist(APPEND CMAKE_CUDA_ARCHITECTURES 89)",
            "8.0;8.9+PTX",
            1,
        ),
        ("CMakeLists.txt", 'set(supported_archs "80" "90")', "8.0;9.0", 1),
        ("CMakePresets.json", '{"CMAKE_CUDA_ARCHITECTURES": "86-real;89-real"}', "8.6;8.9", 1),
        ("a.sh", 'cmake -DCMAKE_CUDA_ARCHITECTURES="80-real;90" ..', "8.0;9.0+PTX", 1),
        ("a.sh", 'TORCH_CUDA_ARCH_LIST=7.5\nTORCH_CUDA_ARCH_LIST="${TORCH_CUDA_ARCH_LIST};8.6"', "7.5;8.6", 1),
        ("a.sh", 'TORCH_CUDA_ARCH_LIST=7.5\nTORCH_CUDA_ARCH_LIST+=" 9.0+PTX"', "7.5;9.0+PTX", 1),
        ("a.sh", 'BASE="7.5;8.0"\nexport TORCH_CUDA_ARCH_LIST="$BASE;\\\n9.0a"', "7.5;8.0;9.0a", 2),
        (".github/workflows/a.yml", "env:\n  TORCH_CUDA_ARCH_LIST: >-\n    8.0\n    9.0\n  JOBS: 80\n", "8.0;9.0", 2),
        ("setup.py", 'A = os.getenv("TORCH_CUDA_ARCH_LIST") or ";".join([\n"8.0",\n"9.0"])', "8.0;9.0", 1),
        ("setup.py", 'archs = ["80"]\nif cuda >= Version("12.1"):\n    archs.append("90")', "8.0;9.0", 1),
    ],
)
def test_the_projects_own_list_is_found(project, path, text, archs, line):
    hint = arch_lists(scripts(project, {path: text.encode()}))[0]
    assert (as_torch(hint.archs), hint.path, hint.line) == (archs, path, line)


@pytest.mark.parametrize(
    "files",
    [
        {"Dockerfile": "ENV TORCH_CUDA_ARCH_LIST=${ARCHS}\n"},
        {".github/workflows/ci.yml": "env: {TORCH_CUDA_ARCH_LIST: '${{ matrix.arch }}'}\n"},
        {"CMakeLists.txt": "set(CMAKE_CUDA_ARCHITECTURES ${WANTED})\n"},
        {"a.sh": "ARCH=x86_64\nSEARCH=80\nBLOCKS=80\n"},
        {"Makefile": "FLAGS = --generate-code arch=compute_$(SM),code=sm_$(SM)\n# -arch=sm_80\n"},
        {"Makefile": "sass:\n\tcuobjdump -arch sm_86 -sass a.out\n"},
        {"third_party/lib/Makefile": "FLAGS = -arch=sm_80\n"},
    ],
)
def test_what_is_not_a_fixed_list_gives_no_list_and_no_warning(project, files):
    found = scripts(project, files)
    assert (arch_lists(found), list(override_warnings(found, {}))) == ([], [])


def test_a_named_list_comes_before_flags(project):
    found = scripts(project, {"setup.py": GENCODE, "docker/Dockerfile": "ENV TORCH_CUDA_ARCH_LIST=8.9\n"})
    assert as_torch(arch_lists(found)[0].archs) == "8.9"


def test_hard_coded_architectures_are_named_by_file_and_line(project):
    default_only = "if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\n  set(CMAKE_CUDA_ARCHITECTURES 80)\nendif()\n"
    files = {
        "setup.py": GENCODE,
        "a/CMakeLists.txt": "\nset(CMAKE_CUDA_ARCHITECTURES 80)\n",
        "b/CMakeLists.txt": default_only,
    }
    gencode, cmake = map(str, override_warnings(scripts(project, files), {}))
    assert gencode.startswith("setup.py:2: -gencode flags are hard-coded (also at setup.py:3)")
    assert cmake.startswith("a/CMakeLists.txt:2: CUDA_ARCHITECTURES is hard-coded")


def test_flags_that_change_what_compiles_carry_over(project):
    text = "set(CMAKE_CXX_STANDARD 20)\nadd_compile_options(--expt-extended-lambda -O3)\n# --use_fast_math\n"
    assert scripts(project, {"CMakeLists.txt": text}).flags() == ["--extended-lambda", "-std=c++20"]
    assert scripts(project, {"CMakeLists.txt": "add_compile_options(-std=c++17)\n" + text}).flags() == [
        "--extended-lambda"
    ]


def test_of_a_list_for_each_toolkit_the_newest_comes_first(project):
    files = {"ci/cu102.sh": 'TORCH_CUDA_ARCH_LIST="6.0;7.5"', "ci/cu130.sh": 'TORCH_CUDA_ARCH_LIST="7.5;10.0"'}
    assert [each.path for each in arch_lists(scripts(project, files))] == ["ci/cu130.sh", "ci/cu102.sh"]


@pytest.mark.parametrize(
    ("path", "text", "lines"),
    [
        ("CMakeLists.txt", "\nset(CMAKE_CUDA_ARCHITECTURES native)", [2]),
        ("CMakeLists.txt", "set(CMAKE_CUDA_ARCHITECTURES 80 CACHE STRING x FORCE)", [1]),
        ("CMakeLists.txt", "set(CMAKE_CUDA_ARCHITECTURES 80 CACHE STRING x)", []),
        ("CMakeLists.txt", "set_target_properties(a PROPERTIES\n CUDA_ARCHITECTURES 80)", [1]),
        ("CMakeLists.txt", "set_property(TARGET a PROPERTY CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES})", []),
        ("a.cmake", "if(NOT CMAKE_CUDA_ARCHITECTURES)\nendif()\nlist(APPEND CMAKE_CUDA_ARCHITECTURES 80)", [3]),
        ("Makefile", "FLAGS = -arch=native", [1]),
        ("build.sh", "export TORCH_CUDA_ARCH_LIST=8.0", [1]),
        ("build.sh", 'export TORCH_CUDA_ARCH_LIST="$TORCH_CUDA_ARCH_LIST;8.6"', [1]),
        ("build.sh", "cmake -DCMAKE_CUDA_ARCHITECTURES=80 .", [1]),
        ("build.sh", 'export TORCH_CUDA_ARCH_LIST="${TORCH_CUDA_ARCH_LIST:-8.0 9.0}"', []),
        ("build.sh", 'if [ -z "$TORCH_CUDA_ARCH_LIST" ]; then\n  TORCH_CUDA_ARCH_LIST=8.0\nfi', []),
        ("setup.py", 'import os\nos.environ["TORCH_CUDA_ARCH_LIST"] = "8.0"', [2]),
        ("setup.py", 'os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "8.0")', []),
        ("Dockerfile", "ENV TORCH_CUDA_ARCH_LIST=8.0", []),
    ],
)
def test_only_what_overrides_a_jobs_list_gets_a_warning(project, path, text, lines):
    assert [each.line for each in override_warnings(scripts(project, {path: text}), {})] == lines
