"""A failed `setup` or `command` gives its first errors, with their files and lines. The compilers are real."""

import sys
import textwrap
import time
import tracemalloc

import pytest

from ci_bot.model.image import Problem
from ci_bot.model.recipe import Recipe
from ci_bot.worker.build_log import BuildLog
from tests.compile.test_ptxas_warnings import SERIALIZED
from tests.support.project import kernel
from tests.worker.rig import said, warned

TYPO = kernel(body="x[0] = typo;")
UNDEFINED = 'identifier "typo" is undefined'
CALLS_G = "int g();\nint main() { return g(); }\n"
SORTS = "#include <algorithm>\nstruct A {};\nvoid f(A* a) { std::sort(a, a + 2); }\n"


@pytest.fixture
def build(rig, nvcc):
    def run(script, files, key="command", archs="9.0"):
        rig.project.write(files)
        script = textwrap.indent(f'export PATH="{nvcc.parent}:$PATH"\n{script}', "    ")
        (result,) = rig.run(f"t:\n  {key}: |\n{script}\n" + "  command: 'true'\n" * (key == "setup"), archs=archs)
        return result

    return run


def errors_in(log, tmp_path, paths=(), **keys):
    reader = BuildLog()
    for line in log.splitlines():
        reader.read(line)
    return list(map(str, reader.errors(Recipe(**keys), tmp_path, paths)))


@pytest.mark.parametrize("key", ["command", "setup"])
def test_an_error_is_found_under_the_output_of_other_files(build, key):
    makefile = b"all: bad.o noisy\nbad.o:\n\tnvcc -c bad.cu\nnoisy:\n\tseq 500\n"
    result = build("make -k", {"Makefile": makefile, "bad.cu": TYPO}, key)
    assert result.problems == (
        Problem(UNDEFINED, "bad.cu", 2, "bad.cu"),
        Problem(f"the {key} failed with exit status 2."),
    )
    assert "typo" not in result.log_tail


@pytest.mark.parametrize(
    "script",
    [
        "cd 'my gemm' && nvcc -c k.cu",
        "make -C 'my gemm'",
        "ninja -C 'my gemm'",
        "mkdir -p out/deep && cd out/deep && nvcc -c '../../my gemm/k.cu'",
        'nvcc -c "$PWD/my gemm/k.cu"',
        "cd 'my gemm' && nvcc -c k.cu 2>&1 | sed 's/^/#12 3.45 /'; exit 1",
    ],
    ids=["cd", "make", "ninja", "up", "absolute", "docker"],
)
def test_the_path_starts_at_the_root_wherever_the_build_ran(build, script):
    files = {
        "my gemm/Makefile": b"all:\n\tnvcc -c k.cu\n",
        "my gemm/build.ninja": "rule nvcc\n  command = nvcc -c $in\nbuild k.o: nvcc k.cu\n",
    }
    result = build(script, {**files, "my gemm/k.cu": TYPO, "k.cu": kernel(), "attention/k.cu": kernel()})
    assert str(result.problems[0]) == f"my gemm/k.cu:2: {UNDEFINED}"


def test_pip_indents_the_output(build):
    backend = (
        "import subprocess\ndef build_wheel(*_, **__): subprocess.check_call(['nvcc', '-c', 'k.cu'], cwd='csrc')\n"
    )
    project = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    files = {"pyproject.toml": project, "backend.py": backend, "csrc/k.cu": TYPO}
    result = build(
        f"{sys.executable} -m pip wheel --no-index --no-build-isolation --disable-pip-version-check .", files
    )
    assert said(result) == f"csrc/k.cu:2: {UNDEFINED}\nthe command failed with exit status 1."


@pytest.mark.parametrize(
    ("script", "content", "start"),
    [
        ("g++ -xc++ -fdiagnostics-color=always -c src/a.cu", "\nint a = b;\n", "src/a.cu:2: "),
        ("g++ -xc++ -c src/a.cu", SORTS, "src/a.cu:3: in "),
        ("nvcc -c src/a.cu", SORTS, "src/a.cu:3: in "),
        ("nvcc -Werror all-warnings -c src/a.cu", kernel(body="int unused;"), 'src/a.cu:2: variable "unused"'),
        ("cd src; g++ -xc++ -g a.cu", CALLS_G, "src/a.cu:2: undefined reference to `g()'"),
        ("g++ -xc++ src/a.cu", CALLS_G, "src/a.cu: undefined reference to `g()'"),
        ('nvcc -L"$(dirname "$(which nvcc)")/../lib" src/a.cu', CALLS_G, "src/a.cu: undefined reference to `g()'"),
        ("g++ -xc++ src/a.cu -lnothing", "int main() {}", "ld: cannot find -lnothing"),
        ("nvcc -c -arch=sm_80 src/a.cu", kernel(body='asm("wgmma.fence.sync.aligned;");'), "src/a.cu: ptxas: Instr"),
        ("make -f src/a.cu", "\n$(error no ARCH)\n", "src/a.cu:2: no ARCH."),
        ("make -f src/a.cu", "all: tile.h\n", "make: No rule to make target 'tile.h'"),
        ("nvcc -arch=sm_11 src/a.cu", "", "nvcc: Unsupported gpu architecture"),
        (
            "nvcc -rdc=true src/a.cu",
            "__device__ int g();\n" + kernel(body="x[0] = g();"),
            "src/a.cu: nvlink: Undefined reference to '_Z1gv' in 'a.o'",
        ),
        (
            "printf 'a.o:\\n\\tnvcc -c src/a.cu\\n' | make -f -",
            kernel(body="__shared__ volatile float s[100000]; x[0] = s[threadIdx.x];"),
            "src/a.cu: ptxas: Entry function 'scale' uses too much shared data",
        ),
    ],
    ids=[
        *("colours", "gcc in a header", "nvcc in a header", "-Werror", "ld -g", "ld", "ld under nvcc", "no library"),
        *("ptxas", "make", "no rule", "nvcc", "nvlink", "ptxas without a file"),
    ],
)
def test_each_program_gives_one_error(build, script, content, start):
    error, _ = build(script, {"src/a.cu": content}).problems
    assert str(error).startswith(start)


def test_cmakes_error_has_its_text_and_the_right_file(build):
    start = "cmake_minimum_required(VERSION 3.20)\nproject(a NONE)\n"
    files = {
        "CMakeLists.txt": start + "enable_testing()\n",
        "gpu/CMakeLists.txt": start + 'message(FATAL_ERROR "no")\n',
    }
    assert str(build("cmake -S gpu -B out", files).problems[0]) == "gpu/CMakeLists.txt:3: CMake: no"


def test_an_error_in_one_of_cmakes_modules_is_placed_at_its_caller(build):
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(a NONE)\nfind_package(Git 9999 REQUIRED)\n"
    error, _ = build("cmake -B out", {"CMakeLists.txt": lists}).problems
    assert (error.path, error.line, "Could NOT find Git" in error.message) == ("CMakeLists.txt", 3, True)


def test_each_file_has_its_first_error(build):
    files = {"a.cu": kernel(body="first;\n  second;"), "b.cu": TYPO}
    result = build("nvcc -c b.cu || nvcc -c a.cu", files)
    assert [(problem.path, problem.line) for problem in result.problems] == [("b.cu", 2), ("a.cu", 2), ("", None)]


def test_files_with_one_name_each_have_their_error(build):
    makefile = b"all:\n\tnvcc -c k.cu\n"
    files = {"a/Makefile": makefile, "a/k.cu": TYPO, "b/Makefile": makefile, "b/k.cu": TYPO}
    assert build("make -C a || make -C b", files).uncompiled == ["a/k.cu", "b/k.cu"]


def test_an_error_in_the_log_of_a_command_that_passes_is_no_problem(build):
    result = build("nvcc -c probe.cu || true", {"probe.cu": TYPO})
    assert (result.state, result.problems) == ("passed", ())


def test_a_warning_that_quotes_an_error_is_none(build):
    source = kernel(body='const char* unused = "b.cu(1): error: ld: nvcc fatal : x";')
    assert said(build("nvcc -c a.cu; exit 1", {"a.cu": source})) == "the command failed with exit status 1."


def test_a_secret_stays_out_of_an_error(build, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_abcdefghijkl")
    assert said(build('echo "a.cu(1): error: $HF_TOKEN"; false', {"a.cu": ""})).startswith("a.cu:1: ***\n")


@pytest.mark.parametrize(
    "script",
    [
        "PATH=/nowhere nvcc a.cu",
        "sh -c 'PATH=/nowhere nvcc a.cu'",
        "printf 'all:\\n\\t/nowhere/bin/nvcc a.cu\\n' | make -f -",
        f"{sys.executable} -c 'import subprocess; subprocess.run(\"/nowhere/bin/nvcc\")'",
        "cmake -B out -DCMAKE_CUDA_COMPILER=/nowhere/nvcc",
        "g++ -nostdinc -I. -xc++ a.cu",
    ],
    ids=["bash", "sh", "make", "python", "cmake", "header"],
)
def test_a_missing_toolkit_names_the_key(build, script):
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(a CUDA)\n"
    result = build(script, {"a.cu": "#include <cuda_runtime.h>\n", "CMakeLists.txt": lists})
    assert 'add `toolkit: "13.2"` to the target' in result.problems[0].message


@pytest.mark.parametrize(
    ("line", "keys", "end"),
    [
        ("/usr/bin/ld: cannot find -lcublasLt: No such file or directory", {}, "Add `libs: [cublas]` to the target."),
        ("a.cu:1:10: fatal error: cublas_v2.h: No such file or directory", {}, "Add `libs: [cublas]` to the target."),
        ("ld.lld: error: unable to find library -lnccl", {}, "Add `libs: [nccl]` to the target."),
        ("/usr/bin/ld: cannot find -lcufft", {"libs": ["cufft"]}, "takes CUDA from `CUDA_HOME`."),
        ("a.cu:1:10: fatal error: nvshmem.h: No such file or directory", {}, "No such file or directory"),
        ("a.cu:1:10: fatal error: 'cuda.h' file not found", {}, "or name another release."),
        ("make: /usr/local/cuda/bin/nvcc: No such file or directory", {"toolkit": "13.0"}, "take CUDA from there."),
        ("    OSError: CUDA_HOME environment variable is not set. Please set it.", {}, "or name another release."),
    ],
)
def test_the_remedy_fits_the_target(tmp_path, line, keys, end):
    (error,) = errors_in(line, tmp_path, ["a.cu"], **keys)
    assert error.endswith(end)


@pytest.mark.parametrize(
    ("log", "error"),
    [
        (
            "ld.lld: error: undefined symbol: g()\n>>> referenced by m.cpp:1 (src/m.cpp:1)\n"
            "clang: error: linker command failed with exit code 1 (use -v to see invocation)",
            "src/m.cpp:1: ld: undefined symbol: g()",
        ),
        (
            "In file included from src/m.cpp:1:\n/usr/include/c++/bits/ops.h:45:23: error: invalid operands\n"
            "src/m.cpp:4:31: note: in instantiation of function template specialization 'std::sort' requested here",
            "src/m.cpp:4: in c++/bits/ops.h:45: invalid operands",
        ),
        ("  /tmp/pip-req-build-gone/src/m.cpp:2:1: error: no", "src/m.cpp:2: no"),
        ("/venv/lib/site-packages/src/m.cpp:2:1: error: no", "/venv/lib/site-packages/src/m.cpp:2: no"),
    ],
    ids=["lld", "clang", "a copy of the project", "a namesake"],
)
def test_other_programs(tmp_path, log, error):
    assert errors_in(log, tmp_path, ["src/m.cpp"]) == [error]


def test_a_command_gives_ptxass_warnings(build):
    result = build("nvcc -cubin -arch=sm_90a k.cu", {"k.cu": SERIALIZED}, archs="9.0a")
    assert (result.state, "wgmma.mma_async instructions are serialized" in warned(result)) == ("passed", True)


def test_a_huge_log_takes_little_memory(tmp_path):
    reader = BuildLog()
    tracemalloc.start()
    for number in range(2000):
        reader.read(f"make: Entering directory '/{number}'")
        reader.read(f"In file included from {number}.h:1,")
        reader.read(f"{number}.cu(1): error: {'x' * 500}")
        reader.read(f"ptxas warning : {number} {'x' * 500}")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    errors = reader.errors(Recipe(), tmp_path, [])
    assert (peak < 1 << 19, len(errors), errors[0].path, len(reader.warnings())) == (True, 11, "0.cu", 11)
    assert errors[-1].message == "more files have errors. See the log."


@pytest.mark.parametrize("piece", [" ", "a", "a ", "/", ":1", "(", "ld: ", "ptxas ", " from ", "make: *** [", "/a"])
def test_no_line_takes_long(tmp_path, piece):
    started = time.process_time()
    errors_in(f"a.cu(1): error: {piece * 60_000}\n" + f"{piece * 60_000} error\n" * 20, tmp_path)
    assert time.process_time() - started < 2
